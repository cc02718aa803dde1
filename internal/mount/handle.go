package mount

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"gridfield/client"
)

// openFile is what all of a file's handles share.
type openFile struct {
	// opening orders the opens and releases, and guards users and writers.
	opening        sync.Mutex
	users, writers int
	draft          atomic.Pointer[client.Draft]
	// cached is the version that the kernel's pages are of, if that is known.
	cached atomic.Pointer[string]
	// toldSize is the size that the kernel was given last.
	toldSize atomic.Int64
	// failure is set from a close that failed until the next write or the last writer's release, which closes it.
	failure atomic.Pointer[chan struct{}]
}

// handle is one open of a file.
type handle struct {
	node   *node
	draft  *client.Draft
	writes bool
	// opener is the thread that opened it, and writer the one that last wrote, if any has.
	opener uint32
	writer atomic.Uint32
	// pending is set while it has changes to publish, and emptied from an O_TRUNC until the first write.
	pending, emptied atomic.Bool
	// replaces is set until the first write, if it made the file with O_TRUNC. That has nothing to publish before.
	replaces atomic.Bool
}

// overlay returns an entry with what has not been published.
func (o *openFile) overlay(entry client.Entry) client.Entry {
	o.awaitRelease()
	if draft := o.draft.Load(); draft != nil {
		entry = draft.Amend(entry)
	}
	o.toldSize.Store(entry.Size)
	return entry
}

// hold keeps changes for a publication that is to come anyway. It reports whether that is all they need.
func (o *openFile) hold(changes client.Attributes) bool {
	draft := o.draft.Load()
	if draft == nil || !draft.Dirty() {
		return false
	}
	// The mode of a file that is getting its first bytes has nothing to guard until they are published.
	all := draft.Version() == ""
	if !all {
		// The times must still outlast the publication.
		changes.Mode, changes.Local = nil, nil
	}
	return draft.HoldAttributes(changes) && all
}

func (f *filesystem) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	n, code := f.make(&in.InHeader, name, client.Blank{Mode: client.FileMode(in.Mode)}, &out.EntryOut)
	if !code.Ok() && in.Flags&syscall.O_EXCL == 0 {
		// It was made elsewhere a moment ago. The kernel will look again, and open that.
		return reword(code, syscall.EEXIST, syscall.ESTALE)
	} else if !code.Ok() {
		return code
	}
	n.file.opening.Lock()
	defer n.file.opening.Unlock()
	if n.file.users == 0 {
		entry, _ := f.nodes.known(n, 0)
		n.file.draft.Store(f.cluster.NewDraft(entry, name))
	}
	h := newHandle(n, in.Flags, in.Pid)
	h.replaces.Store(in.Flags&syscall.O_TRUNC != 0)
	f.grant(h, in.Flags, &out.OpenOut)
	return fuse.OK
}

// newHandle needs the file's lock.
func newHandle(n *node, flags, opener uint32) *handle {
	h := &handle{node: n, draft: n.file.draft.Load(), opener: opener, writes: flags&syscall.O_ACCMODE != syscall.O_RDONLY || flags&syscall.O_TRUNC != 0}
	if n.file.users++; h.writes {
		n.file.writers++
	}
	return h
}

// grant tells the kernel of a handle, and what it may spare itself.
func (f *filesystem) grant(h *handle, flags uint32, out *fuse.OpenOut) {
	out.Fh = f.files.add(h)
	if !h.writes {
		out.OpenFlags |= fuse.FOPEN_NOFLUSH
	} else if flags&syscall.O_ACCMODE == syscall.O_WRONLY && flags&syscall.O_DSYNC == 0 {
		// It cannot be mapped, and pages would only cost a copy and a question about capabilities for each write.
		// But the kernel syncs only a write that goes through them.
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
	}
	var version *string
	if !h.draft.Dirty() {
		version = new(h.draft.Version())
	}
	if cached := h.node.file.cached.Swap(version); cached != nil && version != nil && *cached == *version {
		out.OpenFlags |= fuse.FOPEN_KEEP_CACHE
	}
}

