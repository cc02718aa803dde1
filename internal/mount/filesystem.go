// Package mount shows a cluster's files in a local directory, through Linux's FUSE. It only translates to the client library.
//
// No call heeds the kernel's interrupts. Any signal sends one, even to a program that does not expect EINTR from a file,
// and a change that has been sent cannot be taken back. Calls are bounded in time instead.
package mount

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"gridfield/client"
	"gridfield/internal/names"
)

// filesystem answers the kernel's requests.
type filesystem struct {
	fuse.RawFileSystem
	cluster *client.Client
	options Options
	kernel  *fuse.Server
	nodes   *nodes
	owners  *owners
	dirs    handles[*listing]
	files   handles[*handle]
	// away is set from a call that found no server until one is found.
	away atomic.Bool
}

func newFilesystem(ctx context.Context, cluster *client.Client, options Options) (*filesystem, error) {
	root, err := cluster.Stat(ctx, options.Root)
	if err != nil {
		return nil, err
	} else if !root.IsDir() {
		return nil, fmt.Errorf("%s: %w", names.Quote(root.Path), client.ErrNotDir)
	} else if _, err := cluster.ListPage(ctx, root.Path, client.DirQuery{Count: 1}); err != nil {
		return nil, err
	}
	f := &filesystem{RawFileSystem: fuse.NewDefaultRawFileSystem(), cluster: cluster, options: options, nodes: newNodes(root, time.Now())}
	f.owners, err = newOwners(ctx, cluster, options)
	return f, err
}

func (f *filesystem) Init(kernel *fuse.Server) { f.kernel = kernel }

func (f *filesystem) Forget(id, lookups uint64) { f.nodes.forget(id, lookups) }

// StatFs sums the disks of the nodes that are up, so it counts every copy.
func (f *filesystem) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	return f.ask("statfs", func(ctx context.Context) error {
		const unit = 4096
		all, err := f.cluster.Nodes(ctx)
		*out = fuse.StatfsOut{Bsize: unit, Frsize: unit, NameLen: names.MaxName}
		for _, node := range all {
			if node.State != client.NodeDown {
				out.Blocks += uint64(node.BytesUsed+node.BytesFree) / unit
				out.Bfree += uint64(node.BytesFree) / unit
			}
		}
		out.Bavail = out.Bfree
		return err
	})
}
