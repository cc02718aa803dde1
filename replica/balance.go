package replica

import (
	"cmp"
	"slices"

	"gridfield/internal/wire"
)

// tolerance is how far from its share a node may be before anything is moved for its sake.
const tolerance = 0.02

// Balancer evens out how full the nodes are.
type Balancer struct {
	view *View
	// excess is the bytes that a node holds above its share, and slack the most that is left alone.
	excess, slack map[uint32]int64
	// emptiest has the nodes that take part, the lowest excess first.
	emptiest []*wire.Peer
	// wanting has the nodes that are below their share by more than their slack.
	wanting map[uint32]bool
}

// NewBalancer gives each node that is ready a share of the replicas in proportion to its space.
func (v *View) NewBalancer(held map[uint32]int64) *Balancer {
	b := &Balancer{view: v, excess: map[uint32]int64{}, slack: map[uint32]int64{}, wanting: map[uint32]bool{}}
	b.emptiest = slices.DeleteFunc(slices.Clone(v.idlest[""]), func(p *wire.Peer) bool { return v.byID[p.Id].Draining })
	space := func(p *wire.Peer) float64 { return float64(held[p.Id] + v.byID[p.Id].Free) }
	var allHeld, allSpace float64
	for _, p := range b.emptiest {
		allHeld, allSpace = allHeld+float64(held[p.Id]), allSpace+space(p)
	}
	for _, p := range b.emptiest {
		share := allHeld * space(p) / max(1, allSpace)
		b.slack[p.Id] = int64(share * tolerance)
		b.add(p.Id, held[p.Id]-int64(share))
	}
	slices.SortStableFunc(b.emptiest, b.compare)
	return b
}

func (b *Balancer) compare(x, y *wire.Peer) int { return cmp.Compare(b.excess[x.Id], b.excess[y.Id]) }

func (b *Balancer) add(id uint32, bytes int64) {
	if b.excess[id] += bytes; b.excess[id] < -b.slack[id] {
		b.wanting[id] = true
	} else {
		delete(b.wanting, id)
	}
}

// Overfull reports whether any of the nodes has more than its share, by enough to matter to it or to another.
func (b *Balancer) Overfull(nodes []uint32) bool {
	return slices.ContainsFunc(nodes, func(id uint32) bool { return b.excess[id] > b.slack[id] || b.excess[id] > 0 && len(b.wanting) > 0 })
}

// uneven looks at both ends, since one new node among many leaves each of the others within its slack.
func (b *Balancer) uneven(from, to uint32) bool {
	return b.excess[from] > b.slack[from] || b.excess[from] > 0 && b.excess[to] < -b.slack[to]
}

// Move returns a wish that takes a group's copies from an overfull node to an emptier one, if that makes them more even.
func (b *Balancer) Move(group []*wire.Fragment) (Wish, bool) {
	holders := b.view.peers(group[0].Nodes, Ready, Ready)
	if !meets(group[0].Rule, holders) {
		return Wish{}, false
	}
	slices.SortStableFunc(holders, func(x, y *wire.Peer) int { return cmp.Compare(b.excess[y.Id], b.excess[x.Id]) })
	for i, from := range holders {
		var size int64
		for _, f := range group {
			if slices.Contains(f.Nodes, from.Id) {
				size += f.Size
			}
		}
		if to := b.target(group[0], size, from, slices.Concat(holders[:i], holders[i+1:])); to != nil {
			b.add(from.Id, -size)
			b.emptiest = resort(b.emptiest, from, b.compare)
			b.add(to.Id, size)
			b.emptiest = resort(b.emptiest, to, b.compare)
			return Wish{Onto: []uint32{to.Id}, Off: []uint32{from.Id}}, true
		}
	}
	return Wish{}, false
}

// target returns the emptiest node that could take from's place beside the rest, or nil.
func (b *Balancer) target(f *wire.Fragment, size int64, from *wire.Peer, rest []*wire.Peer) *wire.Peer {
	sharesHost := func(node *wire.Peer) bool {
		return slices.ContainsFunc(rest, func(p *wire.Peer) bool { return p.Host == node.Host })
	}
	for _, to := range b.emptiest {
		gap := b.excess[from.Id] - b.excess[to.Id]
		if size == 0 || gap <= size {
			break
		} else if !b.uneven(from.Id, to.Id) || gap <= size+min(b.slack[from.Id], b.slack[to.Id]) {
			continue
		}
		if !slices.Contains(f.Nodes, to.Id) && b.view.byID[to.Id].Free > size && (!sharesHost(to) || sharesHost(from)) && meets(f.Rule, append(rest, to)) {
			return to
		}
	}
	return nil
}
