package mount

import (
	"context"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"gridfield/client"
)

// isShown keeps to the one namespace that means nothing to the kernel. Any user of the cluster can write the others.
func isShown(xattr string) bool { return strings.HasPrefix(xattr, "user.") }

func (f *filesystem) xattrs(id uint64) (all []client.Xattr, _ fuse.Status) {
	n := f.nodes.get(id)
	entry, code := f.current(n)
	if code.Ok() && entry.HasXattrs && entry.Links > 0 {
		code = f.ask("getxattr", func(ctx context.Context) (err error) {
			all, err = f.cluster.Xattrs(ctx, n.path())
			return err
		})
	}
	return all, code
}

func fill(dest, value []byte) (uint32, fuse.Status) {
	if copy(dest, value) < len(value) {
		return uint32(len(value)), fuse.ERANGE
	}
	return uint32(len(value)), fuse.OK
}

func (f *filesystem) GetXAttr(_ <-chan struct{}, in *fuse.InHeader, name string, dest []byte) (uint32, fuse.Status) {
	if !isShown(name) {
		return 0, fuse.Status(syscall.EOPNOTSUPP)
	}
	all, code := f.xattrs(in.NodeId)
	for _, x := range all {
		if x.Name == name {
			return fill(dest, x.Value)
		}
	}
	return 0, reword(code, 0, syscall.ENODATA)
}

func (f *filesystem) ListXAttr(_ <-chan struct{}, in *fuse.InHeader, dest []byte) (uint32, fuse.Status) {
	all, code := f.xattrs(in.NodeId)
	if !code.Ok() {
		return 0, code
	}
	var list []byte
	for _, x := range all {
		if isShown(x.Name) {
			list = append(append(list, x.Name...), 0)
		}
	}
	return fill(dest, list)
}

func (f *filesystem) SetXAttr(_ <-chan struct{}, in *fuse.SetXAttrIn, name string, value []byte) fuse.Status {
	return f.changeXattr(in.NodeId, name, func(ctx context.Context, path string) error {
		x := client.Xattr{Name: name, Value: value}
		if in.Flags == 0 {
			return f.cluster.SetXattr(ctx, path, x)
		}
		return f.cluster.SetXattrIf(ctx, path, x, in.Flags&unix.XATTR_REPLACE != 0)
	})
}

func (f *filesystem) RemoveXAttr(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return f.changeXattr(in.NodeId, name, func(ctx context.Context, path string) error { return f.cluster.RemoveXattr(ctx, path, name) })
}

func (f *filesystem) changeXattr(id uint64, name string, change func(ctx context.Context, path string) error) fuse.Status {
	if !isShown(name) {
		return fuse.Status(syscall.EOPNOTSUPP)
	}
	n := f.nodes.get(id)
	defer f.nodes.expire(n)
	return reword(f.ask("setxattr", func(ctx context.Context) error { return change(ctx, n.path()) }), syscall.EFBIG, syscall.ENOSPC)
}
