package replica

import (
	"cmp"
	"slices"

	"gridfield/internal/wire"
)

// tolerance is how far above its share a node may be before anything is moved off it.
const tolerance = 0.02

// Balancer evens out how full the nodes are.
type Balancer struct {
	view *View
	// excess is the bytes that a node holds above its share, and slack the most that is left alone.
	excess, slack map[uint32]int64
	// emptiest has the nodes that take part, the lowest excess first.
	emptiest []*wire.Peer
}

// NewBalancer gives each node that is ready a share of the replicas in proportion to its space.
func (v *View) NewBalancer(held map[uint32]int64) *Balancer {
	b := &Balancer{view: v, excess: map[uint32]int64{}, slack: map[uint32]int64{}}
	b.emptiest = slices.DeleteFunc(slices.Clone(v.idlest), func(p *wire.Peer) bool { return v.byID[p.Id].Draining })
	space := func(p *wire.Peer) float64 { return float64(held[p.Id] + v.byID[p.Id].Free) }
	var allHeld, allSpace float64
	for _, p := range b.emptiest {
		allHeld, allSpace = allHeld+float64(held[p.Id]), allSpace+space(p)
	}
	for _, p := range b.emptiest {
		share := allHeld * space(p) / max(1, allSpace)
		b.excess[p.Id], b.slack[p.Id] = held[p.Id]-int64(share), int64(share*tolerance)
	}
	b.sort()
	return b
}

func (b *Balancer) sort() {
	slices.SortStableFunc(b.emptiest, func(x, y *wire.Peer) int { return cmp.Compare(b.excess[x.Id], b.excess[y.Id]) })
}

// Overfull reports whether any of the nodes has more than its share.
func (b *Balancer) Overfull(nodes []uint32) bool {
	return slices.ContainsFunc(nodes, func(id uint32) bool { return b.excess[id] > b.slack[id] })
}

// Move returns the wish that takes a group's copies from its fullest node to an emptier one, if that makes them more even.
func (b *Balancer) Move(group []*wire.Fragment) (Wish, bool) {
	lead := group[0]
	holders := b.view.peers(lead.Nodes, Ready, Ready)
	if !b.Overfull(lead.Nodes) || !meets(lead.Rule, holders) {
		return Wish{}, false
	}
	from := slices.MaxFunc(holders, func(x, y *wire.Peer) int { return cmp.Compare(b.excess[x.Id], b.excess[y.Id]) })
	var size int64
	for _, f := range group {
		if slices.Contains(f.Nodes, from.Id) {
			size += f.Size
		}
	}
	rest := slices.DeleteFunc(holders, func(p *wire.Peer) bool { return p == from })
	sharesHost := func(node *wire.Peer) bool {
		return slices.ContainsFunc(rest, func(p *wire.Peer) bool { return p.Host == node.Host })
	}
	for _, to := range b.emptiest {
		if b.excess[to.Id] >= 0 || b.excess[from.Id]-b.excess[to.Id] <= size+b.slack[from.Id] {
			break
		}
		if slices.Contains(lead.Nodes, to.Id) || b.view.byID[to.Id].Free <= size || sharesHost(to) && !sharesHost(from) || !meets(lead.Rule, append(rest, to)) {
			continue
		}
		b.excess[from.Id], b.excess[to.Id] = b.excess[from.Id]-size, b.excess[to.Id]+size
		b.sort()
		return Wish{Onto: []uint32{to.Id}, Off: []uint32{from.Id}}, true
	}
	return Wish{}, false
}
