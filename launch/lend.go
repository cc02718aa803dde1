package launch

import (
	"gridfield/internal/wire"
	"gridfield/launch/sched"
)

// adopt ties a job to those that it shares slots with.
func (c *Coordinator) adopt(j *job) {
	if j.plan == nil || j.over {
		return
	}
	if c.lendResting(j); j.plan.Parent == nil {
		return
	}
	if j.parent = c.running(j.plan.Parent.Key()); j.parent == nil {
		c.abort(j, nil)
		return
	}
	j.parent.children = append(j.parent.children, j)
	c.lend(j.parent)
}

// waitingParents returns the tasks that cannot end before a nested job has its memory and resources:
// those above it, and those above other jobs that wait for the same.
func (c *Coordinator) waitingParents(j *job) (parents []sched.Placement) {
	if j.parent == nil || !j.queue.Contends(j.queue) {
		return nil
	}
	seen := map[*attempt]bool{}
	for other := range c.loaded {
		if other.over || len(other.attempts) > 0 || !j.queue.Contends(other.queue) {
			continue
		}
		for a := other.parent; a != nil && !seen[a]; a = a.job.parent {
			seen[a], parents = true, append(parents, a.placement)
		}
	}
	return parents
}

// lend offers an attempt's slots for as long as it holds them and waits for some job.
func (c *Coordinator) lend(a *attempt) {
	switch waits := a.job.attempts[a] && len(a.children)+a.waits > 0; {
	case waits == a.lending:
	case waits:
		a.lending = true
		c.sched.Lend(a.placement, +1)
	default:
		a.lending = false
		c.sched.Lend(a.placement, -1)
	}
}

// countWait lends a task's slots to a job until the wait is over.
func (c *Coordinator) countWait(waiter wire.AttemptKey, id uint64) (over func()) {
	a, j := c.running(waiter), c.jobs[id]
	count := func(waits int) {
		if a != nil && j != nil {
			a.waits += waits
			c.lend(a)
			c.countWaiters(j, waits)
		}
	}
	count(+1)
	return func() { count(-1) }
}

// countWaiters adds or takes away one. Whoever waits for a job waits for those that it follows, too.
func (c *Coordinator) countWaiters(j *job, change int) {
	before := j.waiters
	if j.waiters += change; before > 0 && j.waiters > 0 {
		return
	}
	if change > 0 {
		j.forerunners = nil
		for id := range j.awaited {
			if earlier := c.jobs[id]; earlier != nil {
				j.forerunners = append(j.forerunners, earlier)
			}
		}
	}
	for _, earlier := range j.forerunners {
		c.countWaiters(earlier, change)
	}
	if j.gone {
		return
	} else if j.line != nil {
		c.leaveLine(j)
		c.joinLine(j)
	}
	c.review(j)
}
