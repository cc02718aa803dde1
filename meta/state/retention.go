package state

import (
	"encoding/binary"
	"slices"

	"gridfield/internal/wire"
)

const (
	// KeptJobs is how many of the newest jobs the ledger remembers. Older ones are left only in the daily totals.
	KeptJobs        = 100_000
	expiriesPerStep = 64

	keptForRetry = 'r'
	keptLogs     = 'l'
)

// retire erases what only a live job needs, its environment above all. A job that failed keeps that,
// and what its tasks have stored, for a retry. It does not keep its inputs, whose space their owners expect back.
func (c *change) retire(lease *wire.Lease) {
	job := need[wire.Job](c.Tx, key(tableJobs, u64(lease.Job)))
	if !job.Over() {
		job.State, job.ExitCode, job.EndedNanos = wire.Job_CANCELLED, wire.ExitCancelled, c.TimeNanos
	}
	job.Lease, job.TasksRunning = nil, 0
	var wanted [][]byte
	if job.State == wire.Job_FAILED && !job.Needs.GetFlow() {
		job.RetryLease, job.RetryPins, wanted = lease.Id, lease.Pins, c.contentsUnder(lease.Id)
	} else {
		wanted = unfinished(job)
		c.delete(key(tablePlans, u64(job.Id)))
	}
	if job.RetryLease != nil || wanted != nil {
		c.putRaw(expiryKey(keptForRetry, job), nil)
	}
	for _, id := range job.Logs {
		if _, written := c.raw(key(tableContents, id)); written {
			c.putRaw(expiryKey(keptLogs, job), nil)
			wanted = append(wanted, id)
		}
	}
	c.keep(job, wanted)
	c.saveJob(job)
	if c.isOld(job) {
		// Its turn to be forgotten came while it was live. It now goes when its logs do.
		c.putRaw(expiryKey(keptLogs, job), nil)
	}
}

func (c *change) isOld(job *wire.Job) bool { return job.Id+KeptJobs <= c.next.LastJob }

// maxKept is above all that a job itself stages: its outputs, its logs and what was shipped.
const maxKept = 128

func (tx *Tx) contentsUnder(lease []byte) (contents [][]byte) {
	for rest := range tx.scan(key(tableContents, lease), nil) {
		if contents = append(contents, slices.Concat(lease, rest)); len(contents) == maxKept {
			break
		}
	}
	return contents
}

// keep has the job hold just those contents.
func (c *change) keep(job *wire.Job, contents [][]byte) {
	for _, id := range contents {
		c.keepContent(id)
	}
	for _, id := range job.Kept {
		c.dropContent(id)
	}
	job.Kept = contents
}

func isLog(job *wire.Job, content []byte) bool {
	return slices.ContainsFunc(job.Logs, func(log []byte) bool { return slices.Equal(log, content) })
}

func (c *change) keepOnly(job *wire.Job, logs bool) {
	c.keep(job, slices.DeleteFunc(slices.Clone(job.Kept), func(id []byte) bool { return logs != isLog(job, id) }))
	c.saveJob(job)
}

func (c *change) abandon(job *wire.Job) {
	if job.GetRetryLease() != nil || job.GetLease() == nil && unfinished(job) != nil {
		c.delete(key(tablePlans, u64(job.Id)))
		job.RetryLease = nil
		c.keepOnly(job, true)
	}
}

// CanRetry returns one of the user's own jobs, or why it cannot be retried.
func (a *Access) CanRetry(id uint64) (*wire.Job, error) {
	switch job, err := a.VisibleJob(id); {
	case err != nil:
		return nil, err
	case job.User != a.user.Name:
		return nil, wire.Faultf(wire.Fault_DENIED, "job %d is another user's", job.Id)
	case job.Needs.GetFlow():
		return nil, wire.Faultf(wire.Fault_INVALID, "job %d is a workflow; gf flow run goes on from where it stopped", job.Id)
	case job.State != wire.Job_FAILED:
		return nil, wire.Faultf(wire.Fault_INVALID, "job %d has not failed, so there is nothing to retry", job.Id)
	case job.RetryLease == nil:
		return nil, wire.Faultf(wire.Fault_LAPSED, "job %d is no longer kept for a retry; run it anew", job.Id)
	default:
		return job, nil
	}
}

