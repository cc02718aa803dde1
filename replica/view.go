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
	// idlest has the nodes that are ready, those with the least booked first: for each site, and under "" for all.
	idlest map[string][]*wire.Peer
}

// NewView returns a view of all of a cluster's nodes. An ID that is not among them has gone for good.
func NewView(nodes []Node) *View {
	v := &View{byID: make(map[uint32]*Node, len(nodes)), idlest: map[string][]*wire.Peer{}}
	var ready []*Node
	for _, n := range nodes {
		if v.byID[n.Id] = &n; n.Standing == Ready {
			ready = append(ready, &n)
		}
	}
	slices.SortStableFunc(ready, compareLoad)
	for _, n := range ready {
		for _, list := range n.lists() {
			v.idlest[list] = append(v.idlest[list], n.Peer)
		}
	}
	return v
}

// lists returns the keys under which a node is among the idlest.
func (n *Node) lists() []string { return slices.Compact([]string{"", n.Site}) }

// Size returns how many nodes are ready.
func (v *View) Size() int { return len(v.idlest[""]) }

// Name returns the name of a node, or "" if it has gone.
func (v *View) Name(id uint32) string {
	if n := v.byID[id]; n != nil {
		return n.Name
	}
	return ""
}

func compareLoad(a, b *Node) int {
	return cmp.Or(cmp.Compare(a.booked, b.booked), cmp.Compare(a.Used, b.Used))
}

// resort moves a node whose key has changed to its place in a list that is otherwise in order.
func resort(list []*wire.Peer, node *wire.Peer, compare func(a, b *wire.Peer) int) []*wire.Peer {
	at := slices.Index(list, node)
	if at < 0 {
		return list
	}
	list = slices.Delete(list, at, at+1)
	at, _ = slices.BinarySearchFunc(list, node, compare)
	return slices.Insert(list, at, node)
}

// fileCost is the bytes that take as long to copy as an empty replica does.
const fileCost = 64 << 10

func (v *View) book(id uint32, size int64) {
	n := v.byID[id]
	n.booked, n.Used, n.Free = n.booked+size+fileCost, n.Used+size, n.Free-size
	for _, list := range n.lists() {
		v.idlest[list] = resort(v.idlest[list], n.Peer, func(a, b *wire.Peer) int { return compareLoad(v.byID[a.Id], v.byID[b.Id]) })
	}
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
