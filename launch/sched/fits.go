package sched

import (
	"maps"
	"slices"

	"github.com/docker/go-units"

	"gridfield/internal/wire"
)

// Fits says why the job's waiting tasks could not start even if every node that is not Out were idle.
func (s *Scheduler) Fits(j *Job) error { return s.fits(j, (*node).size, "the nodes that are up") }

// CouldFit is like Fits, but counts the nodes that are Out too.
func (s *Scheduler) CouldFit(j *Job) error {
	return s.fits(j, func(n *node) room { return n.built }, "all the nodes")
}

// FitsBeside is like Fits for a nested job, with tasks that wait on such jobs. They lend their slots, but keep their
// memory and resources, which they may be using.
func (s *Scheduler) FitsBeside(j *Job, parents []Placement) error {
	if err := s.Fits(j); err != nil || parents == nil {
		return err
	}
	const advice = "is held by tasks that wait for their own gfrun; ask for it in the outer job or the inner, not both"
	memory, counts := map[NodeID]int64{}, map[string]int{}
	for _, p := range parents {
		memory[p.Node] += p.Job.Memory
		for name, count := range p.Job.resourceCounts() {
			counts[name] += count
		}
	}
	for _, r := range j.Resources {
		if r.Count > 0 && int(r.Count)*j.ranks()+counts[r.Name] > s.resources[r.Name].limit {
			return overLimit("what the job needs of resource %s %s", r.Name, advice)
		}
	}
	if s.fitsNodes(j, func(n *node) room { return n.size().minus(room{memory: memory[n.id]}) }, "") != nil {
		return overLimit("the memory that the job needs %s", advice)
	}
	return nil
}

// Contends reports whether both jobs need memory, or the same resource.
func (j *Job) Contends(other *Job) bool {
	return j.Memory > 0 && other.Memory > 0 || slices.ContainsFunc(j.Resources, func(r *wire.Resource) bool {
		return other.resourceCounts()[r.Name] > 0
	})
}

func (s *Scheduler) fits(j *Job, size func(*node) room, which string) error {
	if j.MaxRunning > 0 && j.ranks() > j.MaxRunning {
		return overLimit("%d ranks must start together, and the job may run only %d at once", j.ranks(), j.MaxRunning)
	}
	if err := s.fitsResources(j); err != nil {
		return err
	}
	if q := s.queues[j.Queue]; q != nil && !j.Nested {
		if err := q.fits(j); err != nil {
			return err
		}
	}
	return s.fitsNodes(j, size, which+j.where())
}

func overLimit(format string, args ...any) error {
	return wire.Faultf(wire.Fault_LIMIT, format, args...)
}

func formatMemory(bytes int64) string { return units.BytesSize(float64(bytes)) }

func (s *Scheduler) fitsResources(j *Job) error {
	counts := j.resourceCounts()
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		switch p, count := s.resources[name], counts[name]*j.ranks(); {
		case p == nil || p.limit == 0:
			return overLimit("the cluster has no resource %q", name)
		case count > p.limit:
			return overLimit("the job needs %d of resource %s at once, and the cluster has %d", count, name, p.limit)
		}
	}
	return nil
}

func (q Queue) fits(j *Job) error {
	slots := j.slots()
	if limit := int(q.GetSlots()); limit > 0 && slots > limit {
		return overLimit("the job needs %d slots at once, and queue %s allows %d", slots, q.Name, limit)
	}
	if limit := int(q.GetUserSlots()); limit > 0 && slots > limit {
		return overLimit("the job needs %d slots at once, and queue %s allows each user %d", slots, q.Name, limit)
	}
	// A task as long as the window would have to start at the very instant that it opens.
	if longest := q.longestWindow(); len(q.GetWindows()) > 0 && !longest.endless() && j.Limit >= longest.length() {
		return overLimit("a time limit of %v must be shorter than a window of queue %s, and the longest is %v", j.Limit, q.Name, longest.length())
	}
	return nil
}

func (s *Scheduler) fitsNodes(j *Job, size func(*node) room, which string) error {
	if err := s.fitsSubjobs(j, size, which); err != nil {
		return err
	}
	x, where := s.indexOf(j.Site), j.where()
	if x.plainlyFits(j, size) {
		return nil
	}
	total, most := x.sum(size)
	need, memory := j.need(), int64(0)
	for _, n := range x.nodes {
		if size(n).slots >= need.slots {
			memory = max(memory, size(n).memory)
		}
	}
	dealt := func(task func(*node) room) bool {
		return s.deal(j, x.nodes, func(n *node) int { return size(n).holds(task(n)) }) != nil
	}
	switch {
	case total == 0:
		return wire.Faultf(wire.Fault_UNAVAILABLE, "no node%s is up and takes tasks; see: gf nodes", where)
	case need.slots > most:
		return overLimit("a task needs %d slots, and the largest node%s has %d", need.slots, where, most)
	case need.memory > memory:
		return overLimit("a task needs %s of memory, and no node%s with enough slots has more than %s", formatMemory(need.memory), where, formatMemory(memory))
	case j.gang == nil || dealt(j.needOn):
		return nil
	case j.Subjobs != nil:
		return overLimit("the subjobs can never start together: each fits by itself, but %s have too little for those that share a site; see: gf nodes", which)
	case dealt(func(*node) room { return room{slots: need.slots} }):
		return overLimit("%d ranks can never start together as asked: %s have too little memory for %s each; see: gf nodes",
			j.gang.Size, which, formatMemory(need.memory))
	case j.gang.PerNode*need.slots > most:
		return overLimit("--ppn %d needs %d slots on a node, and the largest%s has %d", j.gang.PerNode, j.gang.PerNode*need.slots, where, most)
	default:
		return overLimit("%d ranks can never start together as asked: they need %d slots, and %s have %d, at most %d each; see: gf nodes",
			j.gang.Size, j.gang.Size*need.slots, which, total, most)
	}
}

// plainlyFits looks at no more nodes than a job needs whose ranks may go anywhere.
func (x *index) plainlyFits(j *Job, size func(*node) room) bool {
	if j.Subjobs != nil || j.hosts() != nil || j.perNode() > 1 {
		return false
	}
	missing := j.ranks()
	for _, n := range x.nodes {
		if missing -= size(n).holds(j.need()); missing <= 0 {
			return true
		}
	}
	return false
}
