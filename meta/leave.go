package meta

import (
	"context"

	"gridfield/internal/wire"
)

// Leave implements wire.MetaServer. A node calls it about itself, until it has left.
func (s *Server) Leave(ctx context.Context, request *wire.LeaveRequest) (*wire.Farewell, error) {
	c := callerOf(ctx)
	s.leaving.Lock()
	defer s.leaving.Unlock()
	n, err := s.nodeStatus(ctx, c.id.Name)
	switch {
	case wire.IsKind(err, wire.Fault_NOT_FOUND) || err == nil && n.Node.Serial != c.id.Serial:
		return &wire.Farewell{Left: true}, nil
	case err != nil:
		return nil, err
	case !n.Draining:
		return &wire.Farewell{}, c.roster.Drain(c.user, &wire.Drain{Node: c.id.Name})
	case !n.Drained() && !request.Hurry:
		return &wire.Farewell{}, nil
	}
	if only, err := c.repairs.OnlyOn(n.Node.Id); err != nil || only > 0 || n.Usage.GetBytesSetAside() > 0 {
		return &wire.Farewell{}, err
	}
	return &wire.Farewell{Left: true}, s.removeNode(c, c.id.Name)
}
