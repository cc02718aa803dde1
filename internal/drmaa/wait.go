package drmaa

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"
)

// Timeout is in seconds.
type Timeout int64

// Forever is the timeout that never passes.
const Forever Timeout = -1

// The cluster tells only of a whole job's end, so a wait for members looks again after pauses that grow.
const (
	firstPause   = 20 * time.Millisecond
	longestPause = 2 * time.Second
)

// waiter is what one call waits for.
type waiter struct {
	// done runs under the session's lock.
	done func() bool
	// jobs are looked at once, so that even a wait of no time has the present answer.
	jobs []*job
	// polled, if set, returns the jobs to look at again.
	polled func() []*job
}

func (s *Session) await(timeout Timeout, w waiter) error {
	if timeout < Forever {
		return Errorf(InvalidArgument, "the timeout %d is neither a number of seconds nor -1", timeout)
	}
	limit := time.Duration(math.MaxInt64)
	if timeout != Forever && timeout < Timeout(limit/time.Second) {
		limit = time.Duration(timeout) * time.Second
	}
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	if done, _ := s.check(w); done {
		return nil
	}
	if err := s.lookAt(s.ctx, w.jobs); err != nil && s.ctx.Err() == nil {
		return err
	}
	var again <-chan time.Time
	for pause := firstPause; ; {
		done, changed := s.check(w)
		switch {
		case done:
			return nil
		case s.ctx.Err() != nil:
			return Errorf(NoActiveSession, "the session was closed during the wait")
		case ctx.Err() != nil:
			return TimedOut
		case again == nil && w.polled != nil:
			again = time.After(pause)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-again:
			began := time.Now()
			// The job's watcher rides out an outage, and reports any other failure.
			_ = s.lookAt(ctx, w.polled())
			// A look at a large array is dear, so most of the time goes to the pause.
			again, pause = nil, max(min(pause*3/2, longestPause), min(5*time.Since(began), watchTurn))
		}
	}
}

func (s *Session) check(w waiter) (done bool, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return w.done(), s.changed
}

func (s *Session) lookAt(ctx context.Context, jobs []*job) error {
	for _, j := range jobs {
		if err := s.look(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

// openJobs returns those of the session's own that have members yet to end.
func (s *Session) openJobs() []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.own), func(j *job) bool { return j.firstOpen == len(j.members) })
}

func arrays(jobs ...*job) func() []*job {
	found := slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return len(j.members) == 1 })
	return func() []*job { return found }
}

// reap needs the lock. It reports whether this call was the one to reap the member.
func (s *Session) reap(m *member) bool {
	if m.reaped {
		return false
	}
	if m.reaped = true; m.job.own {
		s.unreaped--
	}
	s.announce()
	return true
}

// Wait returns how a job ended, or with AnyJob the first of the session's to end. Only one call gets each.
func (s *Session) Wait(id string, timeout Timeout) (Ending, error) {
	if id == AnyJob {
		return s.waitForAny(timeout)
	}
	members, err := s.find(id)
	if err != nil {
		return Ending{}, err
	}
	if len(members) > 1 {
		return Ending{}, Errorf(InvalidJob, "%s is a bulk job; wait for a member, such as %s", id, members[0].id())
	}
	m, mine := &members[0], false
	err = s.await(timeout, waiter{jobs: []*job{m.job}, polled: arrays(m.job), done: func() bool {
		mine = m.end != nil && s.reap(m)
		return m.end != nil
	}})
	switch {
	case err != nil:
		return Ending{}, err
	case !mine:
		return Ending{}, Errorf(InvalidJob, "job %s has been reaped already", id)
	}
	return m.ending()
}

func (s *Session) waitForAny(timeout Timeout) (Ending, error) {
	var first *member
	// Another thread may submit an array meanwhile.
	polled := func() []*job { return arrays(s.openJobs()...)() }
	err := s.await(timeout, waiter{jobs: polled(), polled: polled, done: func() bool {
		for ; first == nil && len(s.ended) > 0; s.ended = s.ended[1:] {
			if s.reap(s.ended[0]) {
				first = s.ended[0]
			}
		}
		return first != nil || s.unreaped == 0
	}})
	switch {
	case err != nil:
		return Ending{}, err
	case first == nil:
		return Ending{}, Errorf(InvalidJob, "the session has no job left to wait for")
	}
	return first.ending()
}

// Synchronize returns once all the jobs have ended. AllJobs is those submitted so far. With dispose it reaps them.
func (s *Session) Synchronize(ids []string, timeout Timeout, dispose bool) error {
	var wanted []*member
	jobs := map[*job]bool{}
	for _, id := range ids {
		groups, err := s.expand(id)
		if err != nil {
			return err
		}
		for _, members := range groups {
			jobs[members[0].job] = true
			for i := range members {
				wanted = append(wanted, &members[i])
			}
		}
	}
	open := wanted
	w := waiter{done: func() bool {
		for len(open) > 0 && open[0].end != nil {
			open = open[1:]
		}
		if len(open) == 0 && dispose {
			for _, m := range wanted {
				s.reap(m)
			}
		}
		return len(open) == 0
	}}
	if w.jobs = slices.Collect(maps.Keys(jobs)); !slices.Equal(ids, []string{AllJobs}) {
		w.polled = arrays(w.jobs...)
	}
	return s.await(timeout, w)
}

func (s *Session) expand(id string) (groups [][]member, _ error) {
	if id != AllJobs {
		members, err := s.find(id)
		return [][]member{members}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.own {
		groups = append(groups, j.members)
	}
	return groups, nil
}
