package gridengine

import (
	"context"
	"fmt"
	"io/fs"
	"slices"

	"gridfield/client"
)

// State is where a job or a task is in its life.
type State int

// The states. Blocked waits for other jobs, and Aborted ended without having run.
const (
	Waiting State = iota
	Held
	Blocked
	Running
	Done
	Failed
	Aborted
)

// Over reports whether the state is a final one.
func (s State) Over() bool { return s >= Done }

// Status is that of a job, or of one task of an array.
type Status struct {
	State State
	Job   client.JobInfo
	// Task is nil for a whole array, and until the task starts.
	Task *client.Task
}

// PendingState returns the state of those of a job's tasks that are still to start.
func PendingState(job client.JobInfo) State {
	switch {
	case job.Held:
		return Held
	case len(job.Awaited) > 0:
		return Blocked
	}
	return Waiting
}

func jobState(job client.JobInfo) State {
	switch {
	case job.State == client.JobDone:
		return Done
	case job.ExitCode != nil && job.Started.IsZero():
		return Aborted
	case job.ExitCode != nil:
		return Failed
	case job.TasksRunning > 0:
		return Running
	}
	return PendingState(job)
}

// TaskState returns the state of the task at an index, whose record is nil if it has not started.
func TaskState(job client.JobInfo, index int, task *client.Task) State {
	cancelled := slices.ContainsFunc(job.Cancelled, func(r client.Range) bool { return int(r.First) <= index && index <= int(r.Last) })
	switch {
	case task != nil && task.Running:
		return Running
	case task != nil && task.ExitCode != nil && *task.ExitCode == 0 && !task.Stopped:
		return Done
	case task != nil && (task.ExitCode != nil || job.ExitCode != nil || cancelled):
		return Failed
	case job.ExitCode != nil || cancelled:
		return Aborted
	}
	return PendingState(job)
}

func find(ctx context.Context, c *client.Client, id ID) (job client.JobInfo, indexes []client.Range, err error) {
	if job, err = c.Job(ctx, id.Job); err != nil || !id.Tasks.IsArray() {
		return job, nil, err
	}
	if indexes = Indexes(job, id.Tasks); indexes == nil {
		err = fmt.Errorf("task %s: %w", id, fs.ErrNotExist)
	}
	return job, indexes, err
}

// Lookup returns the status of a job, or of the first task that the ID names. One that there is not is fs.ErrNotExist.
func Lookup(ctx context.Context, c *client.Client, id ID) (Status, error) {
	job, indexes, err := find(ctx, c, id)
	status, index := Status{State: jobState(job), Job: job}, uint32(0)
	if err != nil || indexes == nil && job.TaskCount != 1 {
		return status, err
	}
	if indexes != nil {
		index = indexes[0].First
	}
	if !job.Started.IsZero() {
		for task, err := range c.TasksBetween(ctx, job.ID, client.Range{First: index, Last: index}) {
			if err != nil {
				return status, err
			}
			status.Task = &task
		}
	}
	status.State = TaskState(job, int(index), status.Task)
	return status, nil
}

// Cancel ends a job or some of its tasks. What is over stays as it is, and what there is not is fs.ErrNotExist.
func Cancel(ctx context.Context, c *client.Client, id ID) error {
	if !id.Tasks.IsArray() {
		_, err := c.Cancel(ctx, id.Job)
		return err
	}
	job, indexes, err := find(ctx, c, id)
	if err == nil && job.ExitCode == nil {
		_, err = c.CancelTasks(ctx, id.Job, indexes...)
	}
	return err
}
