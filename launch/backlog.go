package launch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/meta/state"
)

// frontOfLine is how many jobs of one line the scheduler sees. The rest are only records, so that neither
// its work nor the leader's memory grows with their plans.
const frontOfLine = 64

// line is detached jobs that are so alike that none could start before an older one.
type line struct {
	kind   string
	parked []*job
	// members counts all of its jobs, and front those that the scheduler has tasks of.
	members, front int
}

func kindOf(record *wire.Job) string {
	terms, needs := record.Terms, record.Needs
	kind := fmt.Sprintln(record.User, terms.GetQueue(), terms.GetPriority(), terms.GetDeadlineNanos() != 0,
		needs.GetCpus(), needs.GetMemory(), needs.GetTimeLimitNanos(), needs.GetHost(), needs.GetSite(), needs.GetGang())
	for _, r := range terms.GetResources() {
		kind += fmt.Sprintln(r.Name, r.Count)
	}
	for _, sub := range needs.GetSubjobs() {
		kind += fmt.Sprintln(sub.Site, sub.Ranks, sub.RanksPerNode, sub.Memory)
	}
	if needs.GetTogether() {
		kind += fmt.Sprint(record.Tasks)
	} else if terms.GetMaxRunning() > 0 && record.Tasks > 1 || needs.GetFlow() {
		kind += fmt.Sprint("#", record.Id)
	}
	return kind
}

// joinLine gives the jobs that tasks wait for lines of their own, or they could wait behind jobs that need those tasks' slots.
func (c *Coordinator) joinLine(j *job) {
	kind := kindOf(j.record)
	if j.waiters > 0 {
		kind += " awaited"
	}
	if c.lines[kind] == nil {
		c.lines[kind] = &line{kind: kind}
	}
	j.line = c.lines[kind]
	j.line.members++
}

func (c *Coordinator) leaveLine(j *job) {
	l := j.line
	if j.inFront {
		l.front, c.stirred[l] = l.front-1, true
	}
	if l.members--; l.members == 0 {
		delete(c.lines, l.kind)
	} else if len(l.parked) > 2*l.members {
		l.parked = slices.DeleteFunc(l.parked, (*job).isOver)
	}
	// Those that are over are weeded out together, since a whole line may be cancelled.
	if at, parked := l.find(j); parked && !j.over {
		l.parked = slices.Delete(l.parked, at, at+1)
	}
	j.line, j.inLine, j.inFront = nil, false, false
}

func (l *line) find(j *job) (at int, parked bool) {
	return slices.BinarySearchFunc(l.parked, j, func(a, b *job) int { return cmp.Compare(a.record.Id, b.record.Id) })
}

// park has a detached job wait until it is due, and its turn has come.
func (c *Coordinator) park(tx *state.Tx, j *job) {
	if c.joinLine(j); j.record.State != wire.Job_QUEUED {
		c.load(tx, j)
		return
	}
	terms := j.record.Terms
	for _, id := range slices.Concat(terms.GetAfter(), terms.GetAfterAny()) {
		if earlier := tx.Job(id); earlier == nil || earlier.Over() {
			c.follow(j, earlier)
		} else if !j.awaited[id] {
			if list := c.followers[id]; len(list) == cap(list) {
				c.followers[id] = slices.DeleteFunc(list, (*job).isOver)
			}
			j.awaited[id], c.followers[id] = true, append(c.followers[id], j)
		}
	}
	if begin := time.Unix(0, terms.GetBeginNanos()); begin.After(wallclock.Now()) {
		j.early = true
		c.alarm(j, begin, func() {
			j.early = false
			c.review(j)
		})
	}
	c.review(j)
}

// follow ends a job that needed an earlier one to succeed. One that has been forgotten would have ended it long ago.
func (c *Coordinator) follow(j *job, earlier *wire.Job) {
	if earlier == nil || earlier.State == wire.Job_DONE || !slices.Contains(j.record.Terms.After, earlier.Id) {
		return
	}
	how := map[wire.Job_State]string{wire.Job_FAILED: "failed", wire.Job_CANCELLED: "was cancelled"}[earlier.State]
	c.end(j, &wire.EndJob{
		State: wire.Job_CANCELLED, ExitCode: wire.ExitCancelled,
		Fault: wire.Faultf(wire.Fault_INVALID, "it did not run, because job %d, which it was to follow, %s", earlier.Id, how),
	})
}

func (c *Coordinator) wakeFollowers(earlier *wire.Job) {
	for _, j := range c.followers[earlier.Id] {
		delete(j.awaited, earlier.Id)
		c.follow(j, earlier)
		c.review(j)
	}
	delete(c.followers, earlier.Id)
}

