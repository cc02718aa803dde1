package meta

import (
	"bytes"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/meta/repair"
	"gridfield/meta/state"
	"gridfield/replica"
)

type progressStream = grpc.ServerStreamingServer[wire.Progress]

// parts lists the fragments of a file or a tree. Those of a file that needs rights which the caller lacks go to refuse.
func (s *Server) parts(ctx context.Context, path []byte, may func(*state.Access, *wire.Entry) error, refuse func(path []byte, cause error) error) repair.Parts {
	return func(visit func(repair.Part) error) error {
		return s.Group.State.View(func(tx *state.Tx) error {
			a := tx.As(callerOf(ctx).user)
			top, err := a.Stat(string(path), true)
			if err != nil {
				return err
			}
			return a.Tree(top, func(entry *wire.Entry) (err error) {
				if entry.Fault != nil {
					return refuse(entry.Path, entry.Fault)
				} else if entry.Inode.Content == nil {
					return ctx.Err()
				} else if cause := may(a, entry); cause != nil {
					return refuse(entry.Path, cause)
				}
				for i := uint32(0); i < entry.Inode.Fragments && err == nil; i++ {
					err = visit(repair.Part{Fragment: tx.Fragments(entry.Inode.Content, i, 1)[0], Path: entry.Path, Index: i})
				}
				return err
			})
		})
	}
}

// Check implements wire.MetaServer.
func (s *Server) Check(request *wire.CheckRequest, stream progressStream) error {
	ctx := stream.Context()
	parts := s.parts(ctx, request.Path, (*state.Access).CanRead, func(path []byte, cause error) error {
		return stream.Send(&wire.Progress{Findings: []*wire.Finding{{Path: path, Fault: wire.AsFault(cause)}}})
	})
	return callerOf(ctx).repairs.Check(ctx, parts, request, stream.Send)
}

// Mend implements wire.MetaServer. Anyone who can read a file may hasten its repair, and only its owner may steer it.
func (s *Server) Mend(request *wire.MendRequest, stream progressStream) error {
	ctx := stream.Context()
	c := callerOf(ctx)
	var wish replica.Wish
	may := (*state.Access).CanRead
	for into, named := range map[*[]uint32][]string{&wish.Onto: request.Onto, &wish.Off: request.Off} {
		for _, name := range named {
			node, err := c.roster.Named(name)
			if err != nil {
				return err
			}
			*into, may = append(*into, node.Id), (*state.Access).CanManage
		}
	}
	// Fragments get a new rule from the collector.
	if err := s.collectAll(ctx, c.term); err != nil {
		return err
	}
	all := s.parts(ctx, request.Path, may, func(_ []byte, cause error) error { return cause })
	return c.repairs.Mend(ctx, func(visit func(repair.Part) error) error {
		return all(func(p repair.Part) error {
			if request.Index != nil && p.Index != *request.Index {
				return nil
			}
			return visit(p)
		})
	}, wish, stream.Send)
}

// Rebalance implements wire.MetaServer.
func (s *Server) Rebalance(_ *wire.Empty, stream progressStream) error {
	c := callerOf(stream.Context())
	if !c.account.Admin {
		return wire.Faultf(wire.Fault_DENIED, "only an admin may rebalance")
	}
	return c.repairs.Rebalance(stream.Context(), stream.Send)
}

// DrainNode implements wire.MetaServer.
func (s *Server) DrainNode(request *wire.Drain, stream progressStream) error {
	ctx := stream.Context()
	c := callerOf(ctx)
	if err := c.roster.Drain(c.user, request); err != nil || !request.Wait {
		return err
	}
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		n, err := s.nodeStatus(ctx, request.Node)
		switch {
		case err != nil:
			return err
		case n.Drained():
			// When it has answered this, it has deleted what it was told to. One that is down does so when it is back.
			_, _ = c.roster.Ask(ctx, n.Node.Id, &wire.Errand{})
			return nil
		case !n.Draining:
			return wire.Faultf(wire.Fault_UNAVAILABLE, "node %s is no longer draining", request.Node)
		case n.Replicas > 0:
			if err := c.repairs.Empty(ctx, n.Node, stream.Send); err != nil || n.Node.Down {
				return s.withPath(ctx, err)
			}
		}
	}
	return ctx.Err()
}

// withPath names the file that an error is about. It has to search for it, since a fragment does not know its files.
func (s *Server) withPath(ctx context.Context, err error) error {
	if about, ok := errors.AsType[*repair.FragmentError](err); ok && about.Name == "" {
		// The search ends with the error that it completes.
		_ = s.parts(ctx, []byte("/"), (*state.Access).CanRead, func([]byte, error) error { return nil })(func(p repair.Part) error {
			if !bytes.Equal(p.Id, about.ID) {
				return nil
			}
			about.Name = names.Fragment(p.Path, int(p.Index))
			return about
		})
	}
	return err
}

// RemoveNode implements wire.MetaServer.
func (s *Server) RemoveNode(ctx context.Context, request *wire.NodeRemoval) (*wire.Empty, error) {
	c := callerOf(ctx)
	if !c.account.Admin {
		return nil, wire.Faultf(wire.Fault_DENIED, "only an admin may remove nodes")
	}
	n, err := s.nodeStatus(ctx, request.Node)
	if earlier, _ := s.receipt(c); earlier != nil && wire.IsKind(err, wire.Fault_NOT_FOUND) {
		return &wire.Empty{}, nil
	} else if err != nil {
		return nil, err
	}
	switch only, err := c.repairs.OnlyOn(n.Node.Id); {
	case err != nil:
		return nil, err
	case request.Force:
	case !n.Node.Down && !n.Drained():
		return nil, wire.Faultf(wire.Fault_INVALID, "node %s is in use; first run: gf drain --wait %[1]s", request.Node)
	case n.Usage.GetBytesSetAside() > 0:
		return nil, wire.Faultf(wire.Fault_INVALID, "node %s has replicas in its set-aside directory, which may be the only ones; keep them elsewhere if they are wanted, and give --force", request.Node)
	case only > 0:
		return nil, wire.Faultf(wire.Fault_INVALID, "node %s may have the last good copy of %s; see: gf check, and give --force to give them up", request.Node, names.Count(only, "fragment"))
	}
	if err := s.noteRemoval(c); err != nil {
		return nil, err
	}
	return &wire.Empty{}, s.removeNode(c, request.Node)
}

func (s *Server) removeNode(c *caller, name string) error {
	if err := c.roster.Remove(c.user, name); err != nil {
		return err
	}
	revoked, err := s.revoked()
	if err != nil {
		return err
	}
	return c.roster.Revoke(revoked)
}
