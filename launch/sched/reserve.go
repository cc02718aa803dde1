package sched

import (
	"slices"
	"time"
)

const (
	// firstPatience is how long a reservation keeps its first choice of nodes. Each later choice is kept as long
	// as the job has waited, so in the end one outlasts the tasks that are in its way.
	firstPatience = time.Minute
	// nodesPerEnding spreads the cost of a new forecast for many nodes over the tasks that end on them.
	nodesPerEnding = 8
	// overdueAfter is how long a job is passed over before it gets a ticket, and the least time between a user's tickets.
	overdueAfter = time.Hour
)

// reservation is room on nodes that is set aside for a wide job.
type reservation struct {
	job   *Job
	parts []part
	forecast
	since, reconsider time.Time
	// latest is the furthest that any forecast has let backfill run to.
	latest time.Time
	// ended counts the tasks that have left its nodes since the forecast.
	ended int
}

type part struct {
	node  *node
	ranks int
}

// outlook remembers whether a job could start on the nodes of an epoch, were they idle.
type outlook struct {
	known, possible bool
	epoch           int
}

// wide reports whether smaller tasks could take, bit by bit, what the job waits for.
func (j *Job) wide() bool {
	resources := j.draws[counted:]
	return j.gang != nil || j.CPUs > 1 || j.Memory > 0 || len(resources) > 1 || len(resources) == 1 && resources[0].count > 1
}

func (s *Scheduler) hasReservation(j *Job) bool {
	return s.reservation != nil && s.reservation.job == j
}

// overrides reports whether j may take the reserved nodes, whatever that does to their holder.
func (s *Scheduler) overrides(j *Job) bool {
	r := s.reservation
	switch {
	case r == nil || j == r.job || j.Nested:
		return true
	case r.job.unserved():
		return j.unserved() && j.outranks(r.job)
	default:
		return j.outranks(r.job) || s.jumps(j) && !r.overtaken
	}
}

func (s *Scheduler) viewOf(j *Job, now time.Time) view {
	switch {
	case j.Nested:
		return lentView
	case s.overrides(j) || run{job: j, start: now}.endsBy(s.reservation.at):
		return freeView
	default:
		return spareView
	}
}

// shutOut reports whether the reservation leaves nothing for j, nor for any job after it in its lane.
// All are heard when it is new, since one of them may be overdue.
func (p *planner) shutOut(j *Job) bool {
	r := p.reservation
	return r != nil && p.index.slots[spareView] == 0 && !r.at.After(p.now) && r.since.Before(p.now) &&
		!j.Interactive && j.user != r.job.user && !j.outranks(r.job)
}

// possible reports whether the job could start if all running tasks ended.
func (s *Scheduler) possible(j *Job) bool {
	for _, d := range j.draws {
		if d.binds(j) && d.count*j.ranks() > d.pool.limit {
			return false
		}
	}
	if !j.outlook.known || j.outlook.epoch != s.epoch {
		j.outlook = outlook{known: true, possible: s.shortlist(j) != nil, epoch: s.epoch}
	}
	return j.outlook.possible
}

// refuse is for a job that is short of the draw at a place or, past the last, of nodes.
func (p *planner) refuse(j *Job, short int) {
	if j.Nested || (j.wide() || j.ticket != 0) && p.reserve(j, short) {
		return
	}
	p.passOver(j)
}

// passOver gives a job that has been passed over for long a ticket, which outranks share: a user whose other jobs
// keep running may never have the lowest share when what this one needs comes free. Tickets are too rare to gain by.
func (p *planner) passOver(j *Job) {
	if j.passedSince.IsZero() {
		j.passedSince = p.now
	}
	if j.ticket == 0 && !j.passedSince.After(p.overdue) && !j.user.lastTicket.After(p.overdue) && p.possible(j) {
		p.tickets++
		j.ticket, j.user.lastTicket = p.tickets, p.now
	}
}

// reserve sets aside what a job is short of, unless another has a better claim, and reports whether it did.
// The job then keeps the draws before that too, but nothing after, so no node idles for want of a licence.
func (p *planner) reserve(j *Job, short int) bool {
	mayHold := func(d draw) bool { return d.pool.limited && (d.pool.holder == nil || j.outranks(d.pool.holder)) }
	if short < len(j.draws) {
		if p.fallBack(j, short); !mayHold(j.draws[short]) || !p.possible(j) {
			return false
		}
	} else if !p.overrides(j) || !p.possible(j) || !p.reserveNodes(j) {
		return false
	}
	for _, d := range j.draws[:min(short+1, len(j.draws))] {
		if mayHold(d) {
			d.pool.holder, d.pool.held = j, d.count*j.ranks()
		}
	}
	if !j.holding {
		j.holding, p.holders = true, append(p.holders, j)
	}
	return true
}

func (p *planner) reserveNodes(j *Job) bool {
	if p.hasReservation(j) {
		return true
	}
	r := p.choose(j, p.now)
	if r == nil {
		j.outlook.possible = false
		return false
	}
	if p.setReservation(r); j.Subjobs != nil {
		p.parley(r)
	}
	clear(p.unmet)
	return true
}

// fallBack gives up what comes after the draw that a job is short of,
// unless it is short only because that was backfilled while it waited for its nodes.
func (s *Scheduler) fallBack(j *Job, short int) {
	if p := j.draws[short].pool; p.holder == j && s.hasReservation(j) {
		if at, sure := p.reaches(p.held); sure && !at.After(s.reservation.latest) {
			return
		}
	}
	s.unreserve(j, short+1)
}

// unreserve gives up what is set aside for a job, from the draw at a place onwards.
func (s *Scheduler) unreserve(j *Job, from int) {
	if !j.holding {
		return
	}
	for _, d := range j.draws[from:] {
		if d.pool.holder == j {
			d.pool.holder = nil
		}
	}
	if s.hasReservation(j) {
		s.setReservation(nil)
	}
	if from == 0 {
		j.holding, s.holders = false, slices.DeleteFunc(s.holders, func(other *Job) bool { return other == j })
	}
}

func (s *Scheduler) setReservation(r *reservation) {
	if old := s.reservation; old != nil {
		for _, part := range old.parts {
			part.node.reserved = room{}
			s.refresh(part.node)
		}
	}
	if s.reservation = r; r != nil {
		for _, part := range r.parts {
			if n := part.node; !r.job.truce.yielded[n.site] {
				n.reserved = r.job.needOn(n).times(part.ranks)
				s.refresh(n)
			}
		}
	}
}

// review takes back what holders cannot use for now, and keeps the reservation current.
func (p *planner) review() {
	for i := len(p.holders) - 1; i >= 0; i-- {
		j := p.holders[i]
		if !p.eligible(j) || !p.possible(j) || p.hasReservation(j) && !j.accepts(p.reservation.parts[0].node) {
			p.unreserve(j, 0)
		} else if short := p.shortOf(j, p.now); short < len(j.draws) {
			p.fallBack(j, short)
		}
	}
	r := p.reservation
	if r == nil {
		return
	}
	if r.ended*nodesPerEnding >= len(r.parts) {
		r.foresee(p.now)
		p.setReservation(r)
	}
	if !p.now.Before(r.reconsider) {
		p.reconsider(r)
	}
	if r.job.Subjobs != nil {
		p.parley(p.reservation)
	}
}

func (p *planner) reconsider(r *reservation) {
	r.reconsider = p.now.Add(p.now.Sub(r.since))
	r.foresee(p.now)
	if other := p.choose(r.job, r.since); other != nil && other.beats(r.forecast) {
		other.latest, r = later(other.latest, r.latest), other
	}
	p.setReservation(r)
}
