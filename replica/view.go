package replica

import (
	"cmp"
	"slices"

	"gridfield/internal/wire"
)

// Standing is how far a node's replicas can be counted on.
type Standing int

// A node that is Away or Down is expected back, so its replicas are not made again until it is Lost.
const (
	Ready Standing = iota
	Away
	Down
	Lost
)

// Node is a node as a planner sees it.
type Node struct {
	*wire.Peer
	Standing   Standing
	Draining   bool
	Used, Free int64

	// booked is the work that plans have given it.
	booked int64
}

// View is the nodes at one moment. It remembers the copies that it has planned, to spread the later ones.
type View struct {
	byID map[uint32]*Node
	// idlest has the nodes that are ready, those with the least booked first.
	idlest []*wire.Peer
}

// NewView returns a view of all of a cluster's nodes. An ID that is not among them has gone for good.
func NewView(nodes []Node) *View {
	v := &View{byID: map[uint32]*Node{}}
	for _, n := range nodes {
		if v.byID[n.Id] = &n; n.Standing == Ready {
			v.idlest = append(v.idlest, n.Peer)
		}
	}
	slices.SortStableFunc(v.idlest, v.compare)
	return v
}

// Size returns how many nodes are ready.
func (v *View) Size() int { return len(v.idlest) }

// Name returns the name of a node, or "" if it has gone.
func (v *View) Name(id uint32) string {
	if n := v.byID[id]; n != nil {
		return n.Name
	}
	return ""
}

func (v *View) compare(a, b *wire.Peer) int {
	x, y := v.byID[a.Id], v.byID[b.Id]
	return cmp.Or(cmp.Compare(x.booked, y.booked), cmp.Compare(x.Used, y.Used))
}

// fileCost is the bytes that take as long to copy as an empty replica does.
const fileCost = 64 << 10

func (v *View) book(id uint32, size int64) {
	n := v.byID[id]
	n.booked, n.Used, n.Free = n.booked+size+fileCost, n.Used+size, n.Free-size
	at := slices.Index(v.idlest, n.Peer)
	v.idlest = slices.Delete(v.idlest, at, at+1)
	at, _ = slices.BinarySearchFunc(v.idlest, n.Peer, v.compare)
	v.idlest = slices.Insert(v.idlest, at, n.Peer)
}

// peers returns those of the nodes whose standing is from best to worst.
func (v *View) peers(ids []uint32, best, worst Standing) (peers []*wire.Peer) {
	for _, id := range ids {
		if n := v.byID[id]; n != nil && n.Standing >= best && n.Standing <= worst {
			peers = append(peers, n.Peer)
		}
	}
	return peers
}

// Health counts the good copies on nodes that are up, and says whether they are too few. In a cluster of one node, one is enough.
func (v *View) Health(rule *wire.Rule, holders []uint32) (copies int, short bool) {
	up := v.peers(holders, Ready, Away)
	return len(up), len(up) == 0 || len(v.byID) > 1 && !meets(rule, up)
}
