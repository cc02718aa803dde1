package client

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"iter"
	"time"

	"google.golang.org/grpc"

	"gridfield/client/record"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Entry describes a file, a directory, a symbolic link or a special file.
type Entry struct {
	// Path is clean and absolute.
	Path         string
	Mode         fs.FileMode
	Owner, Group string
	// Modified is when the content last changed, and Changed when anything did.
	Modified, Changed time.Time
	// Accessed is as it was last set. Reading does not change it.
	Accessed time.Time
	// Local is what the mounts of the user LocalFor show as its owner and group.
	Local     LocalOwner
	LocalFor  string
	HasXattrs bool
	// Inode is the same for all of a file's names, which Links counts as Unix does.
	Inode  uint64
	Links  int
	Handle Handle
	// Target is that of a symbolic link.
	Target string
	// Device is the number of a device, as Linux's mknod takes it.
	Device uint32
	// Parent is the inode of a directory that holds it.
	Parent uint64

	Size      int64
	Fragments int
	// Format says what a file's records are. Its first Header records start every fragment.
	Format record.Format
	Header int
	// Rule is a file's, or a directory's own. From Stat, a directory without one has that of the nearest above it.
	Rule Rule
	// Origin is set by Stat and Lstat, for a file that a workflow made.
	Origin *Origin

	recipe uint64
}

// IsDir reports whether the entry is a directory.
func (e Entry) IsDir() bool { return e.Mode.IsDir() }

// IsSymlink reports whether the entry is a symbolic link.
func (e Entry) IsSymlink() bool { return e.Mode&fs.ModeSymlink != 0 }

// IsSpecial reports whether the entry is a FIFO, a socket or a device, which has no bytes and serves only in a mount.
func (e Entry) IsSpecial() bool { return !e.Mode.IsRegular() && !e.IsDir() && !e.IsSymlink() }

// UnixMode returns a mode's permission, setuid, setgid and sticky bits as chmod numbers them.
func UnixMode(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	if mode&fs.ModeSetuid != 0 {
		bits |= wire.ModeSetuid
	}
	if mode&fs.ModeSetgid != 0 {
		bits |= wire.ModeSetgid
	}
	if mode&fs.ModeSticky != 0 {
		bits |= wire.ModeSticky
	}
	return bits
}

// FileMode is the reverse of UnixMode.
func FileMode(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	if bits&wire.ModeSetuid != 0 {
		mode |= fs.ModeSetuid
	}
	if bits&wire.ModeSetgid != 0 {
		mode |= fs.ModeSetgid
	}
	if bits&wire.ModeSticky != 0 {
		mode |= fs.ModeSticky
	}
	return mode
}

func entryOf(e *wire.Entry) Entry {
	inode := e.GetInode()
	if inode == nil {
		return Entry{Path: string(e.GetPath())}
	}
	entry := Entry{
		Path: string(e.Path), Mode: FileMode(inode.Mode), Owner: inode.Owner, Group: inode.Group,
		Modified: time.Unix(0, inode.ModifiedNanos), Changed: time.Unix(0, inode.ChangedNanos),
		Accessed: time.Unix(0, *cmp.Or(inode.AccessedNanos, &inode.ModifiedNanos)), HasXattrs: inode.HasXattrs,
		Device: inode.Device, Parent: inode.GetParent() + names.FirstInode, Handle: Handle{names.Anchor{Number: e.Number, Key: inode.Key}},
		Inode: e.Number + names.FirstInode, Links: int(inode.Links), Target: string(inode.Target),
		Size: inode.Size, Fragments: int(inode.Fragments), Header: int(inode.Records.GetHeader()), recipe: inode.Records.GetRecipe(),
		Rule: ruleOf(inode), Origin: originOf(e.Origin),
	}
	if local := inode.LocalOwner; local != nil {
		entry.Local, entry.LocalFor = LocalOwner{local.Uid, local.Gid}, local.User
	}
	switch {
	case inode.Dir:
		entry.Mode, entry.Links = entry.Mode|fs.ModeDir, entry.Links+2
	case inode.Target != nil:
		entry.Mode |= fs.ModeSymlink
	case inode.Special != wire.Inode_NONE:
		entry.Mode |= specialTypes[min(int(inode.Special), len(specialTypes)-1)]
	case inode.Records != nil:
		// A format from a later version reads as none.
		entry.Format, _ = record.ParseFormat(string(inode.Records.Format))
	}
	return entry
}

