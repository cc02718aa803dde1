package mount

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"gridfield/client"
)

var fileTypes = [...]struct {
	mode fs.FileMode
	bits uint32
}{
	{0, syscall.S_IFREG},
	{fs.ModeDir, syscall.S_IFDIR},
	{fs.ModeSymlink, syscall.S_IFLNK},
	{fs.ModeNamedPipe, syscall.S_IFIFO},
	{fs.ModeSocket, syscall.S_IFSOCK},
	{fs.ModeDevice, syscall.S_IFBLK},
	{fs.ModeDevice | fs.ModeCharDevice, syscall.S_IFCHR},
}

func kernelMode(mode fs.FileMode) uint32 {
	for _, t := range fileTypes {
		if t.mode == mode.Type() {
			return t.bits | client.UnixMode(mode)
		}
	}
	return syscall.S_IFREG
}

func clientMode(bits uint32) fs.FileMode {
	for _, t := range fileTypes {
		if t.bits == bits&syscall.S_IFMT {
			return t.mode | client.FileMode(bits)
		}
	}
	return client.FileMode(bits)
}

// describe fills in what is known of a node, and returns for how long the kernel may keep it.
func (f *filesystem) describe(n *node, out *fuse.Attr) time.Duration {
	const sector, bestTransfer = 512, 128 << 10
	entry, life := f.nodes.known(n, f.options.AttributeLife)
	entry = n.file.overlay(entry)
	size := uint64(entry.Size) + uint64(len(entry.Target))
	*out = fuse.Attr{
		Ino: entry.Inode, Mode: kernelMode(entry.Mode), Nlink: uint32(entry.Links), Owner: f.owners.of(entry), Rdev: entry.Device,
		Size: size, Blocks: (size + sector - 1) / sector, Blksize: bestTransfer,
	}
	out.SetTimes(&entry.Accessed, &entry.Modified, &entry.Changed)
	return life
}

// current returns a node's entry, and asks for it if what is known is old. One that has been removed stays as it last was, with no links.
func (f *filesystem) current(n *node) (client.Entry, fuse.Status) {
	entry, life := f.nodes.known(n, f.options.AttributeLife)
	if life > 0 || entry.Links == 0 {
		return entry, fuse.OK
	}
	code := f.ask("stat", func(ctx context.Context) error {
		asked := time.Now()
		latest, err := f.cluster.Lstat(ctx, n.path())
		switch {
		case err == nil:
			entry = latest
			f.nodes.learn(n, entry, asked)
		case errors.Is(err, client.ErrStale):
			entry.Links, err = 0, nil
			f.nodes.amend(n, removed)
		}
		return err
	})
	return entry, code
}

func removed(entry client.Entry) client.Entry {
	entry.Links = 0
	return entry
}

func (f *filesystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	n := f.nodes.get(in.NodeId)
	entry, code := f.current(n)
	f.follow(n, entry)
	out.SetTimeout(f.describe(n, &out.Attr))
	return code
}

func (f *filesystem) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	// A link's target never changes.
	entry, _ := f.nodes.known(f.nodes.get(in.NodeId), 0)
	return []byte(entry.Target), fuse.OK
}

func (f *filesystem) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	n := f.nodes.get(in.NodeId)
	if size, given := in.GetSize(); given {
		if code := f.truncate(n, in, int64(size)); !code.Ok() {
			return code
		}
		// Truncation has set the times.
		in.Valid &^= fuse.FATTR_MTIME | fuse.FATTR_MTIME_NOW
	}
	changes, code := f.changesOf(n, in)
	if code.Ok() && changes != (client.Attributes{}) && !n.file.hold(changes) {
		code = f.setAttributes(n, changes)
	}
	if code.Ok() {
		_, code = f.current(n)
	}
	out.SetTimeout(f.describe(n, &out.Attr))
	return code
}

func (f *filesystem) changesOf(n *node, in *fuse.SetAttrIn) (changes client.Attributes, _ fuse.Status) {
	if bits, given := in.GetMode(); given {
		changes.Mode = new(client.FileMode(bits))
	}
	changes.ModifiedNow, changes.AccessedNow = in.Valid&fuse.FATTR_MTIME_NOW != 0, in.Valid&fuse.FATTR_ATIME_NOW != 0
	if t, given := in.GetMTime(); given && !changes.ModifiedNow {
		changes.Modified = &t
	}
	if t, given := in.GetATime(); given && !changes.AccessedNow {
		changes.Accessed = &t
	}
	if in.Valid&(fuse.FATTR_UID|fuse.FATTR_GID) == 0 {
		return changes, fuse.OK
	}
	entry, code := f.current(n)
	wanted := f.owners.of(n.file.overlay(entry))
	if uid, given := in.GetUID(); given {
		wanted.Uid = uid
	}
	if gid, given := in.GetGID(); given {
		wanted.Gid = gid
	}
	changes.Local = f.owners.chown(entry, wanted)
	return changes, code
}

func (f *filesystem) setAttributes(n *node, changes client.Attributes) fuse.Status {
	code := f.ask("setattr", func(ctx context.Context) error {
		entry, err := f.cluster.SetAttributes(ctx, n.path(), changes)
		if f.nodes.changedTo(n, entry); !errors.Is(err, client.ErrStale) {
			return err
		} else if _, trusted := f.nodes.route(n); slices.Contains(trusted, n) {
			// The name by which the kernel came may be another file's by now.
			f.nodes.distrust(trusted)
			return err
		}
		f.nodes.amend(n, func(entry client.Entry) client.Entry { return f.cluster.Amended(removed(entry), changes) })
		return nil
	})
	return reword(code, syscall.EACCES, syscall.EPERM)
}
