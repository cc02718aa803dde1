// Package sched decides which task runs where. It is pure: the caller tells it of nodes, tasks
// and the time, and gets back placements.
package sched

import (
	"slices"
	"time"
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
	// Order, unless it is 0, stands in for Index in saying which task goes first.
	Order int
	// Patience, unless it is 0, shortens the time for which slots are left idle for its sake.
	Patience time.Duration
}

// Placement gives a task slots on a node. They stay taken until Release.
type Placement struct {
	Job   *Job
	Index int
	Node  NodeID
	Start time.Time
}

// Scheduler holds the nodes' slots and the jobs' waiting tasks.
type Scheduler struct {
	// LocalityWait is how long a job leaves slots idle, in the hope of one near its data.
	LocalityWait time.Duration
	// Slices is how many sliced jobs may share a slot.
	Slices int

	nodes table[NodeID, node]
	index index
	// sites has an index of each site that has been searched by itself.
	sites map[string]*index
	// members counts the nodes of each site.
	members map[string]int
	// epoch counts changes to the nodes' sizes.
	epoch int

	queues     table[string, queueState]
	resources  table[string, pool]
	users      table[string, user]
	sharesAsOf time.Time

	lanes table[laneKey, lane]
	// busy lanes may have jobs. Woken jobs join theirs at the next plan.
	busy  []*lane
	woken []*Job
	// passes counts the walks through the jobs, and so dates what a job remembers of one.
	passes int
	// contest is kept only to use its memory again.
	contest contest
	// jumped is set if the last task to start went ahead of its turn.
	jumped bool

	// holders have something set aside: part of a pool, or the one reservation of nodes.
	holders     []*Job
	reservation *reservation
	tickets     int

	// awaited jobs are those that tasks wait for, the newest first.
	awaited []*Job

	// sliced jobs have tasks running. retime is set when their timetables may have changed.
	sliced map[*Job]bool
	retime bool
}

// table is a map that makes entries as they are asked for.
type table[K comparable, V any] map[K]*V

func (t *table[K, V]) get(key K) *V {
	v := (*t)[key]
	if v == nil {
		if *t == nil {
			*t = table[K, V]{}
		}
		v = new(V)
		(*t)[key] = v
	}
	return v
}

// Add lets a job's tasks be placed. From the next Plan on, its fields must not change,
// except for Priority and Deadline between a Remove and an Add.
func (s *Scheduler) Add(j *Job) {
	j.scheduler = s
	j.wake()
}

// Remove stops placing a job's tasks. Its running ones keep their slots until Release.
func (s *Scheduler) Remove(j *Job) {
	s.unreserve(j, 0)
	if j.lane != nil {
		j.lane.remove(j)
	} else if j.awake {
		s.woken = slices.DeleteFunc(s.woken, func(other *Job) bool { return other == j })
	}
	j.scheduler, j.awake = nil, false
}

// bind finds the accounts that a job's tasks count in.
func (s *Scheduler) bind(j *Job) {
	if j.user == nil {
		j.user, j.queue, j.held = s.user(j.User), s.queues.get(j.Queue), map[NodeID]int{}
		j.draws = s.drawsOf(j)
	}
}

// Occupy takes slots for a task that is running already, even past the node's limit.
func (s *Scheduler) Occupy(p Placement) {
	s.bind(p.Job)
	s.occupy(s.node(p.Node), p.Job, p.Start)
}

func (s *Scheduler) occupy(n *node, j *Job, start time.Time) {
	r := run{j, start, j.needOn(n)}
	n.runs, j.started = append(n.runs, r), true
	s.count(n, r, +1, r.start)
}

// Release returns a task's slots, and ends its user's use of them at now.
func (s *Scheduler) Release(p Placement, now time.Time) {
	n := s.node(p.Node)
	if r, found := n.takeRun(p); found {
		s.count(n, r, -1, now)
		if n.reserved.slots > 0 {
			s.reservation.ended++
		}
	}
}

func (s *Scheduler) count(n *node, r run, tasks int, now time.Time) {
	j := r.job
	taken := r.need.times(tasks)
	j.running, n.used = j.running+tasks, n.used.plus(taken)
	if j.Sliced {
		n.used.slots += s.countSliced(n, j, taken.slots) - taken.slots
	}
	s.retime = s.retime || j.Sliced || n.load.most() > 0
	if j.held[n.id] += taken.slots; j.held[n.id] == 0 {
		delete(j.held, n.id)
	}
	if j.resting {
		j.rest(n, taken.slots)
	}
	for _, d := range j.draws {
		d.pool.used += tasks * d.count
		d.pool.expect(r, tasks*d.count)
	}
	j.user.change(taken.slots, now)
	s.refresh(n)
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
		n := s.node(id)
		j.rest(n, slots)
		s.refresh(n)
	}
}

// rest lends slots under the queue's limits too, which could otherwise stall a pipeline just as a full node would.
func (j *Job) rest(n *node, slots int) {
	n.resting += slots
	for _, d := range j.draws {
		if d.isSlots() {
			d.pool.resting += slots
		}
	}
}
