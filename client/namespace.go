package client

import (
	"context"
	"io/fs"
	"iter"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
)

// Entry describes a file or a directory.
type Entry struct {
	// Path is clean and absolute.
	Path      string
	Mode      fs.FileMode
	Owner     string
	Modified  time.Time
	Size      int64
	Fragments int
}

// IsDir reports whether the entry is a directory.
func (e Entry) IsDir() bool { return e.Mode.IsDir() }

func entryOf(e *wire.Entry) Entry {
	inode := e.GetInode()
	entry := Entry{
		Path: string(e.GetPath()), Mode: fs.FileMode(inode.GetMode()), Owner: inode.GetOwner(),
		Modified: time.Unix(0, inode.GetModifiedNanos()), Size: inode.GetSize(), Fragments: int(inode.GetFragments()),
	}
	if inode.GetDir() {
		entry.Mode |= fs.ModeDir
	}
	return entry
}

// Stat describes what is at a path.
func (c *Client) Stat(ctx context.Context, name string) (Entry, error) {
	p, err := c.Abs(name)
	if err != nil {
		return Entry{}, err
	}
	entry, err := c.meta.Stat(ctx, &wire.PathRequest{Path: []byte(p)})
	return entryOf(entry), c.meta.Explain(err)
}

// Glob yields what is at pattern if something is, and otherwise all that matches it as in a shell,
// in name order. To match nothing is an error.
func (c *Client) Glob(ctx context.Context, pattern string) iter.Seq2[Entry, error] {
	return c.entries(ctx, pattern, c.meta.Glob)
}

// List yields a directory's entries, in name order.
func (c *Client) List(ctx context.Context, dir string) iter.Seq2[Entry, error] {
	return c.entries(ctx, dir, c.meta.List)
}

type listing func(context.Context, *wire.PathRequest, ...grpc.CallOption) (grpc.ServerStreamingClient[wire.Entries], error)

func (c *Client) entries(ctx context.Context, name string, list listing) iter.Seq2[Entry, error] {
	p, err := c.Abs(name)
	if err != nil {
		return failed[Entry](err)
	}
	return rows(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[wire.Entries], error) {
		return list(ctx, &wire.PathRequest{Path: []byte(p)})
	}, func(batch *wire.Entries) []Entry { return convert(batch.Entries, entryOf) })
}

// Mkdir makes a directory in one that exists.
func (c *Client) Mkdir(ctx context.Context, name string) error { return c.mkdir(ctx, name, false) }

// MkdirAll makes a directory and its missing parents. It is no error if the directory exists.
func (c *Client) MkdirAll(ctx context.Context, name string) error { return c.mkdir(ctx, name, true) }

func (c *Client) mkdir(ctx context.Context, name string, parents bool) error {
	p, err := c.Abs(name)
	if err != nil {
		return err
	}
	_, err = c.meta.MakeDir(ctx, &wire.Mkdir{Path: []byte(p), Parents: parents})
	return c.meta.Explain(err)
}

// Remove removes a file. Readers and jobs that have it open keep it until they finish.
func (c *Client) Remove(ctx context.Context, name string) error { return c.remove(ctx, name, false) }

// RemoveAll removes a file, or a directory with all beneath it, in one step.
func (c *Client) RemoveAll(ctx context.Context, name string) error { return c.remove(ctx, name, true) }

func (c *Client) remove(ctx context.Context, name string, recursive bool) error {
	p, err := c.Abs(name)
	if err != nil {
		return err
	}
	_, err = c.meta.Delete(ctx, &wire.Remove{Path: []byte(p), Recursive: recursive})
	return c.meta.Explain(err)
}
