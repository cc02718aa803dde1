package client

import (
	"context"
	"iter"
	"slices"
	"sync"

	"gridfield/internal/wire"
)

// OpenEach is Open for many files, with a few calls for each 512. It yields a file or an error for each name, in order,
// and closes the file when the next is asked for. Copying a small file whole fetches those that follow it too.
func (c *Client) OpenEach(ctx context.Context, names []string) iter.Seq2[*File, error] {
	return func(yield func(*File, error) bool) {
		for some := range slices.Chunk(names, wire.MaxBatch) {
			if !c.openSome(ctx, some, yield) {
				return
			}
		}
	}
}

func (c *Client) openSome(ctx context.Context, names []string, yield func(*File, error) bool) bool {
	var paths []string
	invalid := make([]error, len(names))
	for i, name := range names {
		var p string
		if p, invalid[i] = c.Abs(name); invalid[i] == nil {
			paths = append(paths, p)
		}
	}
	group := &companions{}
	l, failure := c.newLease(ctx)
	if failure == nil {
		defer l.close()
		group.files, failure = c.openAll(ctx, l, paths, false)
	}
	next := 0
	for _, err := range invalid {
		var file *File
		if err == nil && failure == nil {
			if err = group.files[next].err; err == nil {
				file = group.files[next].File
				file.companions, file.seat = group, next
			}
			next++
		} else if err == nil {
			err = failure
		}
		more := yield(file, err)
		if file != nil {
			file.Close()
		}
		if !more {
			return false
		}
	}
	return true
}

// companions are files that were opened together.
type companions struct {
	files []openedFile

	mu sync.Mutex
	// fetched has the bytes of the small files that were last asked for, by seat, and nil for those that did not come.
	fetched map[int][]byte
}

func (o openedFile) isSmall() bool { return o.err == nil && o.only != nil && o.Size <= wire.MaxSmall }

// bytesOf returns all of a small file, or nil if it has to be read by itself.
func (g *companions) bytesOf(ctx context.Context, f *File) []byte {
	if g == nil || len(g.files) == 1 || f.From != "" || !g.files[f.seat].isSmall() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if data, asked := g.fetched[f.seat]; asked {
		return data
	}
	var seats []int
	var fragments []*wire.Fragment
	for seat, held := f.seat, int64(0); seat < len(g.files) && held < batchBytes; seat++ {
		if o := g.files[seat]; o.isSmall() {
			seats, fragments, held = append(seats, seat), append(fragments, o.only), held+o.only.Size
		}
	}
	g.fetched = make(map[int][]byte, len(seats))
	for i, data := range f.client.fragments.FetchBatch(ctx, g.files[f.seat].all, fragments) {
		if g.fetched[seats[i]] = nil; data != nil {
			g.fetched[seats[i]] = data[fragments[i].Skip:]
		}
	}
	return g.fetched[f.seat]
}
