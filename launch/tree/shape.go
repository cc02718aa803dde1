package tree

import (
	"slices"

	"gridfield/internal/wire"
)

// member is a node's place in the tree, for one session.
type member struct {
	session  uint64
	node     *wire.Node
	parent   *member
	children []*member
	depth    int
	// attached is set once the node's first report has arrived. Only then can it be a parent.
	attached bool
	down, up *channel
	// link is set for the root's own children.
	link *link
}

// findParent returns the member nearest the root that has room for a child of that site, or nil.
// A child is always in its parent's site, so the link between sites is crossed only at the root.
func findParent(root *member, site string, fanout int) *member {
	inSite := slices.DeleteFunc(slices.Clone(root.children), func(m *member) bool { return m.node.Site != site })
	if len(inSite) < fanout {
		return root
	}
	for level := inSite; len(level) > 0; {
		// Filling one parent before the next keeps the relays few.
		var best *member
		for _, m := range level {
			if m.attached && len(m.children) < fanout && (best == nil || len(m.children) > len(best.children)) {
				best = m
			}
		}
		if best != nil {
			return best
		}
		var next []*member
		for _, m := range level {
			next = append(next, m.children...)
		}
		level = next
	}
	return nil
}

// route returns the root's child on the way to m, and the sessions after it.
func (m *member) route() (top *member, rest []uint64) {
	for top = m; top.depth > 1; top = top.parent {
		rest = append(rest, top.session)
	}
	slices.Reverse(rest)
	return top, rest
}

// subtree returns m and all beneath it.
func (m *member) subtree() []*member {
	all := []*member{m}
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].children...)
	}
	return all
}
