package mount

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"gridfield/client"
)

const (
	// callPatience outlasts the client's own search for a leader, and so ends only a call that a live server sits on.
	callPatience = 20 * time.Second
	// awayPatience is what each later call waits for a cluster that has been found missing.
	awayPatience = 500 * time.Millisecond
)

// errnos is in order: a kind comes before any that it also matches.
var errnos = []struct {
	err   error
	errno syscall.Errno
	// routine errors are part of ordinary use, and are not logged.
	routine bool
}{
	{client.ErrNoServer, syscall.EHOSTDOWN, false},
	{context.DeadlineExceeded, syscall.EHOSTDOWN, false},
	{client.ErrStale, syscall.ESTALE, true},
	{client.ErrOutdated, syscall.ESTALE, false},
	{client.ErrNoXattr, syscall.ENODATA, true},
	{fs.ErrNotExist, syscall.ENOENT, true},
	{client.ErrNotEmpty, syscall.ENOTEMPTY, true},
	{fs.ErrExist, syscall.EEXIST, true},
	{fs.ErrPermission, syscall.EACCES, true},
	{client.ErrNotDir, syscall.ENOTDIR, true},
	{client.ErrIsDir, syscall.EISDIR, true},
	{client.ErrLoop, syscall.ELOOP, true},
	{fs.ErrInvalid, syscall.EINVAL, false},
	{client.ErrQuota, syscall.EDQUOT, false},
	{syscall.EDQUOT, syscall.EDQUOT, false},
	{client.ErrNoSpace, syscall.ENOSPC, false},
	{syscall.ENOSPC, syscall.ENOSPC, false},
	{client.ErrLimit, syscall.EFBIG, false},
}

func errnoOf(err error) (_ syscall.Errno, routine bool) {
	for _, known := range errnos {
		if errors.Is(err, known.err) {
			return known.errno, known.routine
		}
	}
	return syscall.EIO, false
}

// status returns the kernel's word for an error, and logs the cause of one that is not routine.
func status(call string, err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	errno, routine := errnoOf(err)
	if !routine {
		slog.Warn("a call failed", "call", call, "errno", errno, "error", err)
	}
	return fuse.Status(errno)
}

// reword is for a call that has its own errno for a kind of error.
func reword(code fuse.Status, from, to syscall.Errno) fuse.Status {
	if code == fuse.Status(from) {
		return fuse.Status(to)
	}
	return code
}

// ask runs what needs the metadata server, in bounded time. While that is away, a call fails soon, and before it has changed anything.
func (f *filesystem) ask(call string, run func(context.Context) error) fuse.Status {
	if f.away.Load() && !f.isBack() {
		return fuse.Status(syscall.EHOSTDOWN)
	}
	ctx, cancel := context.WithTimeout(context.Background(), callPatience)
	defer cancel()
	err := run(ctx)
	if err != nil && ctx.Err() != nil {
		err = errors.Join(err, ctx.Err())
	}
	code := status(call, err)
	if code == fuse.Status(syscall.EHOSTDOWN) {
		f.away.Store(true)
	}
	return code
}

func (f *filesystem) isBack() bool {
	ctx, cancel := context.WithTimeout(context.Background(), awayPatience)
	defer cancel()
	if _, err := f.cluster.Lstat(ctx, "/"); err != nil {
		return false
	}
	if f.away.Swap(false) {
		slog.Info("the cluster is back")
	}
	return true
}
