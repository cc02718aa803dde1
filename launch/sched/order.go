package sched

import (
	"cmp"
	"slices"
)

// lane has the waiting jobs of one user in one queue, in order. A limit that stops one of them stops them all.
type lane struct {
	laneKey
	jobs []*Job
	busy bool

	// The rest lasts for one pass. Jobs before skip have had their turn.
	standing
	skip int
}

type laneKey struct {
	user, queue string
	nested      bool
}

// standing is a job's place among those of all users, at one moment.
type standing struct {
	priority int32
	share    float64
	job      *Job
}

func standingOf(j *Job) standing { return standing{j.queue.GetPriority(), j.user.share(), j} }

func (a *standing) before(b *standing) bool {
	switch {
	case a.priority != b.priority:
		return a.priority > b.priority
	case a.share != b.share:
		return a.share < b.share
	case a.job.user != b.job.user:
		return a.job.user.arrival < b.job.user.arrival
	default:
		return a.job.before(b.job)
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return +1
	}
}

func compareUrgency(a, b *Job) int {
	return cmp.Or(trueFirst(a.Interactive, b.Interactive), cmp.Compare(b.Priority, a.Priority),
		trueFirst(!a.Deadline.IsZero(), !b.Deadline.IsZero()), a.Deadline.Compare(b.Deadline))
}

// before orders one user's jobs. Interactive ones share evenly, where batch ones go by age.
func (j *Job) before(other *Job) bool {
	if order := compareUrgency(j, other); order != 0 {
		return order < 0
	}
	if j.Interactive && j.running != other.running {
		return j.running < other.running
	}
	return j.ID < other.ID
}

// outranks reports whether j may take what is set aside for holder. A lower share is not enough:
// shares fall as slots drain, so the slots would be taken back just before there were enough.
func (j *Job) outranks(holder *Job) bool {
	switch mine, theirs := j.queue.GetPriority(), holder.queue.GetPriority(); {
	case j == holder || j.Nested:
		return true
	case mine != theirs:
		return mine > theirs
	case j.ticket != holder.ticket:
		return j.ticket != 0 && (holder.ticket == 0 || j.ticket < holder.ticket)
	default:
		return j.user == holder.user && j.before(holder)
	}
}

// unserved reports whether someone waits for a job that has nothing running.
func (j *Job) unserved() bool { return j.Interactive && j.running == 0 }

// jumps reports whether j goes ahead of its turn. After its first task it does so only if the last task
// to start did not, or it would keep for good a slot that is the only one.
func (s *Scheduler) jumps(j *Job) bool { return j.unserved() && (!j.started || !s.jumped) }

// prepare brings the lanes and the index up to date.
func (s *Scheduler) prepare() {
	s.index.sort()
	for _, j := range s.woken {
		s.bind(j)
		key := laneKey{j.User, j.Queue, j.Nested}
		l := s.lanes.get(key)
		i, _ := slices.BinarySearchFunc(l.jobs, j, func(a, b *Job) int { return cmp.Or(compareUrgency(a, b), cmp.Compare(a.ID, b.ID)) })
		if l.laneKey, l.jobs, j.lane = key, slices.Insert(l.jobs, i, j), l; !l.busy {
			l.busy, s.busy = true, append(s.busy, l)
		}
	}
	clear(s.woken)
	s.woken = s.woken[:0]
}

func (s *Scheduler) dropEmptyLanes() {
	s.busy = slices.DeleteFunc(s.busy, func(l *lane) bool {
		l.busy = len(l.jobs) > 0
		return !l.busy
	})
}

func (l *lane) remove(j *Job) {
	i := slices.Index(l.jobs, j)
	l.jobs, j.lane, j.awake = slices.Delete(l.jobs, i, i+1), nil, false
}

// next returns the first job that has not been refused in this pass, or nil. It drops those with nothing waiting.
func (l *lane) next(pass int) *Job {
	var best *Job
	for i := l.skip; i < len(l.jobs); {
		switch j := l.jobs[i]; {
		case best != nil && (!best.Interactive || best.running == 0 || compareUrgency(best, j) != 0):
			return best
		case !j.waits():
			l.remove(j)
			continue
		case j.turn.refused != pass && (best == nil || j.before(best)):
			best = j
		case best == nil:
			l.skip++
		}
		i++
	}
	return best
}

// contest is a heap of lanes with the one whose job is next on top.
type contest []*lane

func (c contest) init() {
	for i := len(c)/2 - 1; i >= 0; i-- {
		c.sink(i)
	}
}

func (c contest) sink(i int) {
	for child := 2*i + 1; child < len(c); i, child = child, 2*child+1 {
		if child+1 < len(c) && c[child+1].before(&c[child].standing) {
			child++
		}
		if !c[child].before(&c[i].standing) {
			return
		}
		c[i], c[child] = c[child], c[i]
	}
}
