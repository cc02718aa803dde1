package sched

import (
	"math"
	"slices"
	"time"
)

// State says whether a node can be given tasks.
type State int

// A node that is Away is expected back in a moment. One that is Out is down or draining.
// One that is Closing takes only nested and awaited jobs, and only while its own tasks wait for some.
const (
	Out State = iota
	Away
	Closing
	Ready
)

// Node is what a node has for tasks. Of nodes that are as good as each other, the first by name is used first.
type Node struct {
	ID    NodeID
	Name  string
	Site  string
	Slots int
	// Memory of 0 is no limit.
	Memory int64
	State  State
}

// room is an amount of a node.
type room struct {
	slots  int
	memory int64
}

// endlessMemory leaves space to add to it.
const endlessMemory = math.MaxInt64 / 2

func (r room) plus(o room) room   { return room{r.slots + o.slots, r.memory + o.memory} }
func (r room) minus(o room) room  { return room{r.slots - o.slots, r.memory - o.memory} }
func (r room) times(n int) room   { return room{r.slots * n, r.memory * int64(n)} }
func (r room) covers(o room) bool { return r.slots >= o.slots && max(0, r.memory) >= o.memory }

// holds returns how many tasks fit.
func (r room) holds(task room) int {
	tasks := int64(r.slots / task.slots)
	if task.memory > 0 {
		tasks = min(tasks, r.memory/task.memory)
	}
	return int(max(0, tasks))
}

// view is how much of the nodes a job may use. Each takes in the one before.
type view int

const (
	// spareView leaves out what the reservation will need.
	spareView view = iota
	freeView
	// lentView is for nested and awaited jobs alone. Others taking lent slots would start ever more tasks that wait.
	lentView
	views
)

type node struct {
	id    NodeID
	name  string
	site  string
	state State
	// built is its size even while it is Out.
	built, used, reserved room
	// resting slots are held by resting jobs.
	resting, lent int
	runs          []run
	rooms         [views]room
	// load is nil until a sliced job has run here.
	load *sliceLoad
	// leaf is its place in order of name.
	leaf int
	// siteIndex is nil until its site has one.
	siteIndex *index
	siteLeaf  int
}

// run is a running task.
type run struct {
	job   *Job
	start time.Time
	need  room
}

// end is the latest that it ends, if its job has a Limit.
func (r run) end() time.Time { return r.start.Add(r.job.Limit) }

func (r run) endsBy(t time.Time) bool { return r.job.Limit > 0 && !r.end().After(t) }

// frees returns what a task's end adds to the free room. Shared slots are credited to one slice alone.
func (n *node) frees(r run) room {
	freed := r.need
	if r.job.resting || r.job.Sliced && r.job.Slice != slices.Index(n.load[:], n.load.most()) {
		freed.slots = 0
	}
	return freed
}

func (n *node) size() room {
	if n.state == Out {
		return room{}
	}
	return n.built
}

func (n *node) free() room { return n.size().minus(n.used).plus(room{slots: n.resting}) }

// roomFor keeps a resting job from borrowing its own slots.
func (n *node) roomFor(j *Job, v view) room {
	r := n.rooms[v]
	if j.resting {
		r.slots -= j.held[n.id]
	}
	return r
}

// takeRun removes the job's task that started at p.Start or, failing that, its oldest.
func (n *node) takeRun(p Placement) (run, bool) {
	i := slices.IndexFunc(n.runs, func(r run) bool { return r.job == p.Job && r.start.Equal(p.Start) })
	if i < 0 {
		i = slices.IndexFunc(n.runs, func(r run) bool { return r.job == p.Job })
	}
	if i < 0 {
		return run{}, false
	}
	r := n.runs[i]
	n.runs = slices.Delete(n.runs, i, i+1)
	return r, true
}

func (s *Scheduler) node(id NodeID) *node {
	n := s.nodes[id]
	if n == nil {
		n = s.nodes.get(id)
		n.id = id
		s.index.add(n)
	}
	return n
}

// refresh works out a node's rooms after a change.
func (s *Scheduler) refresh(n *node) {
	var rooms [views]room
	if n.state == Ready {
		free := n.free()
		rooms = [views]room{spareView: free, freeView: free, lentView: free.plus(room{slots: n.lent})}
		if n.reserved.slots > 0 {
			rooms[spareView] = n.spare(s.reservation.at)
		}
	} else if n.state == Closing && n.lent > 0 {
		rooms[lentView] = n.free().plus(room{slots: n.lent})
	}
	for v, r := range rooms {
		if r.slots <= 0 {
			rooms[v] = room{}
		}
	}
	if s.index.update(n, rooms); n.siteIndex != nil {
		n.siteIndex.update(n, rooms)
	}
	n.rooms = rooms
}

// spare returns the free room that a reservation for the time at can do without.
func (n *node) spare(at time.Time) room {
	free := n.free()
	left := free.minus(n.reserved)
	for _, r := range n.runs {
		if r.endsBy(at) {
			left = left.plus(n.frees(r))
		}
	}
	return room{min(free.slots, left.slots), min(free.memory, left.memory)}
}

// SetNode adds or changes a node. One that has left the cluster has no slots.
func (s *Scheduler) SetNode(given Node) {
	n := s.node(given.ID)
	if n.name != given.Name || n.site != given.Site {
		s.move(n, given.Site)
		n.name, s.index.sorted = given.Name, false
	}
	before := n.size()
	n.state, n.built = given.State, room{given.Slots, given.Memory}
	if given.Memory == 0 {
		n.built.memory = endlessMemory
	}
	if n.size() != before {
		s.epoch++
		if n.reserved.slots > 0 {
			s.setReservation(nil)
		}
	}
	s.refresh(n)
}

// Slots returns the slots of all nodes, and of the largest.
func (s *Scheduler) Slots() (total, most int) { return s.index.sum((*node).size) }

func (x *index) sum(size func(*node) room) (total, most int) {
	for _, n := range x.nodes {
		total, most = total+size(n).slots, max(most, size(n).slots)
	}
	return total, most
}

// Used returns the slots that tasks hold on a node. Lent ones count once, and a node with a task never seems idle.
func (s *Scheduler) Used(id NodeID) int {
	n := s.node(id)
	return max(min(1, n.used.slots), n.used.slots-n.lent)
}
