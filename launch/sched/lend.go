package sched

import (
	"cmp"
	"slices"
)

// Lend offers the slots of a task that waits to nested and awaited jobs or, with a sign of -1, takes them back.
func (s *Scheduler) Lend(p Placement, sign int) {
	j, n := p.Job, s.node(p.Node)
	slots := sign * j.need().slots
	n.lent, j.lent, j.user.lent = n.lent+slots, j.lent+slots, j.user.lent+slots
	for _, d := range j.draws[:counted] {
		d.pool.lent += slots
	}
	s.refresh(n)
}

// SetAwaited says whether some task waits for the end of a job that has been added.
func (s *Scheduler) SetAwaited(j *Job, awaited bool) {
	if awaited == j.awaited {
		return
	}
	if j.awaited = awaited; !awaited {
		s.awaited = slices.DeleteFunc(s.awaited, func(other *Job) bool { return other == j })
		return
	}
	s.bind(j)
	i, _ := slices.BinarySearchFunc(s.awaited, j, func(a, b *Job) int { return cmp.Compare(b.ID, a.ID) })
	s.awaited = slices.Insert(s.awaited, i, j)
}

// borrow gives awaited jobs what their turns have not: as many slots as their user's waiting tasks lend.
// The newest go first, since a job that waits in its turn mostly does so for one that it has submitted.
func (p *planner) borrow() {
	if len(p.awaited) == 0 {
		return
	}
	p.passes++
	clear(p.unmet)
	held := map[*user]int{}
	for _, j := range p.awaited {
		held[j.user] += j.running * j.need().slots
	}
	for _, j := range p.awaited {
		// On its own tasks' slots, a job would start ever more tasks that wait.
		for held[j.user] < j.user.lent-j.lent && p.eligible(j) && j.poolsCanLend() {
			before := j.running
			if p.start(j, lentView) != started {
				break
			}
			p.served(j)
			held[j.user] += (j.running - before) * j.need().slots
		}
	}
}

// poolsCanLend reports whether the job is within its queue's limits if waiting tasks do not count, and has its resources.
func (j *Job) poolsCanLend() bool {
	return !slices.ContainsFunc(j.draws, func(d draw) bool { return d.binds(j) && d.freeFor(j)+d.pool.lent < d.count*j.ranks() })
}
