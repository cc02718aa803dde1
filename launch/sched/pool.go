package sched

import (
	"maps"
	"slices"
	"time"
)

// pool is something counted across the cluster: a resource, or the slots of a queue or of one user in it.
type pool struct {
	limited                    bool
	limit, used, resting, lent int
	// endings says, soonest first, when tasks with a Limit give back what they have.
	endings []ending
	// holder is the wide job for which held is set aside.
	holder *Job
	held   int
}

type ending struct {
	at    time.Time
	count int
}

// draw is what each task of a job takes from a pool.
type draw struct {
	pool     *pool
	count    int
	kind     drawKind
	resource string
}

type drawKind int

const (
	userSlots drawKind = iota
	queueSlots
	counted
)

func (d draw) isSlots() bool { return d.kind != counted }

// binds exempts nested jobs from a queue's limits: their parents may hold all that it allows.
func (d draw) binds(j *Job) bool { return d.pool.limited && (!j.Nested || !d.isSlots()) }

// drawsOf lists the pools in an order that all jobs share. A job sets aside part of one only while
// those before it suffice, so no two jobs wait for what the other holds.
func (s *Scheduler) drawsOf(j *Job) []draw {
	draws := []draw{
		{pool: j.queue.userSlots(j.User), count: j.need().slots, kind: userSlots},
		{pool: &j.queue.slots, count: j.need().slots, kind: queueSlots},
	}
	counts := j.resourceCounts()
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		draws = append(draws, draw{s.resource(name), counts[name], counted, name})
	}
	return draws
}

func (j *Job) resourceCounts() map[string]int {
	counts := map[string]int{}
	for _, r := range j.Resources {
		if r.Count > 0 {
			counts[r.Name] += int(r.Count)
		}
	}
	return counts
}

func (p *pool) limitSlots(limit uint32) { p.limited, p.limit = limit > 0, int(limit) }

func (p *pool) free() int { return p.limit - p.used + p.resting }

func (p *pool) full() bool { return p.limited && p.free() <= 0 }

func (d draw) freeFor(j *Job) int {
	if j.resting && d.isSlots() {
		return d.pool.free() - j.running*d.count
	}
	return d.pool.free()
}

// expect notes that a task will give back count or, if that is negative, that it has.
func (p *pool) expect(r run, count int) {
	if !p.limited || r.job.Limit == 0 {
		return
	}
	i, found := slices.BinarySearchFunc(p.endings, r.end(), func(e ending, t time.Time) int { return e.at.Compare(t) })
	if !found {
		p.endings = slices.Insert(p.endings, i, ending{at: r.end()})
	}
	if p.endings[i].count += count; p.endings[i].count == 0 {
		p.endings = slices.Delete(p.endings, i, i+1)
	}
}

// reaches returns when count are sure to be free, which is the zero time if they are now.
func (p *pool) reaches(count int) (at time.Time, sure bool) {
	free := p.free()
	for _, e := range p.endings {
		if free >= count {
			break
		}
		free, at = free+e.count, e.at
	}
	return at, free >= count
}

// delaysHolder reports whether a task that takes count from the pool could put off its holder's start.
func (s *Scheduler) delaysHolder(p *pool, r run, count int) bool {
	var due time.Time
	if at, sure := p.reaches(p.held); sure {
		due = at
	}
	if s.hasReservation(p.holder) {
		due = later(due, s.reservation.at)
	}
	both, sure := p.reaches(p.held + count)
	return !r.endsBy(due) && (!sure || both.After(due))
}

// shortOf returns the place of the first of a job's draws that cannot be met now, or their number if all can.
func (s *Scheduler) shortOf(j *Job, now time.Time) int {
	for i, d := range j.draws {
		if !d.binds(j) {
			continue
		}
		count, holder := d.count*j.ranks(), d.pool.holder
		if d.freeFor(j) < count || holder != nil && !j.outranks(holder) && s.delaysHolder(d.pool, run{job: j, start: now}, count) {
			return i
		}
	}
	return len(j.draws)
}
