package sched

import (
	"time"

	"gridfield/internal/wire"
)

// Queue is a queue's limits, with the time zone of its windows. A nil Location is UTC.
type Queue struct {
	*wire.Queue
	Location *time.Location
}

// queueState outlives changes of policy, since tasks do. Its Queue is empty if the policy does not name it.
type queueState struct {
	Queue
	slots  pool
	byUser table[string, pool]
	// window is the one that was open, or next to open, at windowAsOf. The one after it opens at following.
	window                span
	windowAsOf, following time.Time
}

func (q *queueState) userSlots(user string) *pool {
	p := q.byUser.get(user)
	p.limitSlots(q.GetUserSlots())
	return p
}

func (q *queueState) set(given Queue) {
	q.Queue, q.window = given, span{}
	q.slots.limitSlots(q.GetSlots())
	for _, p := range q.byUser {
		p.limitSlots(q.GetUserSlots())
		p.endings = nil
	}
	q.slots.endings = nil
}

// SetPolicy replaces the queues and the counted resources. A job whose queue is not among them is under
// no queue's limits; one that needs a resource which is not among them waits.
func (s *Scheduler) SetPolicy(queues []Queue, resources []*wire.Resource) {
	for _, q := range s.queues {
		q.set(Queue{})
	}
	for _, q := range queues {
		s.queues.get(q.Name).set(q)
	}
	for _, p := range s.resources {
		p.limit, p.endings = 0, nil
	}
	for _, r := range resources {
		s.resource(r.Name).limit = int(r.Count)
	}
	// Only pools with a limit track when their tasks end, and which have one may have changed.
	for _, n := range s.index.nodes {
		for _, r := range n.runs {
			for _, d := range r.job.draws {
				d.pool.expect(r, d.count)
			}
		}
	}
}

func (s *Scheduler) resource(name string) *pool {
	p := s.resources.get(name)
	p.limited = true
	return p
}

// QueueUsed returns the slots that a queue's jobs hold.
func (s *Scheduler) QueueUsed(name string) int {
	if q := s.queues[name]; q != nil {
		return q.slots.used
	}
	return 0
}

// ResourceUsed returns how many of a resource tasks hold.
func (s *Scheduler) ResourceUsed(name string) int {
	if p := s.resources[name]; p != nil {
		return p.used
	}
	return 0
}
