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
	JobHeld      JobState = "held"
	JobQueued    JobState = "queued"
	JobRunning   JobState = "running"
	JobDone      JobState = "done"
	JobFailed    JobState = "failed"
	JobCancelled JobState = "cancelled"
)

// Use is what tasks have used, in all their attempts.
type Use struct {
	CPUSeconds float64 `json:"cpu_seconds"`
	// SlotSeconds is slots, times how long they were held.
	SlotSeconds float64 `json:"slot_seconds"`
	// PeakMemory is the most bytes of any one task.
	PeakMemory  int64 `json:"peak_memory"`
	LocalBytes  int64 `json:"local_bytes"`
	RemoteBytes int64 `json:"remote_bytes"`
}

func useOf(u *wire.Use) Use {
	return Use{seconds(u.GetCpuNanos()), float64(u.GetSlotMillis()) / 1000, u.GetPeakMemory(), u.GetLocalBytes(), u.GetRemoteBytes()}
}

func seconds(nanos int64) float64 { return time.Duration(nanos).Seconds() }

// JobInfo is the cluster's record of a job.
type JobInfo struct {
	ID      JobID    `json:"id"`
	Name    string   `json:"name"`
	User    string   `json:"user"`
	Queue   string   `json:"queue"`
	State   JobState `json:"state"`
	Command string   `json:"command"`
	// ExitCode is nil until the job is over. Reason says why it failed, when no task's exit does.
	ExitCode *int   `json:"exit_code"`
	Reason   string `json:"reason,omitempty"`
	// Killed is set if the task that failed first was killed for passing a limit.
	Killed Limit `json:"killed,omitempty"`
	// TaskCount is 0 while the job's input has yet to be made by the jobs before it.
	TaskCount     int `json:"task_count"`
	TasksFinished int `json:"tasks_finished"`
	TasksRunning  int `json:"tasks_running"`
	TasksFailed   int `json:"tasks_failed"`
	TasksStopped  int `json:"tasks_stopped"`
	// Workflow is set for one. Its tasks that were up to date count as finished, and have no records.
	Workflow      bool `json:"workflow"`
	TasksUpToDate int  `json:"tasks_up_to_date"`
	// SubjobCount says how many Client.Subjobs returns. With any, Memory is the least of theirs and TimeLimit the longest.
	SubjobCount int `json:"subjob_count,omitempty"`
	// FirstOpen is an index before which every task has finished. Cancelled has those that were cancelled by themselves.
	FirstOpen int     `json:"-"`
	Cancelled []Range `json:"-"`
	// Array and ArrayStep are set for an array of one range. The task at index i has rank Array.First + i*ArrayStep.
	Array     *Range `json:"-"`
	ArrayStep int    `json:"-"`
	// Round counts the times that the job was retried.
	Round int `json:"-"`
	Use

	// Batch is set for a job that was submitted, and not run by a client that waits.
	Batch bool `json:"batch"`
	// Gang is set if it takes turns with others. Site is the one that its tasks keep to, if any.
	Gang bool   `json:"gang"`
	Site string `json:"site,omitempty"`
	// Held starts no more tasks. Awaited are the jobs before it that are not over.
	Held      bool       `json:"held"`
	Awaited   []JobID    `json:"awaited,omitempty"`
	Priority  int        `json:"priority"`
	CPUs      int        `json:"cpus"`
	Memory    int64      `json:"memory,omitempty"`
	TimeLimit float64    `json:"time_limit_seconds,omitempty"`
	Resources []Resource `json:"resources,omitempty"`
	Begin     time.Time  `json:"begin,omitzero"`
	Deadline  time.Time  `json:"deadline,omitzero"`
	Submitted time.Time  `json:"submitted"`
	Started   time.Time  `json:"started,omitzero"`
	Ended     time.Time  `json:"ended,omitzero"`
}

func timeOf(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos)
}

func nanosOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	// Sub saturates, where UnixNano would wrap round.
	return max(1, int64(t.Sub(time.Unix(0, 0))))
}

