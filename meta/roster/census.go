package roster

import (
	"maps"
	"slices"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Census is the nodes between two changes, in name order. All its readers share it, so none may change it.
type Census struct {
	// Each node is in one of these. Those that are ready or away are not draining.
	Ready, away, draining, down []*wire.Peer
	// Sites has every site, with those of its nodes that are in Ready.
	Sites map[string][]*wire.Peer
}

// Census costs nothing unless a node has changed since the last.
func (r *Roster) Census() *Census {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.census == nil {
		r.census = takeCensus(r.inOrder())
	}
	return r.census
}

func takeCensus(entries []*entry) *Census {
	c := &Census{Sites: map[string][]*wire.Peer{}}
	for _, e := range entries {
		inSite := c.Sites[e.peer.Site]
		switch {
		case e.node.Down:
			c.down = append(c.down, e.peer)
		case e.draining:
			c.draining = append(c.draining, e.peer)
		case e.session != 0:
			c.Ready, inSite = append(c.Ready, e.peer), append(inSite, e.peer)
		default:
			c.away = append(c.away, e.peer)
		}
		c.Sites[e.peer.Site] = inSite
	}
	return c
}

func (c *Census) size() int { return len(c.Ready) + len(c.away) + len(c.draining) + len(c.down) }

// censusOf returns the census of the named nodes.
func (r *Roster) censusOf(named []string) *Census {
	r.mu.Lock()
	defer r.mu.Unlock()
	var entries []*entry
	for _, name := range slices.Compact(slices.SortedFunc(slices.Values(named), names.CompareNodes)) {
		if e := r.byName[name]; e != nil && e.node != nil {
			entries = append(entries, e)
		}
	}
	return takeCensus(entries)
}

// inOrder returns the nodes' entries in name order, with n2 before n10. It sorts only after one has been added or removed.
func (r *Roster) inOrder() []*entry {
	if r.ordered == nil {
		r.ordered = slices.SortedFunc(maps.Values(r.byID), func(a, b *entry) int { return names.CompareNodes(a.node.Name, b.node.Name) })
	}
	return r.ordered
}

// Nodes returns every node, in name order.
func (r *Roster) Nodes() []*wire.NodeStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	nodes := make([]*wire.NodeStatus, 0, len(r.byID))
	for _, e := range r.inOrder() {
		nodes = append(nodes, &wire.NodeStatus{Node: e.node, Usage: e.usage, Ready: e.session != 0, Parent: e.parent, Draining: e.draining})
	}
	return nodes
}
