package state

import (
	"iter"

	"gridfield/internal/wire"
)

func taskKey(job uint64, index uint32) []byte { return key(tableTasks, u64(job), u32(index)) }

// current undoes what a retry of the job has undone, so that a retry need not rewrite a million records.
func current(job *wire.Job, task *wire.Task) *wire.Task {
	if task != nil && task.Round != job.Round && (task.Outcome == nil || task.Outcome.ExitCode != 0 || job.Needs.GetTogether()) {
		task.Outcome, task.Running, task.Failures, task.HasStdoutLog, task.HasStderrLog = nil, false, 0, false, false
	}
	return task
}

// Task returns the record of a task that has been started, or nil.
func (tx *Tx) Task(job *wire.Job, index uint32) *wire.Task {
	return current(job, find[wire.Task](tx, taskKey(job.Id, index)))
}

// Tasks yields a job's started tasks from an index on, in rank order.
func (tx *Tx) Tasks(job *wire.Job, first uint32) iter.Seq[*wire.Task] {
	var after []byte
	if first > 0 {
		after = u32(first - 1)
	}
	return func(yield func(*wire.Task) bool) {
		for task := range recordsAfter[wire.Task](tx, key(tableTasks, u64(job.Id)), after) {
			if !yield(current(job, task)) {
				return
			}
		}
	}
}

// Log returns the fragment with a task's stdout (0) or stderr (1), or nil.
func (tx *Tx) Log(job *wire.Job, task *wire.Task, stream int) *wire.Fragment {
	if job.LogsExpired || ![]bool{task.HasStdoutLog, task.HasStderrLog}[stream] {
		return nil
	}
	return tx.Piece(job.Logs[stream], task.Index)
}

func (c *change) saveTasks(op *wire.SaveTasks) {
	job := c.Job(op.Job)
	if job == nil || job.Round != op.Round {
		return
	}
	job.Use, job.FirstOpen = job.Use.Plus(op.Used), max(job.FirstOpen, op.FirstOpen)
	if op.TasksFresh > job.TasksFresh {
		job.TasksFinished, job.TasksFresh = job.TasksFinished+op.TasksFresh-job.TasksFresh, op.TasksFresh
	}
	for _, task := range op.Tasks {
		if task.Attempts > 0 && job.State == wire.Job_QUEUED {
			job.State = wire.Job_RUNNING
		}
		if job.StartedNanos == 0 {
			job.StartedNanos = task.StartedNanos
		}
		if task.Outcome.Failed() && (job.Failure == nil || task.EndedNanos < job.Failure.EndedNanos) {
			job.Failure = &wire.Task{Outcome: task.Outcome, EndedNanos: task.EndedNanos}
		}
		task.Round = job.Round
		tally(job, c.Task(job, task.Index), -1)
		tally(job, task, +1)
		c.put(taskKey(job.Id, task.Index), task)
	}
	c.report(job)
}

func tally(job *wire.Job, task *wire.Task, sign int64) {
	count := func(counter *uint32, counts bool) {
		if counts {
			*counter = uint32(max(0, int64(*counter)+sign))
		}
	}
	outcome := task.GetOutcome()
	count(&job.TasksRunning, task.GetRunning())
	count(&job.TasksFinished, outcome != nil)
	count(&job.TasksFailed, outcome.Failed())
	count(&job.TasksStopped, outcome.GetStopped())
	job.Use.LocalBytes += sign * outcome.GetLocalBytes()
	job.Use.RemoteBytes += sign * outcome.GetRemoteBytes()
}
