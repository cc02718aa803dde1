package launch

import (
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/launch/sched"
	"gridfield/meta/state"
)

const (
	// window is how many tasks a job has in memory. Only one that has data to be near needs so many to choose from.
	window      = 1 << 14
	smallWindow = 256
	// expansionsPerTurn keeps a long run of tasks that are finished or cancelled from holding up other jobs.
	expansionsPerTurn = 2 * window
)

// advance expands the window, and ends the job when nothing is left to do.
func (c *Coordinator) advance(tx *state.Tx, j *job) {
	if j.layout == nil || j.over {
		return
	}
	if j.flow != nil {
		c.advanceFlow(tx, j)
	} else {
		c.fillWindow(tx, j)
	}
	switch c.recount(j); {
	case j.over:
	case j.unexpanded() || j.unfinished+j.toPull > 0:
		c.unblock(tx, j)
	case j.failure != nil:
		c.end(j, &wire.EndJob{State: wire.Job_FAILED, ExitCode: j.failure.Outcome.ExitCode})
	case j.incomplete:
		c.abort(j, nil)
	case j.watch != nil || j.record.Detached:
		// A client that has gone may have been interrupted, and its user counts on the old outputs.
		c.end(j, &wire.EndJob{State: wire.Job_DONE, Outputs: j.outputs()})
	}
}

func (c *Coordinator) fillWindow(tx *state.Tx, j *job) {
	for left := expansionsPerTurn; !j.over && j.hasRoom(); left-- {
		if left == 0 && !j.layout.Together {
			c.after(0, func() { c.touched[j] = true })
			break
		}
		c.expand(tx, j)
	}
	for ; j.due < j.cursor.next && j.tasks[j.due] == nil; j.due++ {
		continue
	}
}

func (j *job) hasRoom() bool {
	waiting := smallWindow
	if j.layout.Inputs != nil && (!j.record.Detached || j.record.State == wire.Job_RUNNING) {
		waiting = window
	}
	return j.cursor.next < j.layout.Tasks() && (j.layout.Together || len(j.tasks)-len(j.attempts) < window && j.queue.Waiting() < waiting)
}

// wantsTurn reports whether a job's window has run so low that it must be seen to before the next plan.
func (j *job) wantsTurn() bool {
	return j.waiting() == 0 && (j.inFront || j.unexpanded())
}

// expand takes up the next task, where the ledger has left it.
func (c *Coordinator) expand(tx *state.Tx, j *job) {
	t := j.cursor.advance(tx)
	if j.resumed {
		if saved := tx.Task(j.record, t.record.Index); saved != nil {
			t.record = saved
		}
	}
	c.takeUp(tx, j, t)
}

func (c *Coordinator) takeUp(tx *state.Tx, j *job, t *task) {
	j.tasks[int(t.record.Index)] = t
	j.unfinished++
	switch {
	case t.record.Outcome != nil:
		if j.count(t); j.record.Detached {
			delete(j.tasks, int(t.record.Index))
			j.dropOutput(t)
		}
	case t.record.Running:
		c.resume(j, t)
	case j.over:
		// It may have ended for want of a host, and then its tasks have nowhere to wait.
	case !j.queue.HasGang():
		c.enqueue(tx, j, t)
	case t.inputs != nil:
		c.prefer(tx, j, t)
	}
}

// unblock starts the task that is due beside one that cannot go on until it has been printed.
func (c *Coordinator) unblock(tx *state.Tx, j *job) {
	for a := range j.stalled {
		if a.node.session != 0 && !j.held && j.queue.Withdraw(j.due) {
			p := sched.Placement{Job: j.queue, Index: j.due, Node: a.node.record.Id, Start: wallclock.Now()}
			c.sched.Occupy(p)
			c.start(tx, j, p)
		}
	}
}