func rangeOf(r *wire.Range) Range { return Range{r.First, r.Last} }

func resourceOf(r *wire.Resource) Resource { return Resource{r.Name, int(r.Count)} }

func jobInfoOf(j *wire.Job) JobInfo {
	if j == nil {
		return JobInfo{}
	}
	states := map[wire.Job_State]JobState{
		wire.Job_QUEUED: JobQueued, wire.Job_RUNNING: JobRunning, wire.Job_DONE: JobDone,
		wire.Job_FAILED: JobFailed, wire.Job_CANCELLED: JobCancelled,
	}
	terms, needs := j.Terms, j.Needs
	info := JobInfo{
		ID: JobID(j.Id), Name: terms.GetName(), User: j.User, Queue: terms.GetQueue(), State: states[j.State], Command: j.Command, Reason: j.Fault.GetMessage(),
		TaskCount: int(j.Tasks), TasksFinished: int(j.TasksFinished), TasksRunning: int(j.TasksRunning), TasksFailed: int(j.TasksFailed),
		TasksStopped: int(j.TasksStopped), Workflow: needs.GetFlow(), TasksUpToDate: int(j.TasksFresh),
		FirstOpen: int(j.FirstOpen), Cancelled: convert(j.Cancelled, rangeOf), Use: useOf(j.Use), Killed: limitOf(j.Failure.GetOutcome()),
		Round: int(j.Round), Batch: j.Detached, Held: j.Held && !j.Over(), Awaited: convert(j.Awaited, func(id uint64) JobID { return JobID(id) }),
		Priority: int(terms.GetPriority()), CPUs: int(needs.GetCpus()), Memory: needs.GetMemory(), TimeLimit: seconds(needs.GetTimeLimitNanos()),
		Resources: convert(terms.GetResources(), resourceOf), Begin: timeOf(terms.GetBeginNanos()), Deadline: timeOf(terms.GetDeadlineNanos()),
		Submitted: timeOf(j.SubmittedNanos), Started: timeOf(j.StartedNanos), Ended: timeOf(j.EndedNanos), SubjobCount: len(needs.GetSubjobs()),
		Gang: needs.GetGang(), Site: needs.GetSite(),
	}
	if needs.GetArray() != nil {
		info.Array, info.ArrayStep = new(rangeOf(needs.Array)), max(1, int(needs.ArrayStep))
	}
	if j.Over() {
		info.ExitCode = new(int(j.ExitCode))
	} else if j.Held && j.TasksRunning == 0 {
		info.State = JobHeld
	}
	return info
}

// Jobs yields, oldest first, the user's recent newest jobs and all that are not over. An admin gets every user's.
func (c *Client) Jobs(ctx context.Context, recent int) iter.Seq2[JobInfo, error] {
	return rows(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[wire.JobList], error) {
		return c.meta.Jobs(ctx, &wire.JobsRequest{Recent: uint32(recent)})
	}, func(batch *wire.JobList) []JobInfo { return convert(batch.Jobs, jobInfoOf) })
}

// Job returns the record of one of the user's jobs.
func (c *Client) Job(ctx context.Context, id JobID) (JobInfo, error) {
	return c.jobInfo(c.meta.GetJob(ctx, &wire.JobID{Id: uint64(id)}))
}

// ResolveLast puts a number in place of LastJob, which may mean another job by the next call.
func (c *Client) ResolveLast(ctx context.Context, ids []JobID) error {
	for i, id := range ids {
		if id == LastJob {
			info, err := c.Job(ctx, id)
			if err != nil {
				return err
			}
			ids[i] = info.ID
		}
	}
	return nil
}

// Cancel ends a job, and returns once its tasks are gone from every node that answers. A job that is over stays as it is.
func (c *Client) Cancel(ctx context.Context, id JobID) (JobInfo, error) {
	return c.jobInfo(c.meta.Cancel(ctx, &wire.JobID{Id: uint64(id)}))
}
