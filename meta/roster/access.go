package roster

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/launch/tree"
	"gridfield/replica"
)

// MaxTargets bounds the nodes that one writer deals its fragments over.
const MaxTargets = 256

// Holders returns the nodes that are up with a good replica, those with an open session first.
func (r *Roster) Holders(fragment *wire.Fragment) []uint32 {
	var ready, away []uint32
	for _, id := range fragment.Nodes {
		if node, session := r.Up(id); session != 0 {
			ready = append(ready, id)
		} else if node != nil {
			away = append(away, id)
		}
	}
	return append(ready, away...)
}

// Page lets holder read fragments.
func (r *Roster) Page(holder session.Identity, fragments []*wire.Fragment) (*wire.Page, error) {
	page, grant := &wire.Page{Fragments: fragments}, &wire.Grant{}
	listed := map[uint32]bool{}
	for _, fragment := range fragments {
		grant.Fragments = append(grant.Fragments, fragment.Id)
		for _, id := range fragment.Nodes {
			if node, _ := r.Up(id); node != nil && !listed[id] {
				listed[id] = true
				page.Peers = append(page.Peers, node.Peer())
			}
		}
	}
	var err error
	page.Grant, err = r.authority.Sign(holder, grant)
	return page, err
}

// Place lets holder write under a lease, and says where: on the named nodes, or any that are up.
func (r *Roster) Place(holder session.Identity, lease []byte, rule *wire.Rule, on []string) (*wire.Placement, error) {
	c, copies := r.Census(), int(rule.Copies)
	fewest := replica.Fewest(copies, c.size())
	if on != nil {
		c = r.censusOf(on)
	}
	targets := c.Ready
	if len(targets) < copies {
		targets = slices.Concat(targets, c.away)
	}
	if len(targets) < fewest {
		// That is better than no write, and the node could not be emptied anyway.
		targets = slices.Concat(targets, c.draining)
	}
	if len(targets) < fewest {
		return nil, tooFew(fewest, len(targets), c.down)
	}
	// Each write starts further round the ring, so that small files spread too. In a large cluster
	// it starts anywhere, or else writers that come together would all get much the same nodes.
	start := r.rotation.Add(1)
	if len(targets) > MaxTargets {
		start = rand.Uint64()
	}
	targets = replica.Narrow(targets, start, c.Sites, rule, MaxTargets)
	grant, err := r.authority.Sign(holder, &wire.Grant{Lease: lease})
	return &wire.Placement{
		Targets: targets, Rule: rule, FewestCopies: uint32(fewest), Grant: grant,
	}, err
}

func tooFew(fewest, have int, down []*wire.Peer) error {
	var named []string
	for _, node := range down[:min(len(down), 8)] {
		named = append(named, node.Name)
	}
	detail := ""
	if down != nil {
		detail = " (down: " + strings.Join(named, ", ") + ")"
	}
	if have == 0 {
		return wire.Faultf(wire.Fault_UNAVAILABLE, "no node can take a write%s; see: gf nodes", detail)
	}
	return wire.Faultf(wire.Fault_UNAVAILABLE, "a write needs %d nodes for its copies, and has %d%s; one copy has to be asked for, with --copies 1", fewest, have, detail)
}

// Free tells nodes to delete the replicas of fragments that have left the catalogue.
func (r *Roster) Free(fragments []*wire.Fragment) {
	doomed := map[uint32][][]byte{}
	for _, fragment := range fragments {
		for _, id := range slices.Concat(fragment.Nodes, fragment.Damaged) {
			doomed[id] = append(doomed[id], fragment.Id)
		}
	}
	for id, ids := range doomed {
		r.Delete(id, ids)
	}
}

// Revoke tells the nodes whom to refuse, and returns when each has heard or is down. One that joins later is told then.
func (r *Roster) Revoke(revoked *wire.Revoked) error {
	told := map[uint64]bool{}
	for r.term.Err() == nil {
		began := time.Now()
		behind := slices.DeleteFunc(r.Nodes(), func(n *wire.NodeStatus) bool {
			return n.Node.Down || int(n.Usage.GetRevoked()) >= len(revoked.Identities)
		})
		if len(behind) == 0 {
			return nil
		}
		for _, n := range behind {
			if _, session := r.Up(n.Node.Id); !told[session] {
				told[session] = true
				r.Tree.Send(tree.Delivery{Session: session, Orders: &wire.Orders{Revoked: revoked}})
			}
		}
		time.Sleep(max(2*time.Millisecond, 4*time.Since(began)))
	}
	return r.term.Err()
}
