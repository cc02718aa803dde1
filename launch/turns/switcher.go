// Package turns lets the jobs that share a node's slots take turns. Every node reads the same timetable by the same
// clock, so a job's tasks stop and continue together with no message between them.
package turns

import (
	"sync"
	"time"

	"gridfield/internal/wire"
)

// Task is what takes turns. Neither call may block, and either may be repeated.
type Task interface {
	Pause()
	Resume()
}

// Switcher pauses and resumes a node's tasks.
type Switcher struct {
	clock   *Clock
	alarm   alarm
	serving sync.WaitGroup

	mu    sync.Mutex
	table *wire.Timetable
	// jobs has the job of each task.
	jobs            map[Task]uint64
	started, closed bool
}

// NewSwitcher returns a switcher with no timetable. It has no thread until it is given one.
func NewSwitcher(clock *Clock) (*Switcher, error) {
	alarm, err := newAlarm()
	return &Switcher{clock: clock, alarm: alarm, jobs: map[Task]uint64{}}, err
}

// Obey takes the time and the timetable from the leader's orders.
func (s *Switcher) Obey(orders *wire.Orders) {
	answer, table := orders.GetTime(), orders.GetTimetable()
	if answer != nil {
		s.clock.hear(answer)
	} else if table == nil {
		return
	}
	s.change(func() {
		if table != nil {
			s.table = table
		}
	})
}

// Add has a task keep to its job's turns, from now until it is removed.
func (s *Switcher) Add(job uint64, task Task) { s.change(func() { s.jobs[task] = job }) }

// Remove forgets a task that has ended.
func (s *Switcher) Remove(task Task) { s.change(func() { delete(s.jobs, task) }) }

func (s *Switcher) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	edit()
	s.clock.setInUse(len(s.jobs) > 0)
	if s.apply() && !s.started {
		s.started = true
		s.serving.Go(func() { s.alarm.serve(s.ring) })
	}
}

func (s *Switcher) ring() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.apply()
	}
	return !s.closed
}

// apply puts the present slice into effect, and reports whether it has set the alarm for another.
func (s *Switcher) apply() bool {
	var slice uint32
	var next time.Duration
	quantum := time.Duration(s.table.GetQuantumNanos())
	sliced := quantum > 0 && s.table.Slices > 0 && len(s.jobs) > 0
	if sliced {
		offset := s.clock.offset()
		turn := (uptime() + offset) / quantum
		slice, next = uint32(int64(turn)%int64(s.table.Slices)), (turn+1)*quantum-offset
	}
	s.alarm.set(next)
	waits := func(job uint64) bool {
		slices, listed := s.table.GetJobs()[job]
		return sliced && listed && slices&(1<<slice) == 0
	}
	// The outgoing go first, so that the incoming find their CPUs free.
	for task, job := range s.jobs {
		if waits(job) {
			task.Pause()
		}
	}
	for task, job := range s.jobs {
		if !waits(job) {
			task.Resume()
		}
	}
	return sliced
}

// Close lets every task run.
func (s *Switcher) Close() {
	s.mu.Lock()
	s.table, s.closed = nil, true
	s.apply()
	s.alarm.set(uptime())
	s.mu.Unlock()
	s.serving.Wait()
	s.alarm.close()
	s.clock.reminder.Stop()
}
