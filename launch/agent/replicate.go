package agent

import (
	"context"
	"slices"
	"strings"

	"gridfield/internal/blocks"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
	"gridfield/replica"
)

// copying is the making of further copies of fragments whose first is on this node.
type copying struct {
	peers     *transfer.Client
	self      *wire.Peer
	placement *wire.Placement
	// turn spreads the copies of a job's tasks over the nodes.
	turn int
	// wanted are the nodes that would best get them.
	wanted []uint32
}

func (r *run) copying(placement *wire.Placement) copying {
	return copying{r.agent.Peers, r.Node, placement, int(r.Id.Index), nil}
}

// replicate sends source's blocks, which are those of one fragment or of several small ones, to the nodes
// that the placement asks for. Even if it fails, the fragments say which nodes have them.
func (c copying) replicate(ctx context.Context, fragments []*wire.Fragment, source transfer.Source) error {
	request := &wire.FragmentRequest{Grant: c.placement.GetGrant()}
	if len(fragments) == 1 {
		request.Fragment = &wire.Fragment{Id: fragments[0].Id}
	} else {
		request.Batch = transfer.Outline(fragments)
	}
	rule := c.placement.GetRule()
	if rule == nil {
		rule = &wire.Rule{Copies: 1}
	}
	holders, err := c.spread(rule, func(to []*wire.Peer) error { return c.peers.Relay(ctx, to, request, source) })
	for _, fragment := range fragments {
		fragment.Rule, fragment.Nodes = rule, holders
	}
	return err
}

func (c copying) spread(rule *wire.Rule, send func(to []*wire.Peer) error) (holders []uint32, err error) {
	holders = []uint32{c.self.Id}
	var failed, causes []string
	for len(holders) <= wire.MaxCopies {
		choice := replica.Toward(c.wanted, c.self, c.placement.GetTargets(), c.turn, rule, func(p *wire.Peer) bool {
			return !slices.Contains(failed, p.Name)
		})
		i := slices.IndexFunc(choice, func(p *wire.Peer) bool { return !slices.Contains(holders, p.Id) })
		if i < 0 {
			break
		}
		switch err := send(choice[i : i+1]); {
		case err == nil:
			holders = append(holders, choice[i].Id)
		case transfer.AtFault(err) == "":
			return holders, err
		default:
			failed, causes = append(failed, choice[i].Name), append(causes, err.Error())
		}
	}
	if len(holders) < int(c.placement.GetFewestCopies()) {
		return holders, wire.Faultf(wire.Fault_UNAVAILABLE, "no other node took a copy of its output (%s)", strings.Join(causes, "; "))
	}
	return holders, nil
}

// replicateStored is replicate for a fragment that is in the store.
func (r *run) replicateStored(ctx context.Context, placement *wire.Placement, fragment *wire.Fragment, wanted ...uint32) error {
	copying := r.copying(placement)
	copying.wanted = wanted
	return copying.replicate(ctx, []*wire.Fragment{fragment}, func(sink blocks.Sink) error {
		return r.agent.Store.Read(fragment, 0, sink)
	})
}
