package sched

import "gridfield/internal/wire"

// Gang is ranks that get all their slots at once, or none.
type Gang struct {
	Size int
	// PerNode ranks go to one node before the next is dealt any.
	PerNode int
	// Hosts, if set, has the node of each rank.
	Hosts []NodeID
}

// EnqueueGang makes the job's tasks 0 to Size-1 wait together.
func (j *Job) EnqueueGang(gang Gang) { j.gang = &gang }

// HasGang reports whether a gang is waiting.
func (j *Job) HasGang() bool { return j.gang != nil }

// Fits says why the job's waiting tasks could not start even if every node that is not Out were idle.
func (s *Scheduler) Fits(j *Job) error {
	switch total, most := s.Slots(); {
	case total == 0:
		return wire.Faultf(wire.Fault_UNAVAILABLE, "no node is up and takes tasks; see: gf nodes")
	case j.CPUs > most:
		return wire.Faultf(wire.Fault_LIMIT, "a task needs %d slots, and the largest node has %d", j.CPUs, most)
	case j.gang == nil || s.deal(j, func(n *node) int { return n.slots }) != nil:
		return nil
	case j.gang.PerNode*j.CPUs > most:
		return wire.Faultf(wire.Fault_LIMIT, "--ppn %d needs %d slots on a node, and the largest has %d", j.gang.PerNode, j.gang.PerNode*j.CPUs, most)
	default:
		return wire.Faultf(wire.Fault_LIMIT, "%d ranks can never start together as asked: they need %d slots, "+
			"and the nodes that are up have %d, at most %d each; see: gf nodes", j.gang.Size, j.gang.Size*j.CPUs, total, most)
	}
}

func (p *planner) placeGang(j *Job) bool {
	nodes := p.deal(j, func(n *node) int { return n.free(j) })
	if nodes == nil {
		return false
	}
	for index, n := range nodes {
		p.place(j, index, n)
	}
	j.gang = nil
	return true
}

// deal returns the node of each rank, or nil if they do not all fit in room.
func (s *Scheduler) deal(j *Job, room func(*node) int) []*node {
	var dealt []*node
	taken := map[*node]int{}
	give := func(n *node, ranks int) bool {
		if taken[n]+ranks*j.CPUs > room(n) {
			return false
		}
		taken[n] += ranks * j.CPUs
		for range ranks {
			dealt = append(dealt, n)
		}
		return true
	}
	for _, id := range j.gang.Hosts {
		if !give(s.node(id), 1) {
			return nil
		}
	}
	for ring := s.open(j, room); len(dealt) < j.gang.Size; ring = ring[1:] {
		if len(ring) == 0 {
			return nil
		}
		if give(ring[0], min(max(1, j.gang.PerNode), j.gang.Size-len(dealt))) {
			ring = append(ring, ring[0])
		}
	}
	return dealt
}
