package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// RestartOptions say which daemons restart, and how many at a time.
type RestartOptions struct {
	// Names are those of metadata servers and nodes. With none, all restart, and those that are down are passed over.
	Names []string
	// AtOnce is how many nodes may be out of work at a time. The default is a tenth of the cluster's, or one.
	AtOnce int
	// Progress may be called from several goroutines at once.
	Progress func(Restarting)
}

// Restarting is news of one daemon.
type Restarting struct {
	Name string
	// WaitsFor is empty once the daemon is back, or has been passed over since it is Down.
	WaitsFor string
	Down     bool
}

// Restart has daemons run the gfd that is now on their disks: the metadata servers in turn, the leader last, and then the nodes,
// each once its tasks have ended. It stops at the first failure. However it ends, the other nodes take tasks again.
func (c *Client) Restart(ctx context.Context, options RestartOptions) error {
	if options.Progress == nil {
		options.Progress = func(Restarting) {}
	}
	all, nodes, err := c.daemons(ctx)
	if err != nil {
		return err
	}
	for _, name := range options.Names {
		if i := slices.IndexFunc(all, func(d daemon) bool { return d.Daemon == name }); i < 0 {
			return wire.Faultf(wire.Fault_NOT_FOUND, "there is no node or metadata server %s; see: gf nodes, gf meta", names.Quote(name))
		} else if all[i].down {
			return wire.Faultf(wire.Fault_UNAVAILABLE, "%s is down, and has to be started on its machine", name)
		}
	}
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(max(1, cmp.Or(options.AtOnce, nodes/10)))
	for _, d := range all {
		switch {
		case ctx.Err() != nil || len(options.Names) > 0 && !slices.Contains(options.Names, d.Daemon):
		case d.down:
			options.Progress(Restarting{Name: d.Daemon, Down: true})
		case !d.Meta:
			work.Go(func() error { return c.restart(ctx, d, options.Progress) })
		default:
			if err := c.restart(ctx, d, options.Progress); err != nil {
				return cmp.Or(err, work.Wait())
			}
		}
	}
	stopped := ctx.Err()
	return cmp.Or(work.Wait(), stopped)
}

type daemon struct {
	*wire.RestartRequest
	down bool
}

// daemons returns them in the order in which they restart, and how many are nodes.
func (c *Client) daemons(ctx context.Context) (all []daemon, nodes int, _ error) {
	group, err := c.meta.Group.Members(ctx, &wire.GroupRequest{})
	if err != nil {
		return nil, 0, c.meta.Explain(err)
	}
	for _, leader := range []bool{false, true} {
		for _, m := range group.Members {
			if leader == (m.Name == group.Leader) {
				all = append(all, daemon{&wire.RestartRequest{Daemon: m.Name, Meta: true, Incarnation: m.Process.GetIncarnation()}, !m.Reachable})
			}
		}
	}
	list, err := c.meta.Nodes(ctx, &wire.Empty{})
	for _, n := range list.GetNodes() {
		all = append(all, daemon{&wire.RestartRequest{Daemon: n.Node.Name, Incarnation: n.Node.Incarnation}, n.Node.Down})
	}
	return all, len(list.GetNodes()), c.meta.Explain(err)
}

func (c *Client) restart(ctx context.Context, d daemon, progress func(Restarting)) error {
	start := func(ctx context.Context) (grpc.ServerStreamingClient[wire.RestartWait], error) {
		return c.meta.Restart(ctx, d.RestartRequest)
	}
	for waitsFor, err := range rows(ctx, c, start, func(w *wire.RestartWait) []string { return []string{w.WaitsFor} }) {
		if err != nil {
			return fmt.Errorf("cannot restart %s: %w", d.Daemon, err)
		}
		progress(Restarting{Name: d.Daemon, WaitsFor: waitsFor})
	}
	progress(Restarting{Name: d.Daemon})
	return nil
}
