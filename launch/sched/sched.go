// Package sched decides which task runs where. It is pure: the caller tells it of nodes, tasks
// and the time, and gets back placements.
package sched

import (
	"cmp"
	"slices"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// NodeID names a node; 0 is none.
type NodeID = uint32

// Task is a task that waits for a slot.
type Task struct {
	Index int
	// Near lists the nodes where it is best run, the very best first. With none, any node is as good.
	Near []NodeID
	// Only confines it to Near, however long that takes.
	Only bool
}

// Placement gives a task slots on a node. They stay taken until Release.
type Placement struct {
	Job   *Job
	Index int
	Node  NodeID
	Start time.Time
}

type node struct {
	id                NodeID
	name              string
	slots, used, lent int
	// resting slots are held by resting jobs.
	resting int
	ready   bool
	// reserved lasts for one plan.
	reserved bool
}

// free counts lent slots for nested jobs alone. Others taking them would start ever more tasks that wait.
func (n *node) free(j *Job) int {
	free := n.slots - n.used + n.resting
	if j.resting {
		free -= j.held[n.id]
	}
	switch {
	case !n.ready || n.reserved:
		return 0
	case j.Nested:
		return free + n.lent
	default:
		return free
	}
}

// Scheduler holds the nodes' slots and the jobs' waiting tasks.
type Scheduler struct {
	// LocalityWait is how long a job leaves slots idle, in the hope of one near its data.
	LocalityWait time.Duration
	nodes        []*node // by ID
	jobs         []*Job  // oldest first
	queues       []Queue
	resources    []*wire.Resource
	past         map[string]time.Duration
}

func (s *Scheduler) find(id NodeID) (int, bool) {
	return slices.BinarySearchFunc(s.nodes, id, func(n *node, id NodeID) int { return cmp.Compare(n.id, id) })
}

func (s *Scheduler) node(id NodeID) *node {
	i, found := s.find(id)
	if !found {
		s.nodes = slices.Insert(s.nodes, i, &node{id: id})
	}
	return s.nodes[i]
}

// State says whether a node can be given tasks.
type State int

// A node that is Away is expected back in a moment. One that is Out is down or draining.
const (
	Out State = iota
	Away
	Ready
)

// Node is what a node has for tasks. Of nodes that are as good as each other, the first by name is used first.
type Node struct {
	ID     NodeID
	Name   string
	Slots  int
	Memory int64
	State  State
}

// SetNode adds or changes a node. One that has left the cluster has no slots.
func (s *Scheduler) SetNode(given Node) {
	n := s.node(given.ID)
	if n.name, n.slots, n.ready = given.Name, given.Slots, given.State == Ready; given.State == Out {
		n.slots = 0
	}
}

// Slots returns the slots of all nodes, and of the largest.
func (s *Scheduler) Slots() (total, most int) {
	for _, n := range s.nodes {
		total, most = total+n.slots, max(most, n.slots)
	}
	return total, most
}

// Used returns the slots that tasks hold on a node.
func (s *Scheduler) Used(id NodeID) int { return s.node(id).used - s.node(id).lent }

// Add lets a job's tasks be placed.
func (s *Scheduler) Add(j *Job) {
	if i, found := slices.BinarySearchFunc(s.jobs, j, func(a, b *Job) int { return cmp.Compare(a.ID, b.ID) }); !found {
		s.jobs = slices.Insert(s.jobs, i, j)
	}
}

// Remove stops placing a job's tasks. Its running ones keep their slots until Release.
func (s *Scheduler) Remove(j *Job) {
	s.jobs = slices.DeleteFunc(s.jobs, func(other *Job) bool { return other == j })
}

// Occupy takes slots for a task that is running already, even past the node's limit.
func (s *Scheduler) Occupy(p Placement) { s.count(p.Job, p.Node, +1) }

// Release returns a task's slots.
func (s *Scheduler) Release(p Placement, _ time.Time) { s.count(p.Job, p.Node, -1) }

func (s *Scheduler) count(j *Job, id NodeID, tasks int) {
	if j.held == nil {
		j.held = map[NodeID]int{}
	}
	n, slots := s.node(id), tasks*j.CPUs
	j.running, j.held[id], n.used = j.running+tasks, j.held[id]+slots, n.used+slots
	if j.resting {
		n.resting += slots
	}
}

// SetResting says whether a job's tasks wait for something outside the cluster, which may need their slots.
func (s *Scheduler) SetResting(j *Job, resting bool) {
	if resting == j.resting {
		return
	}
	j.resting = resting
	for id, slots := range j.held {
		if !resting {
			slots = -slots
		}
		s.node(id).resting += slots
	}
}

// Lend offers a waiting task's slots to nested jobs or, with a negative count, takes them back.
func (s *Scheduler) Lend(id NodeID, slots int) { s.node(id).lent += slots }

// Plan places all that can be placed now. It returns the time at which to plan again
// even if nothing changes, or the zero time.
//
// Nested jobs go first. Then, so that nobody starves, each job with nothing running gets its start in order
// of age, and later jobs leave room for one that does not fit yet. What is left is shared evenly.
func (s *Scheduler) Plan(now time.Time) (placements []Placement, again time.Time) {
	p := &planner{Scheduler: s, now: now}
	for _, nested := range []bool{true, false} {
		var sharers []*turn
		for _, j := range s.jobs {
			if j.Nested != nested {
				continue
			}
			if j.gang != nil && !p.placeGang(j) && !nested {
				break
			}
			if j.Waiting() > 0 {
				sharers = append(sharers, p.begin(j))
			}
		}
		p.share(sharers)
	}
	for _, n := range p.reserved {
		n.reserved = false
	}
	return p.placements, p.again
}

type planner struct {
	*Scheduler
	now, again time.Time
	placements []Placement
	reserved   []*node
}

func (p *planner) place(j *Job, index int, n *node) {
	placement := Placement{j, index, n.id, p.now}
	p.Occupy(placement)
	p.placements = append(p.placements, placement)
}

// open returns the nodes with room for a task of j, the emptiest first.
func (s *Scheduler) open(j *Job, room func(*node) int) []*node {
	var open []*node
	for _, n := range s.nodes {
		if room(n) >= j.CPUs {
			open = append(open, n)
		}
	}
	slices.SortStableFunc(open, func(a, b *node) int { return cmp.Or(room(b)-room(a), names.CompareNodes(a.name, b.name)) })
	return open
}

// begin starts one task of a job that has none running.
func (p *planner) begin(j *Job) *turn {
	t := &turn{job: j, near: p.open(j, func(n *node) int { return n.free(j) })}
	if j.running == 0 && !p.placeNear(t) && !p.placeFar(t) && j.CPUs > 1 && !j.Nested {
		p.reserve(j)
	}
	return t
}

// reserve lets the emptiest node that suits j drain, since small tasks would otherwise take each slot as it comes free.
func (p *planner) reserve(j *Job) {
	var best *node
	for _, n := range p.nodes {
		suits := j.anywhere.peek() != nil || j.first[n.id].peek() != nil || j.second[n.id].peek() != nil
		if suits && n.ready && !n.reserved && n.slots >= j.CPUs && (best == nil || n.free(j) > best.free(j)) {
			best = n
		}
	}
	if best != nil {
		best.reserved, p.reserved = true, append(p.reserved, best)
	}
}

// share gives each next slot to the job with the fewest running tasks.
func (p *planner) share(turns []*turn) {
	for len(turns) > 0 {
		t := slices.MinFunc(turns, func(a, b *turn) int { return a.job.running - b.job.running })
		if !p.placeNear(t) && !p.placeFar(t) {
			turns = slices.DeleteFunc(turns, func(other *turn) bool { return other == t })
		}
	}
}

// turn is a job's progress through one plan. Both lists are dealt round and round.
type turn struct {
	job *Job
	// near may have a task that suits them; far have room, but no such task.
	near, far []*node
}

func (p *planner) placeNear(t *turn) bool {
	for len(t.near) > 0 {
		n := t.near[0]
		t.near = t.near[1:]
		if n.free(t.job) < t.job.CPUs {
			continue
		}
		if index, ok := t.job.takeNear(n.id, len(p.nodes)); ok {
			t.near = append(t.near, n)
			t.job.idleSince = time.Time{}
			p.place(t.job, index, n)
			return true
		}
		t.far = append(t.far, n)
	}
	return false
}

func (p *planner) placeFar(t *turn) bool {
	j := t.job
	for len(t.far) > 0 && j.movable.peek() != nil {
		n := t.far[0]
		t.far = t.far[1:]
		if n.free(j) < j.CPUs {
			continue
		}
		if j.idleSince.IsZero() {
			j.idleSince = p.now
		}
		if due := j.idleSince.Add(p.LocalityWait); due.After(p.now) {
			if p.again.IsZero() || due.Before(p.again) {
				p.again = due
			}
			return false
		}
		t.far = append(t.far, n)
		p.place(j, j.take(j.movable.peek()), n)
		return true
	}
	return false
}
