package sched

import (
	"time"

	"gridfield/internal/wire"
)

// Queue is a queue's limits, with the time zone of its windows.
type Queue struct {
	*wire.Queue
	Location *time.Location
}

// SetPolicy replaces the queues and the counted resources.
func (s *Scheduler) SetPolicy(queues []Queue, resources []*wire.Resource) {
	s.queues, s.resources = queues, resources
}

// QueueUsed returns the slots that a queue's jobs hold.
func (s *Scheduler) QueueUsed(name string) (slots int) {
	for _, j := range s.jobs {
		if j.Queue == name {
			slots += j.running * j.CPUs
		}
	}
	return slots
}

// ResourceUsed returns how many of a resource tasks hold.
func (s *Scheduler) ResourceUsed(name string) (count int) {
	for _, j := range s.jobs {
		for _, r := range j.Resources {
			if r.Name == name {
				count += j.running * int(r.Count)
			}
		}
	}
	return count
}

// Charge adds to a user's past use, as of a time.
func (s *Scheduler) Charge(user string, slotTime time.Duration, _ time.Time) {
	if s.past == nil {
		s.past = map[string]time.Duration{}
	}
	s.past[user] += slotTime
}

// CouldFit says why the job's tasks could never start.
func (s *Scheduler) CouldFit(j *Job) error { return s.Fits(j) }

// Why says why the job's next task has not started, or "" if nothing waits.
func (s *Scheduler) Why(j *Job, _ time.Time) string {
	if j.Waiting() == 0 && !j.HasGang() {
		return ""
	}
	return "no slot is free"
}
