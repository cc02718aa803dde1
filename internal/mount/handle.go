package mount

import (
	"context"
	"errors"
	"io"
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
	// opening orders the opens and releases, and guards users.
	opening sync.Mutex
	users   int
	draft   atomic.Pointer[client.Draft]
	// emptied is set from an O_TRUNC until the first write, during which a flush is only a shell moving descriptors.
	emptied atomic.Bool
}

// handle is one open of a file.
type handle struct {
	node   *node
	draft  *client.Draft
	writes bool
}

// overlay returns an entry with what has not been published.
func (o *openFile) overlay(entry client.Entry) client.Entry {
	draft := o.draft.Load()
	if draft == nil {
		return entry
	}
	edited := draft.Entry()
	if entry.Size = edited.Size; draft.Dirty() {
		entry.Mode, entry.Local, entry.LocalFor = edited.Mode, edited.Local, edited.LocalFor
		entry.Modified, entry.Accessed, entry.Changed = edited.Modified, edited.Accessed, edited.Changed
	}
	return entry
}

// hold keeps changes for a publication that is to come anyway, if there is one.
func (o *openFile) hold(changes client.Attributes) bool {
	draft := o.draft.Load()
	if draft == nil || !draft.Dirty() {
		return false
	}
	draft.SetAttributes(changes)
	return true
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
	if n.file.users++; n.file.users == 1 {
		entry, _ := f.nodes.known(n, 0)
		n.file.draft.Store(f.cluster.NewDraft(entry, name))
	}
	out.Fh = f.files.add(newHandle(n, in.Flags))
	return fuse.OK
}

func newHandle(n *node, flags uint32) *handle {
	return &handle{n, n.file.draft.Load(), flags&syscall.O_ACCMODE != syscall.O_RDONLY || flags&syscall.O_TRUNC != 0}
}

func (f *filesystem) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	n := f.nodes.get(in.NodeId)
	if code := f.confirm(n); !code.Ok() {
		return code
	}
	h, code := f.open(n, in.Flags)
	if !code.Ok() {
		return code
	}
	if in.Flags&syscall.O_TRUNC != 0 {
		if code := status("open", h.draft.Truncate(0)); !code.Ok() {
			f.release(h)
			return code
		}
		n.file.emptied.Store(true)
		// The kernel leaves this to whoever takes O_TRUNC with the open.
		if mode := h.draft.Entry().Mode; in.Uid != 0 && withoutSetID(mode) != mode {
			h.draft.SetAttributes(client.Attributes{Mode: new(withoutSetID(mode))})
		}
	}
	out.Fh = f.files.add(h)
	// The size that the kernel has may be that of an older version.
	f.kernel.InodeNotify(n.inode, -1, 0)
	return fuse.OK
}

func withoutSetID(mode fs.FileMode) fs.FileMode {
	if mode&0o010 != 0 {
		mode &^= fs.ModeSetgid
	}
	return mode &^ fs.ModeSetuid
}

func (f *filesystem) open(n *node, flags uint32) (*handle, fuse.Status) {
	o := &n.file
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
		draft, err := f.cluster.OpenDraft(ctx, n.path(), client.DraftOptions{Name: f.nodes.name(n), WriteOnly: flags&syscall.O_ACCMODE == syscall.O_WRONLY})
		if err == nil {
			o.draft.Store(draft)
			f.nodes.learn(n, draft.Entry(), time.Now())
		}
		return err
	})
	if !code.Ok() {
		return nil, code
	}
	o.users++
	return newHandle(n, flags), fuse.OK
}

func (f *filesystem) Read(_ <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	n, err := f.files.get(in.Fh).draft.ReadAt(buf, int64(in.Offset))
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return fuse.ReadResultData(buf[:n]), status("read", err)
}

func (f *filesystem) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	h := f.files.get(in.Fh)
	h.node.file.emptied.Store(false)
	if in.Flags&syscall.O_APPEND != 0 && in.WriteFlags&fuse.WRITE_CACHE == 0 {
		return uint32(len(data)), status("write", h.draft.Append(data))
	}
	n, err := h.draft.WriteAt(data, int64(in.Offset))
	return uint32(n), status("write", err)
}

// truncate publishes at once, unless it is through a descriptor.
func (f *filesystem) truncate(n *node, in *fuse.SetAttrIn, size int64) fuse.Status {
	if id, given := in.GetFh(); given {
		n.file.emptied.Store(false)
		return status("truncate", f.files.get(id).draft.Truncate(size))
	}
	h, code := f.open(n, syscall.O_WRONLY)
	if !code.Ok() {
		return code
	}
	defer f.release(h)
	if code := status("truncate", h.draft.Truncate(size)); !code.Ok() {
		return code
	}
	return f.publish(h)
}

func (f *filesystem) publish(h *handle) fuse.Status {
	if !h.draft.Dirty() {
		return fuse.OK
	}
	defer f.nodes.expire(h.node)
	return status("publish", h.draft.Publish(context.Background()))
}

func (f *filesystem) Flush(_ <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	if h := f.files.get(in.Fh); h.writes && !h.node.file.emptied.Load() {
		return f.publish(h)
	}
	return fuse.OK
}

func (f *filesystem) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return f.publish(f.files.get(in.Fh))
}

func (f *filesystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	h := f.files.get(in.Fh)
	defer f.files.remove(in.Fh)
	if h.writes {
		f.publish(h)
	}
	f.release(h)
}

func (f *filesystem) release(h *handle) {
	o := &h.node.file
	o.opening.Lock()
	defer o.opening.Unlock()
	if o.users--; o.users == 0 {
		o.draft.Store(nil)
		o.emptied.Store(false)
		h.draft.Close()
	}
}

// renamed follows a rename here, after which the file's extension may ask for another format.
func (f *filesystem) renamed(n *node, _, newName string) {
	if draft := n.file.draft.Load(); draft != nil {
		draft.Renamed(newName)
	}
}

// finish publishes the files whose release the kernel dropped at the unmount.
func (f *filesystem) finish() (err error) {
	for _, h := range f.files.all() {
		if h.draft.Dirty() {
			err = errors.Join(err, h.draft.Publish(context.Background()))
		}
	}
	return err
}
