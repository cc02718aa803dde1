package sched

import "slices"

// Gang is ranks that get all their slots at once, or none.
type Gang struct {
	Size int
	// PerNode ranks go to one node before the next is dealt any.
	PerNode int
	// Hosts, if set, has the node of each rank.
	Hosts []NodeID
	// near has the nodes that hold each rank's data.
	near [][]NodeID
}

// EnqueueGang makes the job's tasks 0 to Size-1 wait together.
func (j *Job) EnqueueGang(gang Gang) {
	j.gang, j.outlook = &gang, outlook{}
	j.wake()
}

// HasGang reports whether a gang is waiting.
func (j *Job) HasGang() bool { return j.gang != nil }

// Prefer says where a rank of the waiting gang would best run.
func (j *Job) Prefer(rank Task) {
	if j.gang.near == nil {
		j.gang.near = make([][]NodeID, j.gang.Size)
	}
	j.gang.near[rank.Index] = rank.Near
}

// Dealt returns the node of each rank, if this scheduler has started the job's gang.
func (j *Job) Dealt() []NodeID { return j.dealt }

func (j *Job) perNode() int {
	if j.gang == nil {
		return 1
	}
	return max(1, min(j.gang.PerNode, j.gang.Size))
}

func (j *Job) hosts() []NodeID {
	if j.gang == nil || len(j.gang.Hosts) == 0 {
		return nil
	}
	return j.gang.Hosts
}

func (p *planner) startGang(j *Job, wanted shape) outcome {
	nodes := p.dealNow(j, wanted.view)
	if nodes == nil {
		return p.fail(j, wanted)
	}
	p.seat(j, nodes, j.holdsNow(wanted.view))
	return started
}

// seat starts a gang on the nodes that it was dealt, or on others with room that hold its data.
func (p *planner) seat(j *Job, nodes []*node, holds func(*node) int) {
	if j.gang.near != nil && j.hosts() == nil {
		nodes = p.match(j.gang.near, nodes, holds)
	}
	j.dealt = make([]NodeID, len(nodes))
	for index, n := range nodes {
		j.dealt[index] = n.id
		p.place(j, index, n)
	}
	j.gang, j.outlook = nil, outlook{}
}

func (j *Job) holdsNow(v view) func(*node) int {
	return func(n *node) int {
		if !j.mayUse(n) {
			return 0
		}
		return n.roomFor(j, v).holds(j.needOn(n))
	}
}

// dealNow tries the emptiest nodes alone before it looks at all that have room.
func (s *Scheduler) dealNow(j *Job, v view) []*node {
	holds := j.holdsNow(v)
	if j.hosts() != nil {
		return s.deal(j, nil, holds)
	}
	if j.Subjobs != nil {
		return s.deal(j, s.indexOf(j.Site).emptiestFew(j, v, len(s.nodes)), holds)
	}
	few := s.indexOf(j.Site).emptiestFew(j, v, j.ranks())
	if dealt := s.deal(j, few, holds); dealt != nil || len(few) < j.ranks() {
		return dealt
	}
	return s.deal(j, s.indexOf(j.Site).emptiestFew(j, v, len(s.nodes)), holds)
}

// deal returns the node of each rank, or nil if they do not all fit. A job with no gang has one rank.
// Whether they fit does not depend on the order of nodes, so room that was set aside is sure to do.
func (s *Scheduler) deal(j *Job, nodes []*node, holds func(*node) int) []*node {
	d := dealer{job: j, holds: holds, taken: map[*node]int{}}
	switch {
	case j.Subjobs != nil:
		return d.dealSubjobs(j.Subjobs, nodes)
	case j.hosts() == nil:
		return d.round(nodes, j.ranks(), j.perNode())
	}
	for _, id := range j.hosts() {
		if !d.give(s.nodes[id], 1) {
			return nil
		}
	}
	return d.dealt
}

type dealer struct {
	job   *Job
	holds func(*node) int
	taken map[*node]int
	dealt []*node
}

func (d *dealer) give(n *node, ranks int) bool {
	if n == nil || !d.job.mayUse(n) || d.taken[n]+ranks > d.holds(n) {
		return false
	}
	d.taken[n] += ranks
	for range ranks {
		d.dealt = append(d.dealt, n)
	}
	return true
}

// round deals ranks round and round the nodes, perNode at a time.
func (d *dealer) round(nodes []*node, ranks, perNode int) []*node {
	d.dealt = nil
	ring := slices.Clip(nodes)
	for ; len(ring) > 0 && ranks-len(d.dealt) >= perNode; ring = ring[1:] {
		if d.give(ring[0], perNode) {
			ring = append(ring, ring[0])
		}
	}
	rest := ranks - len(d.dealt)
	giveRest := func(n *node) bool { return d.give(n, rest) }
	if rest == 0 || rest < perNode && (slices.ContainsFunc(ring, giveRest) || slices.ContainsFunc(nodes, giveRest)) {
		return d.dealt
	}
	return nil
}
