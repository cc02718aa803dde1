package meta

import (
	"context"
	"net"
	"slices"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

const maxSlots = 1 << 16

// Join implements wire.MetaServer.
func (s *Server) Join(ctx context.Context, claim *wire.Node) (*wire.Welcome, error) {
	c := callerOf(ctx)
	if _, _, err := net.SplitHostPort(claim.Address); err != nil || claim.Disk == "" || claim.Slots > maxSlots {
		return nil, wire.Faultf(wire.Fault_INVALID, "a node needs an address, a disk and at most %d slots", maxSlots)
	}
	claim.Name = c.id.Name
	welcome, err := c.roster.Join(ctx, claim)
	if err == nil {
		welcome.Revoked, err = s.revoked()
	}
	return welcome, err
}

// Status implements wire.MetaServer.
func (s *Server) Status(ctx context.Context, _ *wire.Empty) (*wire.ClusterStatus, error) {
	c := callerOf(ctx)
	status := &wire.ClusterStatus{Handshakes: s.Handshakes() + c.roster.Handshakes()}
	status.Leader, status.Metas = s.Group.Members()
	up := map[uint32]bool{}
	for _, n := range c.roster.Nodes() {
		if status.Nodes++; !n.Node.Down {
			up[n.Node.Id] = true
		}
	}
	status.NodesUp = uint32(len(up))
	return status, s.Group.State.View(func(tx *state.Tx) error {
		for set := range tx.ReplicaSets() {
			switch good := len(slices.DeleteFunc(set.Nodes, func(id uint32) bool { return !up[id] })); {
			case good == 0:
				status.Missing += set.Fragments
			case good < int(min(set.Copies, status.Nodes)):
				status.UnderReplicated += set.Fragments
			}
		}
		return nil
	})
}

// Nodes implements wire.MetaServer.
func (s *Server) Nodes(ctx context.Context, _ *wire.Empty) (*wire.NodeList, error) {
	c := callerOf(ctx)
	nodes := c.roster.Nodes()
	return &wire.NodeList{Nodes: nodes}, c.jobs.CountSlots(nodes)
}

// Settings implements wire.MetaServer.
func (s *Server) Settings(context.Context, *wire.Empty) (*wire.SettingList, error) {
	return state.Read(s.Group.State, func(tx *state.Tx) (*wire.SettingList, error) {
		return &wire.SettingList{Settings: tx.SettingList()}, nil
	})
}

// Set implements wire.MetaServer. It returns when the setting has taken effect.
func (s *Server) Set(ctx context.Context, setting *wire.Setting) (*wire.Empty, error) {
	c := callerOf(ctx)
	if _, err := s.Group.Commit(c.user, &wire.Op{Op: &wire.Op_Set{Set: setting}}); err != nil {
		return nil, err
	}
	settings, err := state.Read(s.Group.State, (*state.Tx).Settings)
	if err != nil {
		return nil, err
	}
	c.jobs.SetLocalityWait(settings.LocalityWait)
	if c.roster.Tree.SetFanout(settings.Fanout) {
		err = c.roster.Settled(ctx)
	}
	return &wire.Empty{}, err
}