// Stat describes what is at a path, following symbolic links.
func (c *Client) Stat(ctx context.Context, name string) (Entry, error) {
	return c.stat(ctx, name, false)
}

// Lstat is Stat, except that a symbolic link stands for itself.
func (c *Client) Lstat(ctx context.Context, name string) (Entry, error) {
	return c.stat(ctx, name, true)
}

func (c *Client) stat(ctx context.Context, name string, noFollow bool) (Entry, error) {
	p, err := c.Abs(name)
	if err != nil {
		return Entry{}, err
	}
	entry, err := c.meta.Stat(ctx, &wire.PathRequest{Path: []byte(p), NoFollow: noFollow})
	return entryOf(entry), c.meta.Explain(err)
}

// Glob yields what is at pattern if something is, and otherwise all that matches it as in a shell,
// in name order. A symbolic link stands for itself, unless the pattern ends with a slash, which
// matches only directories and links to them. To match nothing is an error.
func (c *Client) Glob(ctx context.Context, pattern string) iter.Seq2[Entry, error] {
	matches := c.entries(ctx, pattern, c.meta.Glob)
	if !NamesDir(pattern) {
		return matches
	}
	return func(yield func(Entry, error) bool) {
		none := true
		for entry, err := range matches {
			if entry.IsSymlink() {
				entry, _ = c.Stat(ctx, entry.Path)
			}
			if err == nil && !entry.IsDir() {
				continue
			}
			if none = false; !yield(entry, err) {
				return
			}
		}
		if none {
			yield(Entry{}, fmt.Errorf("%s: %w", names.Quote(pattern), ErrNotDir))
		}
	}
}

// List yields a directory's entries, in name order.
func (c *Client) List(ctx context.Context, dir string) iter.Seq2[Entry, error] {
	return c.entries(ctx, dir, c.meta.List)
}

// Walk yields what is at a path and all beneath it, as it was at one moment: in name order, each directory before
// what it holds. Only a link at the top is followed. A directory that cannot be listed yields an error, and the walk goes on.
func (c *Client) Walk(ctx context.Context, top string) iter.Seq2[Entry, error] {
	return c.entries(ctx, top, c.meta.Walk)
}

type listing func(context.Context, *wire.PathRequest, ...grpc.CallOption) (grpc.ServerStreamingClient[wire.Entries], error)

func (c *Client) entries(ctx context.Context, name string, list listing) iter.Seq2[Entry, error] {
	p, err := c.Abs(name)
	if err != nil {
		return failed[Entry](err)
	}
	all := rows(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[wire.Entries], error) {
		return list(ctx, &wire.PathRequest{Path: []byte(p)})
	}, (*wire.Entries).GetEntries)
	return func(yield func(Entry, error) bool) {
		for entry, err := range all {
			if err == nil {
				err = entry.Fault.Err()
			}
			if !yield(entryOf(entry), err) {
				return
			}
		}
	}
}

// Xattr is an extended attribute.
type Xattr struct {
	Name  string
	Value []byte
}

// Xattrs returns the extended attributes of what is at a path, in name order.
func (c *Client) Xattrs(ctx context.Context, name string) ([]Xattr, error) {
	p, err := c.Abs(name)
	if err != nil {
		return nil, err
	}
	all, err := c.meta.GetXattrs(ctx, &wire.PathRequest{Path: []byte(p)})
	return convert(all.GetXattrs(), func(x *wire.Xattr) Xattr { return Xattr{string(x.Name), x.Value} }), c.meta.Explain(err)
}
