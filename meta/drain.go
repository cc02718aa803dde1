package meta

import (
	"bytes"
	"context"
	"errors"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/meta/repair"
	"gridfield/meta/state"
)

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
