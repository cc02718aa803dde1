package sched

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Why says in one sentence why the job's next task has not started, or "" if nothing waits.
// It names other jobs only by number.
func (s *Scheduler) Why(j *Job, now time.Time) string {
	if !j.waits() {
		return ""
	}
	s.prepare()
	s.bind(j)
	if err := s.Fits(j); err != nil {
		return err.Error()
	}
	if why := whyQueue(j, now); why != "" {
		return why
	}
	switch short := s.shortOf(j, now); {
	case j.atMaxRunning():
		return fmt.Sprintf("it may run only %d at once, and has %d running", j.MaxRunning, j.running)
	case !s.possible(j):
		return "no node that it may run on is up and large enough"
	case short < len(j.draws):
		return whyPool(j, j.draws[short])
	default:
		return s.whyNodes(j, now)
	}
}

func (q Queue) formatTime(t time.Time) string { return t.In(q.zone()).Format("Mon 2 Jan 15:04 MST") }

func whyQueue(j *Job, now time.Time) string {
	q := j.queue
	switch open, _ := q.inWindow(now, j.Limit); {
	case j.Nested:
		return ""
	case q.GetPaused():
		return fmt.Sprintf("queue %s is paused", q.Name)
	case open:
		return ""
	}
	next := q.formatTime(q.nextWindow(now, j.Limit))
	if w := q.windowAt(now); !now.Before(w.from) {
		return fmt.Sprintf("its time limit of %v runs past %s, when the window of queue %s closes; the next that is long enough opens %s",
			j.Limit, q.formatTime(w.to), q.Name, next)
	}
	return fmt.Sprintf("queue %s is outside its windows; the next that suits opens %s", q.Name, next)
}

func whyPool(j *Job, d draw) string {
	what := "resource " + d.resource
	switch d.kind {
	case userSlots:
		what = "the slots that queue " + j.Queue + " allows each user"
	case queueSlots:
		what = "the slots that queue " + j.Queue + " allows"
	}
	count := d.count * j.ranks()
	if d.freeFor(j) >= count {
		return fmt.Sprintf("what is free of %s is reserved for wide job %d", what, d.pool.holder.ID)
	}
	return fmt.Sprintf("it needs %d of %s, with %d of %d in use", count, what, d.pool.used, d.pool.limit)
}

// hasRoom reports whether the job's next task, or its gang, could be given nodes now.
func (s *Scheduler) hasRoom(j *Job, v view) bool {
	if j.gang != nil {
		return s.dealNow(j, v) != nil
	}
	return slices.ContainsFunc(s.indexOf(j.Site).emptiestFew(j, v, len(s.nodes)), j.accepts)
}

func (s *Scheduler) lacksOnlyMemory(j *Job, v view) bool {
	return j.Memory > 0 && s.deal(j, s.index.nodes, func(n *node) int {
		if !j.accepts(n) {
			return 0
		}
		return n.roomFor(j, v).holds(room{slots: j.need().slots})
	}) != nil
}

func (s *Scheduler) whyNodes(j *Job, now time.Time) string {
	v := s.viewOf(j, now)
	if s.hasRoom(j, v) {
		if j.gang == nil && !slices.ContainsFunc(s.nearWithRoom(j, v), j.isNear) && j.anywhere.peek() == nil {
			return fmt.Sprintf("it is waiting up to %v for a slot beside its data", s.LocalityWait)
		}
		return "there is room for it, and it is about to start"
	}
	if v == spareView && s.hasRoom(j, freeView) {
		return fmt.Sprintf("the free slots are reserved for wide job %d %s", s.reservation.job.ID, s.reservedUntil(j))
	}
	lack := "no slot that suits it is free"
	short := slices.IndexFunc(j.Subjobs, func(sub Subjob) bool { return !s.hasRoom(j.alone(sub), max(v, freeView)) })
	switch slots := j.slots(); {
	case short >= 0:
		lack = fmt.Sprintf("too little is free for subjob %d%s", short, j.alone(j.Subjobs[short]).where())
	case s.lacksOnlyMemory(j, max(v, freeView)):
		lack = fmt.Sprintf("it needs %s of memory for each task, and too little is free", formatMemory(j.Memory))
	case slots > 1:
		lack = fmt.Sprintf("it needs %d slots at once, and too few that suit it are free", slots)
	case s.indexOf(j.Site).slots[freeView] == 0:
		lack = "no slot is free"
	}
	if lack += j.where(); j.Sliced && len(s.sliced) > 0 {
		lack += ", and " + (&planner{Scheduler: s, now: now}).whyNoSlice(j)
	}
	if s.hasReservation(j) {
		return lack + "; room is being set aside for it " + s.reservedUntil(j)
	}
	return lack + "; " + s.whoIsAhead(j, now)
}

func (s *Scheduler) reservedUntil(asker *Job) string {
	if r := s.reservation; r.sure && !r.at.IsZero() {
		return "until about " + asker.queue.formatTime(r.at)
	} else if r.sure {
		return "until its nodes are ready"
	}
	return "until tasks with no time limit end"
}

func (s *Scheduler) whoIsAhead(j *Job, now time.Time) string {
	p := planner{Scheduler: s, now: now}
	s.updateShares(now)
	before := func(a, b *Job) bool {
		first, second := standingOf(a), standingOf(b)
		order := cmp.Or(trueFirst(a.Nested, b.Nested), trueFirst(s.jumps(a), s.jumps(b)))
		return order < 0 || order == 0 && first.before(&second)
	}
	first, ahead := j, 0
	for _, l := range s.busy {
		for _, other := range l.jobs {
			if p.eligible(other) && j.competesWith(other) && before(other, j) {
				if ahead++; before(other, first) {
					first = other
				}
			}
		}
	}
	switch ahead {
	case 0:
		return "it is next in line"
	case 1:
		return fmt.Sprintf("job %d is ahead of it", first.ID)
	default:
		return fmt.Sprintf("job %d and %d more are ahead of it", first.ID, ahead-1)
	}
}