// reopen queues a failed job again. It takes the same lease, under which its outputs are staged.
func (c *change) reopen(id uint64) error {
	job, err := c.CanRetry(id)
	if err != nil {
		return err
	}
	lease := &wire.Lease{Id: job.RetryLease, User: job.User, Pins: job.RetryPins}
	job.Round++
	job.Lease, job.RetryLease, job.Detached, job.Held = lease.Id, nil, true, false
	job.State, job.ExitCode, job.Fault, job.Failure, job.EndedNanos = wire.Job_QUEUED, 0, nil, nil, 0
	job.TasksFinished -= job.TasksFailed + job.TasksStopped
	if job.TasksFailed, job.TasksStopped, job.FirstOpen, job.Cancelled = 0, 0, 0, nil; job.Needs.GetTogether() {
		job.TasksFinished = 0
	}
	if job.Terms != nil {
		job.Terms.After, job.Terms.AfterAny, job.Terms.DeadlineNanos = nil, nil, 0
	}
	plan := c.Plan(id)
	plan.Parent, plan.Detached, plan.Unbound, plan.Spec.Terms = nil, true, plan.Unbound || plan.Sources != nil, job.Terms
	c.begin(job, lease, plan)
	return nil
}

func expiryKey(what byte, job *wire.Job) []byte {
	return key(tableExpiries, []byte{what}, u64(uint64(job.EndedNanos)), u64(job.Id))
}

type expiry struct {
	what  byte
	ended int64
	job   uint64
}

func (tx *Tx) expiries(op *wire.Expire) (due []expiry) {
	for i, before := range []int64{op.RetriesBeforeNanos, op.LogsBeforeNanos} {
		what := []byte{keptForRetry, keptLogs}[i]
		for rest := range tx.scan(key(tableExpiries, []byte{what}), nil) {
			next := expiry{what, int64(binary.BigEndian.Uint64(rest)), binary.BigEndian.Uint64(rest[8:])}
			if next.ended >= before || len(due) == expiriesPerStep {
				break
			}
			due = append(due, next)
		}
	}
	return due
}

// HasExpired reports whether the op would do anything.
func (tx *Tx) HasExpired(op *wire.Expire) bool { return tx.expiries(op) != nil }

func (c *change) expireKept(op *wire.Expire) {
	for _, due := range c.expiries(op) {
		c.delete(expiryKey(due.what, &wire.Job{Id: due.job, EndedNanos: due.ended}))
		switch job := c.Job(due.job); {
		case job == nil || job.EndedNanos != due.ended:
			// It has been forgotten, or retried.
		case due.what == keptForRetry:
			c.abandon(job)
		case c.isOld(job):
			c.forget(job)
		default:
			// A retry would add to the logs.
			c.abandon(job)
			job.LogsExpired = true
			c.keepOnly(job, false)
		}
	}
}

// forget leaves only a job's part in the daily totals, unless it is still live.
func (c *change) forget(job *wire.Job) {
	if job == nil || job.Lease != nil {
		return
	}
	c.keep(job, nil)
	c.addToTotals(job)
	if job.Needs.GetFlow() {
		c.delete(outlineKey(job.Id))
		c.delete(freshKey(job.Id))
	}
	c.delete(key(tablePlans, u64(job.Id)))
	c.delete(key(tableJobs, u64(job.Id)))
	c.delete(append(usersJobs(job.User), u64(^job.Id)...))
	c.discard(&wire.Garbage{What: &wire.Garbage_Job{Job: job.Id}, Remaining: job.Tasks})
}
