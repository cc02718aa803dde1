package client

import (
	"context"
	"iter"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Limit names one that a task was killed for passing.
type Limit string

// The limits.
const (
	TimeLimit   Limit = "time"
	MemoryLimit Limit = "memory"
)

func limitOf(o *wire.Outcome) Limit {
	return map[wire.Outcome_Limit]Limit{wire.Outcome_TIME: TimeLimit, wire.Outcome_MEMORY: MemoryLimit}[o.GetKilled()]
}

// Task is the latest attempt of one of a job's tasks.
type Task struct {
	// Index counts a job's tasks from 0, in rank order.
	Index int    `json:"-"`
	Rank  int    `json:"rank"`
	Node  string `json:"node"`
	// Local is set once the task has finished, if it read nothing from another node.
	Local    bool `json:"local"`
	Attempts int  `json:"attempts"`
	Running  bool `json:"running"`
	// ExitCode is nil until an attempt counts. Reason is what the code alone does not say.
	ExitCode *int   `json:"exit_code"`
	Reason   string `json:"reason,omitempty"`
	// Signal is the one that ended the program. Killed is set if the cluster sent it, for passing a limit.
	Signal int   `json:"signal,omitempty"`
	Killed Limit `json:"killed,omitempty"`
	// Stopped is set if it was cancelled, or ended because its job was.
	Stopped    bool      `json:"stopped"`
	CPUSeconds float64   `json:"cpu_seconds"`
	PeakMemory int64     `json:"peak_memory"`
	Started    time.Time `json:"started,omitzero"`
	Ended      time.Time `json:"ended,omitzero"`
	// Source and Fragment name its input, if it has one. Only Run and DryRun know them.
	Source   string `json:"-"`
	Fragment int    `json:"-"`
	// StepTask is set in a workflow.
	*StepTask

	gate wire.Task_Gate
}

// StepTask says what a task of a workflow is for.
type StepTask struct {
	// Step is a place in the graph's Steps, and Rule is that step's Place.
	Step int    `json:"step"`
	Rule string `json:"rule"`
	// Output is the name of the step's first, if it has any. OutputFragment is set if it runs once per fragment.
	Output         string `json:"output"`
	OutputFragment *int   `json:"fragment"`
}

// Name names the task in a message.
func (t Task) Name() string {
	if t.StepTask == nil {
		return names.Task(t.Rank, t.Source, t.Fragment)
	}
	return names.Step(t.Rule, t.Output, t.OutputFragment)
}

func taskOf(t *wire.Task) Task {
	task := Task{
		Index: int(t.Index), Rank: int(t.Rank), Node: t.NodeName, Attempts: int(t.Attempts), Running: t.Running,
		Started: timeOf(t.StartedNanos), Ended: timeOf(t.EndedNanos), gate: t.Gate,
	}
	if t.Place != "" {
		task.StepTask = &StepTask{Step: int(t.Step), Rule: t.Place, Output: string(t.Source)}
		if t.Fragment != nil {
			task.OutputFragment = new(int(*t.Fragment))
		}
	}
	if o := t.Outcome; o != nil {
		task.Local, task.ExitCode, task.Reason, task.Stopped = o.Local, new(int(o.ExitCode)), o.Reason, o.Stopped
		task.Signal, task.CPUSeconds, task.PeakMemory = int(o.Signal), seconds(o.CpuNanos), o.PeakMemory
		task.Killed = limitOf(o)
	}
	return task
}

func taskOfEvent(event *wire.TaskEvent) Task {
	task := taskOf(event.Task)
	task.Source, task.Fragment = string(event.Source), int(event.FragmentIndex)
	return task
}

// Tasks yields those of a job's tasks that have started, in rank order.
func (c *Client) Tasks(ctx context.Context, id JobID) iter.Seq2[Task, error] {
	return c.tasks(ctx, &wire.TasksRequest{Job: uint64(id)})
}

// RunningTasks is Tasks for those that run now.
func (c *Client) RunningTasks(ctx context.Context, id JobID) iter.Seq2[Task, error] {
	return c.tasks(ctx, &wire.TasksRequest{Job: uint64(id), OnlyRunning: true})
}

// TasksBetween is Tasks for a range of indexes.
func (c *Client) TasksBetween(ctx context.Context, id JobID, indexes Range) iter.Seq2[Task, error] {
	return c.tasks(ctx, &wire.TasksRequest{Job: uint64(id), First: indexes.First, Count: indexes.Last - indexes.First + 1})
}

func (c *Client) tasks(ctx context.Context, request *wire.TasksRequest) iter.Seq2[Task, error] {
	return rows(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[wire.TaskList], error) {
		return c.meta.Tasks(ctx, request)
	}, func(batch *wire.TaskList) []Task { return convert(batch.Tasks, taskOf) })
}
