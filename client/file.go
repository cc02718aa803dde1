package client

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"iter"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// parallelFragments is how many fragments of one file move at once.
const parallelFragments = 4

// File is the version of a file that was there when it was opened, whatever happens to its path later.
type File struct {
	Entry
	client *Client
	lease  *lease
	pin    uint32

	// The page that was located last.
	mu      sync.Mutex
	page    *wire.Page
	first   int
	located time.Time
}

// Open opens a file for reading. The caller must close it.
func (c *Client) Open(ctx context.Context, name string) (*File, error) {
	p, err := c.Abs(name)
	if err != nil {
		return nil, err
	}
	l, err := c.newLease(ctx)
	if err != nil {
		return nil, err
	}
	opened, err := c.meta.Open(ctx, &wire.OpenRequest{Lease: l.id, Path: []byte(p)})
	if err = c.meta.Explain(err); err == nil && opened.Entry.Inode.Dir {
		err = fmt.Errorf("%s: %w", names.Quote(p), ErrIsDir)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return &File{Entry: entryOf(opened.Entry), client: c, lease: l, pin: opened.Pin}, nil
}

// Close lets the cluster collect this version, if it has been replaced or removed.
func (f *File) Close() error {
	f.lease.close()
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
		page, err := f.client.meta.Locate(ctx, &wire.LocateRequest{Lease: f.lease.id, Pin: f.pin, First: uint32(first)})
		if err != nil {
			return nil, nil, f.client.meta.Explain(err)
		}
		f.page, f.first, f.located = page, first, time.Now()
	}
	return f.page, f.page.Fragments[index-f.first], nil
}

func unexpired() time.Time { return time.Now().Add(-session.GrantRenewal) }

// Fragment says where one part of a file is.
type Fragment struct {
	Index   int    `json:"index"`
	Offset  int64  `json:"offset"`
	Size    int64  `json:"size"`
	Records int64  `json:"records"`
	SHA256  string `json:"sha256"`
	// Nodes are up and have a good replica.
	Nodes []string `json:"nodes"`
	// ID is the name of each replica's file.
	ID string `json:"id"`
}

// Locations yields the file's fragments, in order.
func (f *File) Locations(ctx context.Context) iter.Seq2[Fragment, error] {
	return func(yield func(Fragment, error) bool) {
		var offset int64
		for index := range f.Fragments {
			page, stored, err := f.locate(ctx, index, unexpired())
			if err != nil {
				yield(Fragment{}, err)
				return
			}
			fragment := Fragment{
				Index: index, Offset: offset, Size: stored.Size, Records: stored.Records,
				SHA256: hex.EncodeToString(stored.Sha256), ID: hex.EncodeToString(stored.Id), Nodes: []string{},
			}
			for _, node := range transfer.Holders(page, stored) {
				fragment.Nodes = append(fragment.Nodes, node.Name)
			}
			if offset += stored.Size; !yield(fragment, nil) {
				return
			}
		}
	}
}

// CopyFragment writes one fragment to w, as a task would see it. Every byte is checked before it is written.
func (f *File) CopyFragment(ctx context.Context, w io.Writer, index int) error {
	var offset int64
	var writeErr error
	sink := func(block []byte, _ uint32) error {
		offset += int64(len(block))
		_, writeErr = w.Write(block)
		return writeErr
	}
	page, fragment, err := f.locate(ctx, index, unexpired())
	if err != nil {
		return err
	}
	if err = f.client.fragments.Read(ctx, page, fragment, offset, sink); err != nil && writeErr == nil {
		// The holders may have come back, or moved, since they were looked up.
		if page, fragment, lookup := f.locate(ctx, index, time.Now()); lookup == nil && wire.IsKind(err, wire.Fault_UNAVAILABLE) {
			err = f.client.fragments.Read(ctx, page, fragment, offset, sink)
		}
	}
	if err == nil || writeErr != nil || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("%s: %w", names.Fragment(f.Path, index), err)
}

// Copy writes the whole file to w.
func (f *File) Copy(ctx context.Context, w io.Writer) error {
	for index := range f.Fragments {
		if err := f.CopyFragment(ctx, w, index); err != nil {
			return err
		}
	}
	return nil
}

// CopyAt is Copy for a destination that can take several fragments at once.
func (f *File) CopyAt(ctx context.Context, w io.WriterAt) error {
	copies, ctx := errgroup.WithContext(ctx)
	copies.SetLimit(parallelFragments)
	for fragment, err := range f.Locations(ctx) {
		copies.Go(func() error {
			if err != nil {
				return err
			}
			return f.CopyFragment(ctx, io.NewOffsetWriter(w, fragment.Offset), fragment.Index)
		})
	}
	return copies.Wait()
}
