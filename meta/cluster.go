package meta

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
	"gridfield/meta/roster"
	"gridfield/meta/state"
)

const maxSlots = 1 << 16

// checkDescription bounds what a daemon says of itself, since that is stored, and listed with all the others.
func checkDescription(daemon proto.Message) error {
	const most = 4 << 10
	if proto.Size(daemon) > most {
		return wire.Faultf(wire.Fault_LIMIT, "a daemon's names, addresses and keys can take at most %d KiB", most>>10)
	}
	return nil
}

// Join implements wire.MetaServer.
func (s *Server) Join(ctx context.Context, claim *wire.Node) (*wire.Welcome, error) {
	c := callerOf(ctx)
	if _, _, err := net.SplitHostPort(claim.Address); err != nil || claim.Disk == "" || claim.Slots > maxSlots || len(claim.Site) > wire.MaxSiteName {
		return nil, wire.Faultf(wire.Fault_INVALID, "a node needs an address, a disk and at most %d slots", maxSlots)
	} else if err := checkDescription(claim); err != nil {
		return nil, err
	}
	claim.Name, claim.Serial = c.id.Name, c.id.Serial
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
	for _, n := range c.roster.Nodes() {
		if status.Nodes++; !n.Node.Down {
			status.NodesUp++
			if offset := n.Usage.GetClockOffsetNanos(); time.Duration(offset).Abs() > time.Duration(status.SkewNanos).Abs() {
				status.SkewedNode, status.SkewNanos = n.Node.Name, offset
			}
		}
	}
	var err error
	status.UnderReplicated, status.Missing, err = c.repairs.Health()
	return status, err
}

// Nodes implements wire.MetaServer.
func (s *Server) Nodes(ctx context.Context, _ *wire.Empty) (*wire.NodeList, error) {
	c := callerOf(ctx)
	list := &wire.NodeList{Nodes: c.roster.Nodes()}
	if slices.ContainsFunc(list.Nodes, (*wire.NodeStatus).GetDraining) {
		stocks, err := c.repairs.Stocks()
		if err != nil {
			return nil, err
		}
		for _, n := range list.Nodes {
			n.Replicas = stocks[n.Node.Id].GetReplicas()
		}
	}
	return list, errors.Join(c.jobs.CountSlots(list.Nodes), s.Group.State.View(func(tx *state.Tx) error {
		list.Removed = slices.Collect(tx.RemovedNodes())
		return nil
	}))
}

func (s *Server) nodeStatus(ctx context.Context, name string) (*wire.NodeStatus, error) {
	list, err := s.Nodes(ctx, nil)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(list.Nodes, func(n *wire.NodeStatus) bool { return n.Node.Name == name }); i >= 0 {
		return list.Nodes[i], nil
	}
	return nil, roster.NoNode(name)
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
	if _, err := s.Group.CommitOnce(c.request, c.user, &wire.Op{Op: &wire.Op_Set{Set: setting}}); err != nil {
		return nil, err
	}
	settings, err := state.Read(s.Group.State, (*state.Tx).Settings)
	if err != nil {
		return nil, err
	}
	c.repairs.Stir()
	c.expiries.Ring()
	s.Authority.SetLife(settings.CertificateLife)
	c.renewals.Ring()
	if err := c.jobs.Configure(); err != nil {
		return nil, err
	}
	if c.roster.Tree.SetFanout(settings.Fanout) {
		err = c.roster.Settled(ctx)
	}
	return &wire.Empty{}, err
}
