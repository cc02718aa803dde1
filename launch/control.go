package launch

import (
	"context"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// Wait returns when a job that is live here is over, and its tasks are gone or their nodes have had their time.
// If a task is the waiter, it lends the job its slots meanwhile.
func (c *Coordinator) Wait(ctx context.Context, id uint64, waiter *wire.AttemptID) error {
	if waiter != nil {
		var over func()
		c.inbox.Put(func() { over = c.countWait(waiter.Key(), id) })
		defer c.inbox.Put(func() { over() })
	}
	return c.waitIf(ctx, id, func(*job) bool { return true })
}

// Cancel ends a job, and waits for it.
func (c *Coordinator) Cancel(ctx context.Context, id uint64) error {
	return c.waitIf(ctx, id, func(j *job) bool {
		c.abort(j, nil)
		return true
	})
}

// Settle has a job that is over give up its lease now, though its client may not have said goodbye yet.
func (c *Coordinator) Settle(ctx context.Context, id uint64) error {
	if err := c.waitIf(ctx, id, (*job).isOver); err != nil {
		return err
	}
	return c.ask(func() error {
		if j := c.jobs[id]; j != nil && j.over {
			j.released = true
			c.change(j, 0)
			return c.flush()
		}
		return nil
	})
}

func (c *Coordinator) waitIf(ctx context.Context, id uint64, wanted func(*job) bool) error {
	var quiet chan struct{}
	err := c.ask(func() error {
		if j := c.jobs[id]; j != nil && wanted(j) {
			quiet = j.quiet
		}
		return nil
	})
	if err != nil || quiet == nil {
		return err
	}
	select {
	case <-quiet:
		return nil
	case <-c.stopped:
		return errStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

// CancelAll ends a user's jobs.
func (c *Coordinator) CancelAll(user string) {
	c.inbox.Put(func() {
		for _, j := range c.jobs {
			if j.record.User == user {
				c.abort(j, nil)
			}
		}
	})
}

// Release ends a lease that no client holds, and the job that it holds, unless that is detached.
func (c *Coordinator) Release(lease []byte) {
	c.inbox.Put(func() {
		switch j := c.byLease[string(lease)]; {
		case j == nil:
			// If this fails, the next leader finds the lease unheld.
			go func() { _, _ = c.group.Commit("", &wire.Op{Op: &wire.Op_LapseLease{LapseLease: lease}}) }()
		case !j.record.Detached:
			c.abort(j, nil)
			j.released = true
			c.change(j, 0)
		}
	})
}

// Refresh takes up what has been committed of a job from outside: a hold, a release, cancelled tasks, or a retry.
func (c *Coordinator) Refresh(id uint64) error {
	return c.read(func(tx *state.Tx) error {
		c.refresh(tx, id)
		return nil
	})
}

func (c *Coordinator) refresh(tx *state.Tx, id uint64) {
	switch record, j := tx.Job(id), c.jobs[id]; {
	case record == nil || record.Over():
	case j != nil:
		j.held, j.cancelled = record.Held, record.Cancelled
		c.cancelTasks(j)
		c.review(j)
	case record.Detached:
		c.admit(tx, newJob(record))
	}
}

// read is ask, with the state.
func (c *Coordinator) read(do func(*state.Tx) error) error {
	return c.ask(func() error { return c.group.State.View(do) })
}

func (c *Coordinator) cancelTasks(j *job) {
	if all := j.cancelled; len(all) == 1 && all[0].First == 0 && all[0].Last+1 == j.record.Tasks {
		c.abort(j, nil)
		return
	}
	for index, t := range j.tasks {
		switch {
		case !j.isCancelled(t):
		case t.attempt != nil:
			c.stop(t.attempt)
		case j.queueOf(t).Withdraw(index):
			c.giveUp(j, t, cancelledOutcome())
		}
	}
}

func (j *job) isCancelled(t *task) bool { return wire.InRanges(j.cancelled, t.record.Index) }

func cancelledOutcome() *wire.Outcome {
	return &wire.Outcome{ExitCode: wire.ExitCancelled, Stopped: true}
}
