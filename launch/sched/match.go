package sched

import "slices"

// matching seats ranks on nodes that hold their data.
type matching struct {
	near   [][]*node
	holds  func(*node) int
	seats  []*node
	seated map[*node][]int
	// tried nodes have led to no free slot since a search last succeeded.
	tried map[*node]bool
}

// match returns the node of each rank, with as many as can be on one that they are near.
// The others go to spare, which is a way to seat them all.
func (s *Scheduler) match(near [][]NodeID, spare []*node, holds func(*node) int) []*node {
	m := matching{
		near: make([][]*node, len(near)), holds: holds, seats: make([]*node, len(near)),
		seated: map[*node][]int{}, tried: map[*node]bool{},
	}
	for rank, ids := range near {
		for _, id := range ids {
			if n := s.nodes[id]; n != nil {
				m.near[rank] = append(m.near[rank], n)
			}
		}
		if m.seat(rank) {
			clear(m.tried)
		}
	}
	for rank, n := range m.seats {
		if n == nil {
			spare = spare[slices.IndexFunc(spare, m.hasRoom):]
			m.add(rank, spare[0])
			spare = spare[1:]
		}
	}
	return m.seats
}

func (m *matching) hasRoom(n *node) bool { return len(m.seated[n]) < m.holds(n) }

func (m *matching) add(rank int, n *node) {
	m.seats[rank], m.seated[n] = n, append(m.seated[n], rank)
}

// seat finds a rank a slot near its data, moving other ranks to their other holders if it must.
func (m *matching) seat(rank int) bool {
	var best *node
	for _, n := range m.near[rank] {
		if m.hasRoom(n) && (best == nil || len(m.seated[n]) < len(m.seated[best])) {
			best = n
		}
	}
	if best != nil {
		m.add(rank, best)
		return true
	}
	for _, n := range m.near[rank] {
		if m.tried[n] {
			continue
		}
		m.tried[n] = true
		if i := slices.IndexFunc(m.seated[n], m.seat); i >= 0 {
			m.seats[rank], m.seated[n][i] = n, rank
			return true
		}
	}
	return false
}