func (j *job) isDue() bool { return !j.over && !j.held && !j.early && len(j.awaited) == 0 }

// review puts a job where it now belongs: in its line, before the scheduler, or neither.
func (c *Coordinator) review(j *job) {
	switch wanted := j.isDue() && j.starved == nil; {
	case j.layout != nil && wanted && (j.record.Detached || j.watch != nil):
		for _, queue := range j.queues() {
			c.sched.Add(queue)
			c.sched.SetAwaited(queue, j.waiters > 0)
		}
	case j.layout != nil:
		for _, queue := range j.queues() {
			c.sched.Remove(queue)
			c.sched.SetAwaited(queue, false)
		}
	case wanted && !j.binding && !j.inLine:
		at, _ := j.line.find(j)
		j.inLine, j.line.parked, c.stirred[j.line] = true, slices.Insert(j.line.parked, at, j), true
	}
	c.recount(j)
}

func (c *Coordinator) recount(j *job) {
	waits := j.binding || j.layout != nil && (j.unexpanded() || j.waiting() > 0 || j.queue.HasGang())
	switch inFront := waits && j.isDue() && j.starved == nil; {
	case j.line == nil || inFront == j.inFront:
	case inFront:
		j.inFront, j.line.front = true, j.line.front+1
	default:
		j.inFront, j.line.front, c.stirred[j.line] = false, j.line.front-1, true
	}
}

func (c *Coordinator) moveUp(tx *state.Tx, l *line) {
	for l.front < frontOfLine && len(l.parked) > 0 {
		j := l.parked[0]
		l.parked[0], l.parked = nil, l.parked[1:]
		if j.inLine = false; j.isDue() {
			c.load(tx, j)
		}
	}
}

// load reads a job's plan. If its sources have yet to be pinned, that is done aside, since it commits.
func (c *Coordinator) load(tx *state.Tx, j *job) {
	plan := tx.Plan(j.record.Id)
	if plan.Spec.Flow != nil {
		c.loadAside(tx, j, plan)
		return
	} else if !plan.Unbound || j.over {
		l, err := layout.New(plan, func(index uint32) *wire.Entry { return tx.Pin(j.record.Lease, index) })
		c.activate(tx, j, plan, l, err)
		return
	}
	c.aside(j, func(record *wire.Job) func(*state.Tx) {
		l, bound, err := c.bindLate(record, plan)
		return func(tx *state.Tx) {
			j.record = cmp.Or(bound, j.record)
			c.activate(tx, j, plan, l, err)
			c.checkLateGang(j)
		}
	})
}

// aside does a job's slow work on a goroutine of its own, and what that returns on the coordinator's, unless the job is over by then.
func (c *Coordinator) aside(j *job, work func(*wire.Job) (then func(*state.Tx))) {
	j.binding = true
	c.recount(j)
	go func(record *wire.Job) {
		then := work(record)
		c.inbox.Put(func() {
			j.binding = false
			c.view(j, then)
		})
	}(j.record)
}

func (c *Coordinator) activate(tx *state.Tx, j *job, plan *wire.JobPlan, l *layout.Layout, err error) {
	if err != nil {
		c.abort(j, err)
		return
	}
	j.lay(plan, l)
	c.loaded[j], c.touched[j] = true, true
	if err := c.gang(j); err != nil {
		c.abort(j, err)
	}
	c.recoverTasks(tx, j)
	j.starved = c.starvation(tx, j)
	c.review(j)
}

// alarm runs do at a time, unless the job is over by then.
func (c *Coordinator) alarm(j *job, at time.Time, do func()) {
	j.alarms = append(j.alarms, time.AfterFunc(at.Sub(wallclock.Now()), func() { c.inbox.Put(do) }))
}

// watchDeadline fails a job at its deadline, or as soon as its first task could no longer end by then.
func (c *Coordinator) watchDeadline(j *job) {
	if j.record.Terms.GetDeadlineNanos() == 0 || j.over {
		return
	}
	deadline := time.Unix(0, j.record.Terms.DeadlineNanos)
	c.alarm(j, deadline, func() { c.abort(j, wire.Faultf(wire.Fault_LIMIT, "it was not over by its deadline")) })
	if limit := j.queue.Limit; limit > 0 {
		c.alarm(j, deadline.Add(-limit), func() {
			if j.record.State == wire.Job_QUEUED && len(j.attempts) == 0 {
				c.abort(j, wire.Faultf(wire.Fault_LIMIT, "it could not start in time to be over by its deadline"))
			}
		})
	}
}
