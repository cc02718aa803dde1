package state

import (
	"iter"

	"gridfield/internal/wire"
)

// KeptJobs is how many of the newest jobs the ledger remembers.
const KeptJobs = 10000

// Job returns a job's record, or nil.
func (tx *Tx) Job(id uint64) *wire.Job { return find[wire.Job](tx, key(tableJobs, u64(id))) }

// RecentJobs yields the remembered jobs, newest first.
func (tx *Tx) RecentJobs() iter.Seq[*wire.Job] {
	return func(yield func(*wire.Job) bool) {
		last := tx.counters().LastJob
		for id := last; id > 0 && id+KeptJobs > last; id-- {
			if job := tx.Job(id); job != nil && !yield(job) {
				return
			}
		}
	}
}

// Plan returns the plan of a job whose lease has not ended.
func (tx *Tx) Plan(job uint64) *wire.JobPlan {
	return need[wire.JobPlan](tx, key(tablePlans, u64(job)))
}

// Task returns the record of a task that has been started, or nil.
func (tx *Tx) Task(job uint64, index uint32) *wire.Task {
	return find[wire.Task](tx, key(tableTasks, u64(job), u32(index)))
}

// Tasks yields a job's started tasks, in rank order.
func (tx *Tx) Tasks(job uint64) iter.Seq[*wire.Task] {
	return records[wire.Task](tx, key(tableTasks, u64(job)))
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
	lease.Job = job.Id
	c.put(key(tableLeases, lease.Id), lease)
	c.put(key(tablePlans, u64(job.Id)), op.Plan)
	c.saveJob(job)
	c.result.Jobs = append(c.result.Jobs, job)
	if job.Id > KeptJobs {
		c.expire(c.Job(job.Id - KeptJobs))
	}
	return nil
}

func (c *change) saveJob(job *wire.Job) { c.put(key(tableJobs, u64(job.Id)), job) }

func (c *change) saveTask(op *wire.SaveTask) {
	job := c.Job(op.Job)
	if job == nil {
		return
	}
	if job.State == wire.Job_QUEUED {
		job.State = wire.Job_RUNNING
	}
	old, now := c.Task(op.Job, op.Task.Index).GetOutcome(), op.Task.Outcome
	job.Use = &wire.Use{
		LocalBytes:  job.Use.GetLocalBytes() + now.GetLocalBytes() - old.GetLocalBytes(),
		RemoteBytes: job.Use.GetRemoteBytes() + now.GetRemoteBytes() - old.GetRemoteBytes(),
	}
	if old != nil {
		job.TasksFinished--
	}
	if now != nil {
		job.TasksFinished++
	}
	c.saveJob(job)
	c.put(key(tableTasks, u64(op.Job), u32(op.Task.Index)), op.Task)
}

func (c *change) endJob(op *wire.EndJob) error {
	job := c.Job(op.Job)
	if job == nil || job.Over() {
		return nil
	}
	job.State, job.ExitCode, job.Fault, job.EndedNanos = op.State, op.ExitCode, op.Fault, c.TimeNanos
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
	c.saveJob(job)
	c.result.Jobs = append(c.result.Jobs, job)
	return nil
}

// retire erases what only a live job needs, its environment above all.
func (c *change) retire(id uint64) {
	c.delete(key(tablePlans, u64(id)))
	job := need[wire.Job](c.Tx, key(tableJobs, u64(id)))
	if !job.Over() {
		job.State, job.ExitCode, job.EndedNanos = wire.Job_CANCELLED, wire.ExitCancelled, c.TimeNanos
	}
	job.Lease = nil
	c.saveJob(job)
	if id+KeptJobs <= c.next.LastJob {
		c.expire(job)
	}
}

// expire forgets a job, unless it is still held.
func (c *change) expire(job *wire.Job) {
	if job != nil && job.Lease == nil {
		c.delete(key(tableJobs, u64(job.Id)))
		c.discard(&wire.Garbage{What: &wire.Garbage_Job{Job: job.Id}, Remaining: job.Tasks})
	}
}
