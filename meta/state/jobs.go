package state

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"

	"gridfield/internal/wire"
)

// maxCancelledRanges bounds the record of a job whose tasks are cancelled one by one.
const maxCancelledRanges = 4096

func (c *change) applyToJobs(op *wire.Op) error {
	switch op := op.Op.(type) {
	case *wire.Op_Submit:
		return c.submit(op.Submit)
	case *wire.Op_Bind:
		c.bind(op.Bind)
	case *wire.Op_SaveTasks:
		c.saveTasks(op.SaveTasks)
	case *wire.Op_Control:
		return c.control(op.Control)
	case *wire.Op_EndJob:
		return c.endJob(op.EndJob)
	case *wire.Op_ReopenJob:
		return c.reopen(op.ReopenJob)
	case *wire.Op_AbandonJob:
		c.abandon(c.Job(op.AbandonJob))
	case *wire.Op_Expire:
		c.expireKept(op.Expire)
	case *wire.Op_Policy:
		return c.setPolicy(op.Policy)
	case *wire.Op_AddFlowPage:
		return c.addFlowPage(op.AddFlowPage)
	case *wire.Op_Reuse:
		return c.reuse(op.Reuse)
	case *wire.Op_FinishStep:
		return c.finishStep(op.FinishStep)
	default:
		return wire.Faultf(wire.Fault_INVALID, "unknown operation")
	}
	return nil
}

// Job returns a job's record, or nil.
func (tx *Tx) Job(id uint64) *wire.Job { return find[wire.Job](tx, key(tableJobs, u64(id))) }

// VisibleJob returns one of the user's jobs, or any for an admin. Job 0 is the user's newest.
func (a *Access) VisibleJob(id uint64) (*wire.Job, error) {
	if id == 0 {
		for job := range a.RecentJobs(a.user.Name) {
			return job, nil
		}
		return nil, wire.Faultf(wire.Fault_NOT_FOUND, "%s has run no job yet", a.user.Name)
	}
	switch job := a.Job(id); {
	case job == nil:
		return nil, wire.Faultf(wire.Fault_NOT_FOUND, "there is no job %d; see: gf jobs", id)
	case job.User != a.user.Name && !a.user.Admin:
		return nil, wire.Faultf(wire.Fault_DENIED, "job %d is another user's", id)
	default:
		return job, nil
	}
}

func usersJobs(user string) []byte { return key(tableUsersJobs, []byte(user+"\x00")) }

// RecentJobs yields the remembered jobs of a user, or of all for "", newest first.
func (tx *Tx) RecentJobs(user string) iter.Seq[*wire.Job] {
	return func(yield func(*wire.Job) bool) {
		if user != "" {
			for id := range tx.scan(usersJobs(user), nil) {
				if !yield(tx.Job(^binary.BigEndian.Uint64(id))) {
					return
				}
			}
			return
		}
		last := tx.counters().LastJob
		for id := last; id > 0 && id+KeptJobs > last; id-- {
			if job := tx.Job(id); job != nil && !yield(job) {
				return
			}
		}
	}
}

// LiveJobs yields the jobs whose leases have not ended, in no order.
func (tx *Tx) LiveJobs() iter.Seq[*wire.Job] {
	return func(yield func(*wire.Job) bool) {
		for lease := range tx.Leases() {
			if lease.Job != 0 && !yield(need[wire.Job](tx, key(tableJobs, u64(lease.Job)))) {
				return
			}
		}
	}
}

// Plan returns the plan of a job that is live or can be retried, or nil.
func (tx *Tx) Plan(job uint64) *wire.JobPlan {
	return find[wire.JobPlan](tx, key(tablePlans, u64(job)))
}

