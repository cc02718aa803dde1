package client

import (
	"context"
	"encoding/hex"
	"fmt"
	"iter"
	"math"
	"sort"
	"sync"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// File is the version of a file that was there when it was opened, whatever happens to its path later.
// It is an io.ReaderAt, which is safe for concurrent use, and an io.ReadSeeker, which is not.
type File struct {
	Entry
	// From, if set, names the only node to read from.
	From string

	client *Client
	// ctx is for the methods that take none.
	ctx     context.Context
	lease   []byte
	pin     uint32
	inode   *wire.Inode
	release func()
	// companions, if set, are the files that OpenEach opened with it, and seat is its place among them.
	companions *companions
	seat       int

	mu sync.Mutex
	// The page that was located last.
	page    *wire.Page
	first   int
	located time.Time
	// ends has the offset at which each fragment ends, as far as that is known.
	ends []int64

	reading  reading
	position int64
}

// Open opens a file for reading, for as long as ctx lasts. The caller must close it.
func (c *Client) Open(ctx context.Context, name string) (*File, error) {
	p, err := c.Abs(name)
	if err != nil {
		return nil, err
	}
	l, err := c.newLease(ctx)
	if err != nil {
		return nil, err
	}
	opened, err := c.openAll(ctx, l, []string{p}, false)
	if err == nil {
		err = opened[0].err
	}
	if err != nil {
		l.close()
		return nil, err
	}
	opened[0].release = sync.OnceFunc(l.close)
	return opened[0].File, nil
}

type openedFile struct {
	*File
	err error
	// only is the file's fragment, if it has just one, in a page that it shares with the others.
	only *wire.Fragment
	all  *wire.Page
}

// openAll opens files under one lease, with one call.
func (c *Client) openAll(ctx context.Context, l *lease, paths []string, noFollow bool) ([]openedFile, error) {
	return c.open(ctx, &wire.OpenRequest{Lease: l.id, NoFollow: noFollow, Paths: convert(paths, func(p string) []byte { return []byte(p) })})
}

func (c *Client) open(ctx context.Context, request *wire.OpenRequest) ([]openedFile, error) {
	reply, err := c.meta.Open(ctx, request)
	if err != nil {
		return nil, c.meta.Explain(err)
	}
	opened, only := make([]openedFile, len(request.Paths)), reply.Only.Fragments
	for i, entry := range reply.Entries {
		o := &opened[i]
		o.File = &File{Entry: entryOf(entry), client: c, ctx: ctx, lease: request.Lease, pin: reply.FirstPin + uint32(i), inode: entry.Inode, release: func() {}}
		if o.err = entry.Fault.Err(); o.IsDir() {
			o.err = fmt.Errorf("%s: %w", names.Quote(o.Path), ErrIsDir)
		} else if o.Fragments == 1 {
			o.page = &wire.Page{Fragments: only[:1], Peers: reply.Only.Peers, Grant: reply.Only.Grant}
			o.only, o.all, o.located, only = only[0], reply.Only, time.Now(), only[1:]
		}
	}
	return opened, nil
}

// Close lets the cluster collect this version, if it has been replaced or removed.
func (f *File) Close() error {
	f.stopReading()
	f.release()
	return nil
}

// locate returns a fragment with its page, as the server knew them no earlier than since.
func (f *File) locate(ctx context.Context, index int, since time.Time) (*wire.Page, *wire.Fragment, error) {
	if index < 0 || index >= f.Fragments {
		return nil, nil, wire.Faultf(wire.Fault_INVALID, "%s has no fragment %d; its last is %d", names.Quote(f.Path), index, f.Fragments-1)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if first := index - index%wire.PageSize; first != f.first || f.located.Before(since) {
		page, err := f.client.meta.Locate(ctx, &wire.LocateRequest{Lease: f.lease, Pin: f.pin, First: uint32(first)})
		if err != nil {
			return nil, nil, f.client.meta.Explain(err)
		}
		f.page, f.first, f.located = page, first, time.Now()
	}
	if len(f.ends) == f.first {
		for i, fragment := range f.page.Fragments {
			f.ends = append(f.ends, f.start(f.first+i)+fragment.Size-fragment.Skip)
		}
	}
	return f.page, f.page.Fragments[index-f.first], nil
}

func unexpired() time.Time { return time.Now().Add(-session.GrantRenewal) }

func (f *File) start(index int) int64 {
	if index == 0 {
		return 0
	}
	return f.ends[index-1]
}

// endOf returns where a fragment that has been found ends.
func (f *File) endOf(index int) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ends[index]
}

// find returns the fragment that holds the byte at offset, which must be in the file, and where that fragment starts.
func (f *File) find(ctx context.Context, offset int64) (index int, start int64, err error) {
	for err == nil {
		f.mu.Lock()
		index = sort.Search(len(f.ends), func(i int) bool { return f.ends[i] > offset })
		found := index < len(f.ends)
		start = f.start(index)
		if f.mu.Unlock(); found {
			break
		}
		_, _, err = f.locate(ctx, index, unexpired())
	}
	return index, start, err
}

// Fragment says where one part of a file is.
type Fragment struct {
	Index int `json:"index"`
	// Offset and Size are those of its part of the file. A task also sees Header bytes before that.
	Offset int64 `json:"offset"`
	Size   int64 `json:"size"`
	Header int64 `json:"header_size"`
	// Records does not count the header.
	Records int64 `json:"records"`
	// SHA256 is of all that a task sees.
	SHA256 string `json:"sha256"`
	// Nodes are up and have a good replica. Copies counts the good replicas on any node. An empty file needs none.
	Nodes  []string `json:"nodes"`
	Copies int      `json:"copies"`
	// ID is the name of each replica's file.
	ID string `json:"id"`

	anchor []byte
}

// Locations yields the file's fragments, in order.
func (f *File) Locations(ctx context.Context) iter.Seq2[Fragment, error] {
	return f.locationsBefore(ctx, math.MaxInt64)
}

// locationsBefore yields the fragments that start before end.
func (f *File) locationsBefore(ctx context.Context, end int64) iter.Seq2[Fragment, error] {
	return func(yield func(Fragment, error) bool) {
		var offset int64
		for index := 0; index < f.Fragments && offset < end; index++ {
			page, stored, err := f.locate(ctx, index, unexpired())
			if err != nil {
				yield(Fragment{}, err)
				return
			}
			fragment := Fragment{
				Index: index, Offset: offset, Size: stored.Size - stored.Skip, Header: stored.Skip, Records: stored.Records,
				SHA256: hex.EncodeToString(stored.Sha256), ID: hex.EncodeToString(stored.Id), Nodes: []string{}, Copies: len(stored.Nodes),
				anchor: stored.Anchor(),
			}
			for _, node := range transfer.Holders(page, stored) {
				fragment.Nodes = append(fragment.Nodes, node.Name)
			}
			if offset += fragment.Size; !yield(fragment, nil) {
				return
			}
		}
	}
}
