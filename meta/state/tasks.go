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

// recordsOf returns a function that gives the saved record of each of some tasks. A wide job's are neighbours, which one scan reads much sooner.
func (tx *Tx) recordsOf(job *wire.Job, tasks []*wire.Task) func(place int) *wire.Task {
	const fewestToScan, widestGap = 32, 3
	neighbours := len(tasks) >= fewestToScan
	for i := 1; i < len(tasks) && neighbours; i++ {
		neighbours = tasks[i].Index > tasks[i-1].Index
	}
	if !neighbours || int(tasks[len(tasks)-1].Index-tasks[0].Index) > widestGap*len(tasks) {
		return func(place int) *wire.Task { return tx.Task(job, tasks[place].Index) }
	}
	saved := map[uint32]*wire.Task{}
	for task := range tx.Tasks(job, tasks[0].Index) {
		if task.Index > tasks[len(tasks)-1].Index {
			break
		}
		saved[task.Index] = task
	}
	return func(place int) *wire.Task { return saved[tasks[place].Index] }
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
	c.markFresh(job, op.Fresh)
	earlier := c.recordsOf(job, op.Tasks)
	for i, task := range op.Tasks {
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
		tally(job, earlier(i), -1)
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
