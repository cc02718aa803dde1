package mount

import (
	"context"
	"io/fs"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"gridfield/client"
	"gridfield/internal/names"
)

const (
	// maxChases bounds the lookups of a name that is replaced faster than it can be opened.
	maxChases   = 100
	reservation = time.Second
)

// askAbout is ask for a call that has a name. The kernel lets longer ones through than the cluster keeps.
func (f *filesystem) askAbout(at slot, call string, run func(context.Context) error) fuse.Status {
	if len(at.name) > names.MaxName {
		return fuse.Status(syscall.ENAMETOOLONG)
	}
	return reword(f.ask(call, run), syscall.EFBIG, syscall.ENAMETOOLONG)
}

// tell gives the kernel an entry. It may keep the name only if it is a directory's or was listed, so that a file is always seen as it is.
func (f *filesystem) tell(at slot, entry client.Entry, asked time.Time, listed bool, out *fuse.EntryOut) *node {
	var trust time.Duration
	if entry.IsDir() || listed && entry.Links == 1 {
		trust = max(0, f.options.NameLife-time.Since(asked))
	}
	n := f.nodes.found(at, entry, asked, trust)
	out.NodeId = n.inode
	out.SetEntryTimeout(trust)
	out.SetAttrTimeout(f.describe(n, &out.Attr))
	return n
}

func (f *filesystem) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	dir := f.nodes.get(in.NodeId)
	at := slot{dir.handle, name}
	return f.askAbout(at, "lookup", func(ctx context.Context) error {
		for try, before := 1, f.nodes.at(at); ; try++ {
			entry, asked, ahead, err := f.fetch(ctx, dir, name)
			if err != nil {
				return err
			}
			n := f.tell(at, entry, asked, ahead, out)
			if before == nil || before == n || !entry.Mode.IsRegular() || f.reserve(n) || try == maxChases {
				return nil
			}
			f.nodes.forget(n.inode, 1)
		}
	})
}

// reserve keeps a file open for a moment, and reports whether it still existed. It is for a name that is being replaced elsewhere:
// an open is a lookup and then a request for the inode, and the kernel tries only twice if that has gone in between.
func (f *filesystem) reserve(n *node) bool {
	h, code := f.open(n, syscall.O_RDONLY, 0)
	if code.Ok() {
		f.nodes.keep(n)
		time.AfterFunc(reservation, func() {
			f.release(h)
			f.nodes.forget(n.inode, 1)
		})
	}
	return code != fuse.Status(syscall.ESTALE)
}

// confirm is for an open. If a name that the kernel took on trust now leads elsewhere it returns ESTALE, which has the path looked up again.
func (f *filesystem) confirm(n *node) fuse.Status {
	path, trusted := f.nodes.route(n)
	if trusted == nil {
		return fuse.OK
	}
	n = trusted[0]
	return f.ask("open", func(ctx context.Context) error {
		asked := time.Now()
		entry, err := f.cluster.Lstat(ctx, path)
		if _, routine := errnoOf(err); err != nil && !routine {
			return err
		} else if entry.Inode != n.inode {
			f.nodes.distrust(trusted)
			return client.ErrStale
		}
		f.nodes.learn(n, entry, asked)
		return nil
	})
}

func (f *filesystem) make(in *fuse.InHeader, name string, blank client.Blank, out *fuse.EntryOut) (made *node, _ fuse.Status) {
	dir := f.nodes.get(in.NodeId)
	at := slot{dir.handle, name}
	// The kernel has just checked the directory's rights, so what is known of it will do.
	known, _ := f.nodes.known(dir, 0)
	blank.Local = f.owners.forNew(known, in.Owner)
	code := f.askAbout(at, "create", func(ctx context.Context) error {
		entry, dirEntry, err := f.cluster.Make(ctx, at.path(), blank)
		if f.nodes.changedTo(dir, dirEntry); err == nil {
			made = f.tell(at, entry, time.Now(), false, out)
		}
		return err
	})
	return made, code
}

func (f *filesystem) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	_, code := f.make(&in.InHeader, name, client.Blank{Mode: fs.ModeDir | client.FileMode(in.Mode)}, out)
	return code
}

func (f *filesystem) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	_, code := f.make(&in.InHeader, name, client.Blank{Mode: clientMode(in.Mode), Device: in.Rdev}, out)
	return code
}

func (f *filesystem) Symlink(_ <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	_, code := f.make(in, name, client.Blank{Mode: fs.ModeSymlink, Target: target}, out)
	return code
}

// publishFor publishes a file's writes before it gets a name. A program that puts a file in place and only then closes it
// would otherwise show others an empty one, and lose both versions to a kill or a failed close.
func (f *filesystem) publishFor(n *node, name string) fuse.Status {
	if n == nil {
		return fuse.OK
	} else if draft := n.file.draft.Load(); draft == nil || !draft.Dirty() {
		return fuse.OK
	}
	h, code := f.open(n, syscall.O_RDONLY, 0)
	if !code.Ok() {
		return code
	}
	defer f.release(h)
	h.draft.Renamed(name)
	defer h.draft.Renamed(f.nodes.name(n))
	return f.publish(h)
}

func (f *filesystem) Link(_ <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	n, dir := f.nodes.get(in.Oldnodeid), f.nodes.get(in.NodeId)
	at := slot{dir.handle, name}
	if code := f.publishFor(n, f.nodes.name(n)); !code.Ok() {
		return code
	}
	return f.askAbout(at, "link", func(ctx context.Context) error {
		err := f.cluster.Link(ctx, n.path(), at.path(), client.Refuse)
		if f.nodes.expire(n, dir); err != nil {
			return err
		}
		asked := time.Now()
		entry, err := f.cluster.Lstat(ctx, n.path())
		if err == nil {
			f.tell(at, entry, asked, false, out)
		}
		return err
	})
}

func (f *filesystem) Unlink(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return f.remove(in, name, f.cluster.Remove)
}

func (f *filesystem) Rmdir(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return f.remove(in, name, f.cluster.RemoveDir)
}

func (f *filesystem) remove(in *fuse.InHeader, name string, remove func(context.Context, string) error) fuse.Status {
	dir := f.nodes.get(in.NodeId)
	at := slot{dir.handle, name}
	return f.askAbout(at, "remove", func(ctx context.Context) error {
		err := remove(ctx, at.path())
		if f.nodes.expire(dir); err == nil {
			f.nodes.move(f.nodes.at(at), slot{})
		}
		return err
	})
}

func (f *filesystem) Rename(_ <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	if in.Flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
		return fuse.EINVAL
	}
	fromDir, toDir := f.nodes.get(in.NodeId), f.nodes.get(in.Newdir)
	from, to := slot{fromDir.handle, oldName}, slot{toDir.handle, newName}
	moved, other := f.nodes.at(from), f.nodes.at(to)
	if code := f.publishFor(moved, newName); !code.Ok() {
		return code
	}
	return f.askAbout(to, "rename", func(ctx context.Context) (err error) {
		var otherGoes slot
		if in.Flags&unix.RENAME_EXCHANGE != 0 {
			otherGoes, err = from, f.cluster.Exchange(ctx, from.path(), to.path())
		} else {
			err = f.cluster.Rename(ctx, from.path(), to.path(), in.Flags&unix.RENAME_NOREPLACE == 0)
		}
		if f.nodes.expire(fromDir, toDir); err != nil {
			return err
		}
		f.nodes.move(other, otherGoes)
		f.nodes.move(moved, to)
		if moved != nil {
			f.renamed(moved, oldName, newName)
		}
		return nil
	})
}
