package sched

import "time"

// Plan places all that can be placed now. It returns the time at which to plan again
// even if nothing changes, or the zero time.
//
// Nested jobs go first, then interactive ones with nothing running, then the rest. Among each of those the order is
// queue priority, then the user's share, then the user's own order. The first wide job that does not fit has room
// set aside, which later jobs use only if that cannot delay it. Last, jobs that tasks wait for borrow those tasks' slots.
func (s *Scheduler) Plan(now time.Time) (placements []Placement, again time.Time) {
	if s.index.slots[lentView] == 0 && len(s.sliced) == 0 {
		return nil, time.Time{}
	}
	if !s.index.sorted && len(s.busy)+len(s.woken)+len(s.sliced) == 0 {
		// Nodes that join an idle cluster are put in order once, when a job comes.
		return nil, time.Time{}
	}
	s.prepare()
	s.dropEmptyLanes()
	s.updateShares(now)
	p := planner{Scheduler: s, now: now, overdue: now.Add(-overdueAfter)}
	for p.review(); !p.pass(nestedJobs) || !p.pass(jumpingJobs) || !p.pass(allJobs) || p.share(); p.review() {
		continue
	}
	p.borrow()
	return p.placements, p.again
}

type planner struct {
	*Scheduler
	now, again time.Time
	// overdue is overdueAfter before now.
	overdue    time.Time
	placements []Placement
	// unmet has the shapes for which a search in this pass has failed.
	unmet map[shape]bool
}

// tier is the jobs that one pass looks at.
type tier int

const (
	nestedJobs tier = iota
	jumpingJobs
	allJobs
)

// turn is a job's progress through the pass of the given number.
type turn struct {
	refused, begun int
	// near may have room and a task that suits them. They are dealt round and round.
	near []*node
}

func (p *planner) planAgain(at time.Time) {
	if !at.IsZero() && (p.again.IsZero() || at.Before(p.again)) {
		p.again = at
	}
}

// pass offers the free room to a tier's jobs in order. It reports false if it stopped because a holder started:
// jobs that it had refused may fit now, or be next to have room set aside.
func (p *planner) pass(t tier) bool {
	widest := freeView
	if t == nestedJobs {
		widest = lentView
	}
	if p.index.slots[widest] == 0 {
		return true
	}
	for lanes := p.begin(t); len(lanes) > 0 && p.index.slots[widest] > 0; lanes.sink(0) {
		l := lanes[0]
		// The share is out of date if another of the user's lanes has started a task.
		if j := l.job; l.share == j.user.share() {
			holding := j.holding
			if t == jumpingJobs && !p.jumps(j) || !p.try(j) {
				j.turn.refused = p.passes
			} else if p.jumped = t == jumpingJobs; holding {
				return false
			}
		}
		if !p.advance(l, t) {
			lanes[0] = lanes[len(lanes)-1]
			lanes = lanes[:len(lanes)-1]
		}
	}
	return true
}

func (p *planner) begin(t tier) contest {
	p.passes++
	clear(p.unmet)
	lanes := p.contest[:0]
	for _, l := range p.busy {
		if l.nested != (t == nestedJobs) || len(l.jobs) == 0 || t == jumpingJobs && !l.jobs[0].Interactive {
			continue
		}
		if l.skip = 0; p.advance(l, t) {
			lanes = append(lanes, l)
		}
	}
	lanes.init()
	p.contest = lanes
	return lanes
}

// advance moves a lane on to its next job, and reports whether it has one with any chance.
func (p *planner) advance(l *lane, t tier) bool {
	j := l.next(p.passes)
	if j == nil || t == jumpingJobs && !j.Interactive {
		return false
	}
	if t != nestedJobs && !p.laneOpen(j) {
		return false
	}
	l.standing = standingOf(j)
	return true
}

// laneOpen spares a pass the jobs that would all be refused for the same reason as j, the first of them.
func (p *planner) laneOpen(j *Job) bool {
	if !p.queueOpen(j.queue, 0) || j.draws[userSlots].pool.full() {
		return false
	}
	if j.queue.slots.full() {
		p.passOver(j)
		return j.ticket != 0
	}
	return !p.shutOut(j)
}

func (p *planner) queueOpen(q *queueState, limit time.Duration) bool {
	if q.GetPaused() {
		return false
	}
	open, again := q.inWindow(p.now, limit)
	p.planAgain(again)
	return open
}

// eligible reports whether only want of room could stop the job.
func (p *planner) eligible(j *Job) bool {
	return j.waits() && !j.atMaxRunning() && (j.Nested || p.queueOpen(j.queue, j.Limit))
}

// try starts the job's gang or its next task, and reports whether it did.
func (p *planner) try(j *Job) bool {
	if !p.eligible(j) {
		return false
	}
	if short := p.shortOf(j, p.now); short < len(j.draws) {
		p.refuse(j, short)
		return false
	}
	switch p.start(j, p.viewOf(j, p.now)) {
	case started:
		p.served(j)
		return true
	case noRoom:
		p.refuse(j, len(j.draws))
	}
	return false
}

func (p *planner) served(j *Job) {
	p.unreserve(j, 0)
	j.passedSince, j.ticket = time.Time{}, 0
}
