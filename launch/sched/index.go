package sched

import (
	"cmp"
	"iter"
	"slices"

	"gridfield/internal/names"
)

// index finds nodes with room without looking at the others. It is a binary tree over the nodes
// in order of name, in which each entry has the most slots and the most memory of any node below it.
type index struct {
	nodes  []*node
	sorted bool
	ofSite bool
	// most has the root at 1 and the leaves in its second half.
	most [][views]room
	// slots is the sum over all nodes, and open counts those that have any.
	slots, open [views]int
}

func (x *index) add(n *node) { x.nodes, x.sorted = append(x.nodes, n), false }

// sort must come between a change to the set of nodes and a search.
func (x *index) sort() {
	if x.sorted {
		return
	}
	slices.SortFunc(x.nodes, func(a, b *node) int { return cmp.Or(names.CompareNodes(a.name, b.name), cmp.Compare(a.id, b.id)) })
	leaves := 1
	for leaves < len(x.nodes) {
		leaves *= 2
	}
	x.most, x.sorted = make([][views]room, 2*leaves), true
	for i, n := range x.nodes {
		*x.leaf(n) = leaves + i
		x.set(leaves+i, n.rooms)
	}
}

func (x *index) leaf(n *node) *int {
	if x.ofSite {
		return &n.siteLeaf
	}
	return &n.leaf
}

// update must come before the node is given those rooms.
func (x *index) update(n *node, rooms [views]room) {
	if x.count(&n.rooms, &rooms); x.sorted {
		x.set(*x.leaf(n), rooms)
	}
}

func (x *index) count(before, after *[views]room) {
	for v, r := range after {
		x.slots[v] += r.slots - before[v].slots
		x.open[v] += min(1, r.slots) - min(1, before[v].slots)
	}
}

func (x *index) set(at int, rooms [views]room) {
	for ; at > 0 && x.most[at] != rooms; at /= 2 {
		x.most[at] = rooms
		for v, sibling := range &x.most[at^1] {
			rooms[v] = room{max(rooms[v].slots, sibling.slots), max(rooms[v].memory, sibling.memory)}
		}
	}
}

// search yields the nodes under an entry that have room for need, and reports whether to go on.
// It takes the emptier branch first, so the first node is the emptiest unless memory rules that one out.
func (x *index) search(at int, need room, v view, yield func(*node) bool) bool {
	if !x.most[at][v].covers(need) {
		return true
	}
	if leaves := len(x.most) / 2; at >= leaves {
		return yield(x.nodes[at-leaves])
	}
	first := 2 * at
	if x.most[first+1][v].slots > x.most[first][v].slots {
		first++
	}
	return x.search(first, need, v, yield) && x.search(first^1, need, v, yield)
}

func (x *index) withRoom(need room, v view) iter.Seq[*node] {
	return func(yield func(*node) bool) { x.search(1, need, v, yield) }
}

// emptiest returns the best node for a task of j, or nil.
func (x *index) emptiest(j *Job, v view) *node {
	for n := range x.withRoom(j.need(), v) {
		if n.roomFor(j, v).covers(j.need()) {
			return n
		}
	}
	return nil
}

// emptiestFew returns up to count nodes with room for a task of j, the emptiest first.
func (x *index) emptiestFew(j *Job, v view, count int) []*node {
	var found []*node
	if count >= x.open[v] || j.resting {
		found = slices.Collect(x.withRoom(j.need(), v))
	} else {
		// Each is hidden from the search for the next.
		for n := x.emptiest(j, v); n != nil && len(found) < count; n = x.emptiest(j, v) {
			found = append(found, n)
			x.set(*x.leaf(n), [views]room{})
		}
		for _, n := range found {
			x.set(*x.leaf(n), n.rooms)
		}
	}
	return byRoom(found, j, v)
}

// byRoom drops the nodes with no room for a task of j, and sorts the rest with the emptiest first.
func byRoom(nodes []*node, j *Job, v view) []*node {
	nodes = slices.DeleteFunc(nodes, func(n *node) bool { return !n.roomFor(j, v).covers(j.need()) })
	slices.SortFunc(nodes, func(a, b *node) int { return cmp.Or(b.roomFor(j, v).slots-a.roomFor(j, v).slots, a.leaf-b.leaf) })
	return nodes
}
