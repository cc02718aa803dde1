package sched

import (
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

	running int
	// held is its slots on each node. While it is resting, other jobs may use them too.
	held      map[NodeID]int
	resting   bool
	idleSince time.Time
	gang      *Gang
	// A waiting task is in several queues at once, and leaves them lazily.
	pending       map[int]*waiter
	first, second map[NodeID]*queue
	anywhere      queue
	movable       queue
}

type waiter struct {
	index int
	taken bool
}

// Enqueue makes a task wait for a slot.
func (j *Job) Enqueue(task Task) {
	if j.pending == nil {
		j.pending, j.first, j.second = map[int]*waiter{}, map[NodeID]*queue{}, map[NodeID]*queue{}
	}
	w := &waiter{index: task.Index}
	j.pending[task.Index] = w
	if len(task.Near) == 0 {
		heap.Push(&j.anywhere, w)
		return
	}
	if !task.Only {
		heap.Push(&j.movable, w)
	}
	for i, id := range task.Near {
		queues := j.second
		if i == 0 {
			queues = j.first
		}
		if queues[id] == nil {
			queues[id] = &queue{}
		}
		heap.Push(queues[id], w)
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
	return w.index
}

// takeNear takes the lowest task that suits a node. First copies are spread evenly, so a node
// leaves a task of which it has a later copy to the first copy's node, unless it is a lap overdue.
func (j *Job) takeNear(id NodeID, lap int) (int, bool) {
	best := j.first[id].peek()
	if w := j.anywhere.peek(); w != nil && (best == nil || w.index < best.index) {
		best = w
	}
	if w := j.second[id].peek(); w != nil && (best == nil || w.index+lap < best.index) {
		best = w
	}
	if best == nil {
		return 0, false
	}
	return j.take(best), true
}

// queue is a heap with the lowest index on top.
type queue []*waiter

func (q *queue) peek() *waiter {
	for q != nil && len(*q) > 0 {
		if top := (*q)[0]; !top.taken {
			return top
		}
		heap.Pop(q)
	}
	return nil
}

func (q *queue) Len() int           { return len(*q) }
func (q *queue) Less(a, b int) bool { return (*q)[a].index < (*q)[b].index }
func (q *queue) Swap(a, b int)      { (*q)[a], (*q)[b] = (*q)[b], (*q)[a] }
func (q *queue) Push(w any)         { *q = append(*q, w.(*waiter)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