func (c *change) submit(op *wire.Submit) error {
	job := op.Job
	lease, err := c.Lease(job.Lease)
	if err != nil {
		return err
	}
	if lease.Job != 0 {
		return wire.Faultf(wire.Fault_EXISTS, "the lease already holds job %d", lease.Job)
	}
	c.next.LastJob++
	job.Id, job.User, job.SubmittedNanos = c.next.LastJob, c.User, c.TimeNanos
	c.putRaw(append(usersJobs(job.User), u64(^job.Id)...), nil)
	c.begin(job, lease, op.Plan)
	if op.Outline != nil {
		c.put(outlineKey(job.Id), op.Outline)
	}
	if job.Id > KeptJobs {
		c.forget(c.Job(job.Id - KeptJobs))
	}
	return nil
}

func (c *change) begin(job *wire.Job, lease *wire.Lease, plan *wire.JobPlan) {
	if lease.Job, lease.Detached = job.Id, job.Detached; job.Detached {
		job.Logs = wire.LogContents(lease.Id)
	}
	c.put(key(tableLeases, lease.Id), lease)
	c.put(key(tablePlans, u64(job.Id)), plan)
	c.report(job)
}

func (c *change) saveJob(job *wire.Job) { c.put(key(tableJobs, u64(job.Id)), job) }

// report saves a job, and hands it to whoever committed the change.
func (c *change) report(job *wire.Job) {
	c.saveJob(job)
	c.result.Jobs = append(c.result.Jobs, job)
}

func (c *change) bind(op *wire.Bind) {
	if job := c.Job(op.Job); job != nil && !job.Over() {
		job.Tasks, job.Needs = op.Tasks, op.Needs
		c.put(key(tablePlans, u64(job.Id)), op.Plan)
		c.report(job)
	}
}

func (c *change) control(op *wire.Control) error {
	job, err := c.VisibleJob(op.Job)
	switch {
	case err != nil:
		return err
	case job.Over():
		return wire.Faultf(wire.Fault_INVALID, "job %d is over", job.Id)
	case op.Action != wire.Control_CANCEL_TASKS:
		job.Held = op.Action == wire.Control_HOLD
	case !job.Detached || job.Needs.GetTogether() && job.Tasks > 1:
		return wire.Faultf(wire.Fault_INVALID, "job %d can only be cancelled whole", job.Id)
	default:
		if i := slices.IndexFunc(op.Tasks, func(r *wire.Range) bool { return r.First > r.Last || r.Last >= job.Tasks }); i >= 0 {
			return wire.Faultf(wire.Fault_NOT_FOUND, "job %d has no such task: it has %d", job.Id, job.Tasks)
		}
		if job.Cancelled = merge(slices.Concat(job.Cancelled, op.Tasks)); len(job.Cancelled) > maxCancelledRanges {
			return wire.Faultf(wire.Fault_LIMIT, "at most %d separate runs of a job's tasks can be cancelled", maxCancelledRanges)
		}
	}
	c.report(job)
	return nil
}

func merge(ranges []*wire.Range) (merged []*wire.Range) {
	slices.SortFunc(ranges, func(a, b *wire.Range) int { return cmp.Compare(a.First, b.First) })
	for _, r := range ranges {
		if last := len(merged) - 1; last >= 0 && r.First <= merged[last].Last+1 {
			merged[last].Last = max(merged[last].Last, r.Last)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

func (c *change) endJob(op *wire.EndJob) error {
	job := c.Job(op.Job)
	if job == nil || job.Over() {
		return nil
	}
	job.State, job.ExitCode, job.Fault, job.EndedNanos = op.State, op.ExitCode, op.Fault, c.TimeNanos
	if job.Needs.GetFlow() {
		kept := slices.DeleteFunc(op.Unfinished, func(id []byte) bool { return !c.isUnpublished(id) })
		c.keep(job, kept[:min(len(kept), maxKept)])
	}
	outputs := op.Outputs
	for _, output := range op.Outputs {
		if _, err := c.CanPublish(string(output.Path), output.Exclusive); err != nil {
			job.State, job.ExitCode, job.Fault, outputs = wire.Job_FAILED, wire.ExitFailure, wire.AsFault(err), nil
			break
		}
	}
	for _, output := range outputs {
		if err := c.publish(output); err != nil {
			return err
		}
	}
	c.report(job)
	return nil
}
