package sched

import (
	"cmp"
	"container/heap"
	"time"

	"gridfield/internal/wire"
)

// Job is a set of tasks with the same needs.
type Job struct {
	ID   uint64
	CPUs int
	// Nested jobs were started by a task, and may use lent slots.
	Nested bool

	// Site, if set, is the only one whose nodes it may use.
	Site string
	// Subjobs divide its gang, in rank order. Memory is then the least of theirs.
	Subjobs []Subjob
	// A Sliced job may share slots with others that are. Its own are booked in Slice, which is set as its gang starts.
	Sliced bool
	Slice  int

	User, Queue string
	// Priority orders one user's jobs, and then an earlier Deadline does.
	Priority int
	Deadline time.Time
	// Interactive is set if someone waits for it.
	Interactive bool
	// Memory and Resources are, like CPUs, for each task. Limit is the longest that one runs, or 0 if that is not known.
	Memory     int64
	Resources  []*wire.Resource
	Limit      time.Duration
	MaxRunning int

	// scheduler is set between Add and Remove. An awake job is in its lane, or on its way there.
	scheduler *Scheduler
	awake     bool
	lane      *lane
	user      *user
	queue     *queueState
	draws     []draw

	running int
	started bool
	// lent counts the slots of its tasks that wait for jobs. It is awaited if some task waits for it.
	lent    int
	awaited bool
	// held is its slots on each node. While it is resting, other jobs may use them too.
	held      map[NodeID]int
	resting   bool
	idleSince time.Time
	turn      turn
	// holding is set while it is one of the scheduler's holders.
	holding bool
	outlook outlook
	// passedSince is when it first failed to start or to have room set aside. Its ticket, if not 0, is from being overdue.
	passedSince time.Time
	ticket      int
	truce       truce

	gang *Gang
	// dealt has the node of each rank, once the gang has started.
	dealt []NodeID
	// A waiting task is in several queues at once, and leaves them lazily.
	pending  table[int, waiter]
	near     table[NodeID, nearby]
	anywhere queue
	movable  queue
}

type waiter struct {
	index, order int
	taken        bool
	near         []NodeID
	patience     time.Duration
}

// nearby has the tasks for which a node is the very best, and the others that it is near.
type nearby struct{ first, second queue }

func (j *Job) need() room { return room{max(1, j.CPUs), j.Memory} }

// ranks returns how many tasks it must start at once.
func (j *Job) ranks() int {
	if j.gang != nil {
		return j.gang.Size
	}
	return 1
}

// slots is how many its gang needs, or else its next task.
func (j *Job) slots() int { return j.ranks() * j.need().slots }

func (j *Job) waits() bool { return j.gang != nil || len(j.pending) > 0 }

func (j *Job) atMaxRunning() bool { return j.MaxRunning > 0 && j.running+j.ranks() > j.MaxRunning }

// wake tells the scheduler that the job has something new to place.
func (j *Job) wake() {
	if !j.outlook.possible {
		j.outlook = outlook{}
	}
	if s := j.scheduler; s != nil && !j.awake {
		j.awake, s.woken = true, append(s.woken, j)
	}
}

// Enqueue makes a task wait for a slot.
func (j *Job) Enqueue(task Task) {
	j.Withdraw(task.Index)
	j.wake()
	w := j.pending.get(task.Index)
	w.index, w.order, w.near, w.patience = task.Index, cmp.Or(task.Order, task.Index), task.Near, task.Patience
	if len(task.Near) == 0 {
		heap.Push(&j.anywhere, w)
		return
	}
	if !task.Only {
		heap.Push(&j.movable, w)
	}
	heap.Push(&j.near.get(task.Near[0]).first, w)
	for _, id := range task.Near[1:] {
		heap.Push(&j.near.get(id).second, w)
	}
}

// Withdraw takes a task out of the queue, and reports whether it was waiting.
func (j *Job) Withdraw(index int) bool {
	w := j.pending[index]
	if w != nil {
		j.take(w)
	}
	return w != nil
}

// Waiting returns how many tasks wait for a slot, apart from a gang.
func (j *Job) Waiting() int { return len(j.pending) }

func (j *Job) take(w *waiter) int {
	w.taken = true
	delete(j.pending, w.index)
	// Otherwise a job whose tasks all run near their data would keep every one of them here.
	j.movable.peek()
	return w.index
}

// isNear reports whether a waiting task names the node.
func (j *Job) isNear(n *node) bool {
	near := j.near[n.id]
	return near != nil && (near.first.peek() != nil || near.second.peek() != nil)
}

// prefers reports whether the job has a task for which no node is better.
func (j *Job) prefers(n *node) bool { return j.gang != nil || j.anywhere.peek() != nil || j.isNear(n) }

// accepts reports whether the job has a task that may run on the node.
func (j *Job) accepts(n *node) bool { return j.movable.peek() != nil || j.prefers(n) }

// nextFor returns the lowest task that suits a node, or nil. First copies are spread evenly, so a node
// leaves a task of which it has a later copy to the first copy's node, unless it is a lap overdue.
func (j *Job) nextFor(id NodeID, lap int) *waiter {
	best, near := j.anywhere.peek(), j.near[id]
	if near == nil {
		return best
	}
	if w := near.first.peek(); w != nil && (best == nil || w.order < best.order) {
		best = w
	}
	if w := near.second.peek(); w != nil && (best == nil || w.order+lap < best.order) {
		best = w
	}
	return best
}

// queue is a heap with the lowest order on top.
type queue []*waiter

func (q *queue) peek() *waiter {
	for len(*q) > 0 {
		if top := (*q)[0]; !top.taken {
			return top
		}
		heap.Pop(q)
	}
	return nil
}

func (q *queue) Len() int           { return len(*q) }
func (q *queue) Less(a, b int) bool { return (*q)[a].order < (*q)[b].order }
func (q *queue) Swap(a, b int)      { (*q)[a], (*q)[b] = (*q)[b], (*q)[a] }
func (q *queue) Push(w any)         { *q = append(*q, w.(*waiter)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