func (f *filesystem) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	n := f.nodes.get(in.NodeId)
	if code := f.confirm(n); !code.Ok() {
		return code
	}
	h, code := f.open(n, in.Flags, in.Pid)
	if !code.Ok() {
		return code
	}
	if h.writes && !f.owners.mayWrite(h.draft.Entry()) {
		// The close would be too late to tell a shell.
		f.release(h)
		return fuse.EACCES
	}
	if in.Flags&syscall.O_TRUNC != 0 {
		code = status("open", h.draft.Truncate(0))
		h.touch(0)
		if h.emptied.Store(true); code.Ok() && in.Uid != 0 {
			// The kernel leaves this to whoever takes O_TRUNC with the open.
			code = f.dropSetID(h)
		}
		if !code.Ok() {
			f.release(h)
			return code
		}
	} else if h.draft.Size() != n.file.toldSize.Load() {
		f.kernel.InodeNotify(n.inode, -1, 0)
	}
	f.grant(h, in.Flags, out)
	return fuse.OK
}

// dropSetID does what a write by anyone but root does to a file's mode.
func (f *filesystem) dropSetID(h *handle) fuse.Status {
	entry, _ := f.nodes.known(h.node, 0)
	entry = h.draft.Amend(entry)
	mode := entry.Mode &^ fs.ModeSetuid
	if mode&0o010 != 0 {
		mode &^= fs.ModeSetgid
	}
	if mode == entry.Mode {
		return fuse.OK
	}
	defer f.kernel.InodeNotify(h.node.inode, -1, 0)
	if changes := (client.Attributes{Mode: &mode}); !h.node.file.hold(changes) {
		return f.setAttributes(h.node, changes)
	}
	return fuse.OK
}

func (f *filesystem) open(n *node, flags, opener uint32) (*handle, fuse.Status) {
	o := &n.file
	o.awaitRelease()
	o.opening.Lock()
	defer o.opening.Unlock()
	code := f.ask("open", func(ctx context.Context) error {
		if o.users > 0 {
			if err := o.draft.Load().Refresh(ctx); !errors.Is(err, client.ErrStale) {
				return err
			}
			// It has been removed since it was looked up, or is being opened again through /proc.
			return nil
		}
		asked := time.Now()
		draft, err := f.cluster.OpenDraft(ctx, n.path(), client.DraftOptions{Name: f.nodes.name(n), WriteOnly: flags&syscall.O_ACCMODE == syscall.O_WRONLY})
		if err == nil {
			o.draft.Store(draft)
			f.nodes.learn(n, draft.Entry(), asked)
		}
		return err
	})
	if !code.Ok() {
		return nil, code
	}
	return newHandle(n, flags, opener), fuse.OK
}

// follow lets a file that is open here grow with what is appended elsewhere, as tail -f needs.
func (f *filesystem) follow(n *node, latest client.Entry) {
	if draft := n.file.draft.Load(); draft != nil && latest.Links > 0 && latest.Size > draft.Size() && !f.away.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), callPatience)
		defer cancel()
		// Otherwise the version that is open still serves.
		_ = draft.Follow(ctx)
	}
}

func (f *filesystem) release(h *handle) {
	o := &h.node.file
	o.opening.Lock()
	defer o.opening.Unlock()
	if h.writes {
		if o.writers--; o.writers == 0 && o.failure.Load() != nil {
			h.draft.Revert()
			defer f.dropPages(h.node)
			defer o.forgetFailure()
		}
	}
	if o.users--; o.users == 0 {
		o.draft.Store(nil)
		h.draft.Close()
	}
}

// dropPages does not wait, since the kernel may hold a page for a read that needs the caller's lock.
func (f *filesystem) dropPages(n *node) {
	n.file.cached.Store(nil)
	go f.kernel.InodeNotify(n.inode, 0, 0)
}

// renamed follows a rename here, after which the file's extension may ask for it to be split.
func (f *filesystem) renamed(n *node, oldName, newName string) {
	if draft := n.file.draft.Load(); draft != nil {
		draft.Renamed(newName)
	}
	// One that was whole under such a name already is meant to be, or does not fit.
	if entry, _ := f.nodes.known(n, 0); !entry.WantsResplit(newName) || entry.WantsResplit(oldName) {
		return
	}
	if h, code := f.open(n, syscall.O_RDONLY, 0); code.Ok() {
		defer f.release(h)
		// The rename stands even if this fails, and the file is then still whole.
		status("split", h.draft.Resplit(context.Background()))
		f.nodes.expire(n)
	}
}
