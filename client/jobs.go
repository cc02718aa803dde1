package client

import (
	"context"
	"iter"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
)

// JobID names a job.
type JobID uint64

// LastJob stands for the user's newest job.
const LastJob JobID = 0

// JobState is where a job is in its life.
type JobState string

// The states of a job.
const (
	JobQueued    JobState = "queued"
	JobRunning   JobState = "running"
	JobDone      JobState = "done"
	JobFailed    JobState = "failed"
	JobCancelled JobState = "cancelled"
)

// JobInfo is the cluster's record of a job.
type JobInfo struct {
	ID      JobID    `json:"id"`
	User    string   `json:"user"`
	State   JobState `json:"state"`
	Command string   `json:"command"`
	// ExitCode is nil until the job is over. Reason says why it failed, when no task's exit does.
	ExitCode      *int      `json:"exit_code"`
	Reason        string    `json:"reason,omitempty"`
	TaskCount     int       `json:"task_count"`
	TasksFinished int       `json:"tasks_finished"`
	LocalBytes    int64     `json:"local_bytes"`
	RemoteBytes   int64     `json:"remote_bytes"`
	Submitted     time.Time `json:"submitted"`
	Ended         time.Time `json:"ended,omitzero"`
}

func timeOf(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos)
}

func jobInfoOf(j *wire.Job) JobInfo {
	if j == nil {
		return JobInfo{}
	}
	states := map[wire.Job_State]JobState{
		wire.Job_QUEUED: JobQueued, wire.Job_RUNNING: JobRunning, wire.Job_DONE: JobDone,
		wire.Job_FAILED: JobFailed, wire.Job_CANCELLED: JobCancelled,
	}
	info := JobInfo{
		ID: JobID(j.Id), User: j.User, State: states[j.State], Command: j.Command, Reason: j.Fault.GetMessage(),
		TaskCount: int(j.Tasks), TasksFinished: int(j.TasksFinished), LocalBytes: j.LocalBytes, RemoteBytes: j.RemoteBytes,
		Submitted: timeOf(j.SubmittedNanos), Ended: timeOf(j.EndedNanos),
	}
	if j.Over() {
		info.ExitCode = new(int(j.ExitCode))
	}
	return info
}

// Task is the latest attempt of one of a job's tasks.
type Task struct {
	Rank int    `json:"rank"`
	Node string `json:"node"`
	// Local is set once the task has finished, if it read nothing from another node.
	Local    bool `json:"local"`
	Attempts int  `json:"attempts"`
	// ExitCode is nil until an attempt counts. Reason is what the code alone does not say.
	ExitCode *int   `json:"exit_code"`
	Reason   string `json:"reason,omitempty"`
	// Stopped is set if it was ended because its job was.
	Stopped bool      `json:"stopped"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Source and Fragment name its input, if it has one. Only Run and DryRun know them.
	Source   string `json:"-"`
	Fragment int    `json:"-"`
}

func taskOf(t *wire.Task) Task {
	task := Task{
		Rank: int(t.Rank), Node: t.NodeName, Attempts: int(t.Attempts), Started: timeOf(t.StartedNanos), Ended: timeOf(t.EndedNanos),
	}
	if o := t.Outcome; o != nil {
		task.Local, task.ExitCode, task.Reason, task.Stopped = o.Local, new(int(o.ExitCode)), o.Reason, o.Stopped
	}
	return task
}

func taskOfEvent(event *wire.TaskEvent) Task {
	task := taskOf(event.Task)
	task.Source, task.Fragment = string(event.Source), int(event.FragmentIndex)
	return task
}

// Jobs yields, oldest first, the recent newest jobs and every job that is not over.
func (c *Client) Jobs(ctx context.Context, recent int) iter.Seq2[JobInfo, error] {
	return rows(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[wire.JobList], error) {
		return c.meta.Jobs(ctx, &wire.JobsRequest{Recent: uint32(recent)})
	}, func(batch *wire.JobList) []JobInfo { return convert(batch.Jobs, jobInfoOf) })
}

// Job returns the record of one of the user's jobs.
func (c *Client) Job(ctx context.Context, id JobID) (JobInfo, error) {
	job, err := c.meta.GetJob(ctx, &wire.JobID{Id: uint64(id)})
	return jobInfoOf(job), c.meta.Explain(err)
}

// Tasks yields those of a job's tasks that have started, in rank order.
func (c *Client) Tasks(ctx context.Context, id JobID) iter.Seq2[Task, error] {
	return rows(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[wire.TaskList], error) {
		return c.meta.Tasks(ctx, &wire.JobID{Id: uint64(id)})
	}, func(batch *wire.TaskList) []Task { return convert(batch.Tasks, taskOf) })
}

// Cancel ends a job, and returns once its tasks are gone from every node that answers. A job that is over stays as it is.
func (c *Client) Cancel(ctx context.Context, id JobID) (JobInfo, error) {
	job, err := c.meta.Cancel(ctx, &wire.JobID{Id: uint64(id)})
	return jobInfoOf(job), c.meta.Explain(err)
}
