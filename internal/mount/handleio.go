package mount

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// releasePatience is ample for the release that follows a close, which the kernel sends without waiting.
const releasePatience = 50 * time.Millisecond

func (f *filesystem) Read(_ <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	n, err := f.files.get(in.Fh).draft.ReadAt(buf, int64(in.Offset))
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return fuse.ReadResultData(buf[:n]), status("read", err)
}

// touch notes that a thread has changed the bytes.
func (h *handle) touch(thread uint32) {
	h.node.file.cached.Store(nil)
	h.node.file.forgetFailure()
	h.pending.Store(true)
	h.emptied.Store(false)
	h.writer.Store(thread)
}

func (f *filesystem) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	h := f.files.get(in.Fh)
	defer h.touch(in.Pid)
	if h.replaces.Swap(false) && h.draft.Size() == 0 {
		// Only a draft that is closed refuses this.
		_ = h.draft.Truncate(0)
	}
	var err error
	if in.Flags&syscall.O_APPEND != 0 && in.WriteFlags&fuse.WRITE_CACHE == 0 {
		// The kernel counts from the end that it knows of.
		if err = h.draft.Append(data); h.draft.Size() != int64(in.Offset)+int64(len(data)) {
			f.dropPages(h.node)
		}
	} else {
		_, err = h.draft.WriteAt(data, int64(in.Offset))
	}
	if err == nil && in.WriteFlags&fuse.WRITE_KILL_SUIDGID != 0 {
		return uint32(len(data)), f.dropSetID(h)
	}
	return uint32(len(data)), status("write", err)
}

// Fallocate only sets the size. No room is set aside on the nodes.
func (f *filesystem) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	switch h, end := f.files.get(in.Fh), int64(min(in.Offset+in.Length, math.MaxInt64)); {
	case in.Mode&^unix.FALLOC_FL_KEEP_SIZE != 0:
		return fuse.Status(syscall.EOPNOTSUPP)
	case in.Mode != 0 || end <= h.draft.Size():
		return fuse.OK
	default:
		defer h.touch(in.Pid)
		return status("fallocate", h.draft.Truncate(end))
	}
}

// truncate publishes at once, unless it is through a descriptor.
func (f *filesystem) truncate(n *node, in *fuse.SetAttrIn, size int64) fuse.Status {
	if id, given := in.GetFh(); given {
		h := f.files.get(id)
		defer h.touch(in.Pid)
		return status("truncate", h.draft.Truncate(size))
	}
	h, code := f.open(n, syscall.O_WRONLY, in.Pid)
	if !code.Ok() {
		return code
	}
	defer f.release(h)
	h.touch(in.Pid)
	if code := status("truncate", h.draft.Truncate(size)); !code.Ok() {
		return code
	}
	return f.publish(h)
}

// publish has no time limit, since a large file takes as long as it takes. Each of its steps has one.
func (f *filesystem) publish(h *handle) fuse.Status {
	if h.pending.Store(false); !h.draft.Dirty() {
		return fuse.OK
	}
	before, code := h.draft.Size(), fuse.Status(syscall.EHOSTDOWN)
	if !f.away.Load() || f.isBack() {
		code = status("publish", h.draft.Publish(context.Background()))
	}
	if !code.Ok() {
		if h.writes {
			h.pending.Store(true)
			h.node.file.failure.CompareAndSwap(nil, new(make(chan struct{})))
		}
		f.nodes.expire(h.node)
		return code
	}
	h.node.file.forgetFailure()
	if h.draft.Dirty() {
		f.nodes.expire(h.node)
	} else {
		f.nodes.changedTo(h.node, h.draft.Entry())
	}
	if h.draft.Size() != before {
		// The append went after another's.
		f.dropPages(h.node)
	}
	return fuse.OK
}

func (o *openFile) forgetFailure() {
	if failure := o.failure.Swap(nil); failure != nil {
		close(*failure)
	}
}

// awaitRelease keeps the bytes of a close that has just failed from being seen.
func (o *openFile) awaitRelease() {
	if failure := o.failure.Load(); failure != nil {
		select {
		case <-*failure:
		case <-time.After(releasePatience):
		}
	}
}

// Flush comes with the close of any descriptor, even one that a shell is only moving or that a child has inherited.
// It publishes if the process has written, or was the last to have the file.
func (f *filesystem) Flush(_ <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	h := f.files.get(in.Fh)
	switch writer := h.writer.Load(); {
	case !h.pending.Load():
		return fuse.OK
	case h.emptied.Load() && (in.Pid == 0 || heldAnywhere(h.node.inode, in.Pid, h.opener)):
		return fuse.OK
	case writer != 0 && !sameProcess(in.Pid, writer) && heldBy(h.node.inode, writer):
		return fuse.OK
	default:
		return f.publish(h)
	}
}

func (f *filesystem) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return f.publish(f.files.get(in.Fh))
}

// Release publishes what no close has, such as what was written to a mapping. What a close has failed to is given up.
func (f *filesystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	h := f.files.get(in.Fh)
	defer f.files.remove(in.Fh)
	if h.pending.Load() && h.node.file.failure.Load() == nil {
		f.publish(h)
	}
	f.release(h)
}

// finish publishes the files whose release the kernel dropped at the unmount.
func (f *filesystem) finish() (err error) {
	for _, h := range f.files.all() {
		if h.draft.Dirty() && h.node.file.failure.Load() == nil {
			err = errors.Join(err, h.draft.Publish(context.Background()))
		}
	}
	return err
}

// widenReadAhead lets the kernel keep several large reads going, in place of one of 128 KiB. Only root may.
func (p Point) widenReadAhead() {
	const kibibytes = "4096"
	_ = os.WriteFile("/sys/class/bdi/"+p.mounted()+"/read_ahead_kb", []byte(kibibytes), 0)
}
