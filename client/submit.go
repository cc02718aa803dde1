package client

import (
	"context"
	"syscall"
	"time"

	"gridfield/internal/wire"
)

// Submit queues a job, and returns once it is durable. Its output is kept as logs, so the job's readers, writers and
// callbacks are not used.
func (c *Client) Submit(ctx context.Context, job Job) (JobInfo, error) {
	job.Stdin, job.Stdout = nil, nil
	request, done, err := c.request(ctx, &job)
	if err != nil {
		return JobInfo{}, err
	}
	defer done()
	return c.jobInfo(c.meta.SubmitJob(ctx, request))
}

// request ships the job's files. They are kept until done.
func (c *Client) request(ctx context.Context, job *Job) (_ *wire.RunRequest, done func(), _ error) {
	spec, err := c.specOf(job)
	if err != nil {
		return nil, nil, err
	}
	request := &wire.RunRequest{Spec: spec, Hold: job.Hold}
	shipped, err := c.ship(ctx, job, spec)
	if shipped == nil {
		return request, func() {}, err
	}
	request.Lease = shipped.id
	return request, shipped.close, nil
}

func (c *Client) jobInfo(job *wire.Job, err error) (JobInfo, error) {
	return jobInfoOf(job), c.meta.Explain(err)
}

// Wait returns when a job is over and its tasks are gone.
func (c *Client) Wait(ctx context.Context, id JobID) (JobInfo, error) {
	return c.jobInfo(c.meta.Wait(ctx, &wire.JobID{Id: uint64(id)}))
}

// Hold keeps a job from starting any more tasks. Those that run go on.
func (c *Client) Hold(ctx context.Context, id JobID) (JobInfo, error) {
	return c.jobInfo(c.meta.ControlJob(ctx, &wire.Control{Job: uint64(id), Action: wire.Control_HOLD}))
}

// Release is the reverse of Hold.
func (c *Client) Release(ctx context.Context, id JobID) (JobInfo, error) {
	return c.jobInfo(c.meta.ControlJob(ctx, &wire.Control{Job: uint64(id), Action: wire.Control_RELEASE}))
}

// CancelTasks ends some of a submitted job's tasks, by index, or keeps them from starting. It does not wait for them to go.
// The job then ends as cancelled, unless another task fails.
func (c *Client) CancelTasks(ctx context.Context, id JobID, indexes ...Range) (JobInfo, error) {
	return c.jobInfo(c.meta.ControlJob(ctx, &wire.Control{Job: uint64(id), Action: wire.Control_CANCEL_TASKS, Tasks: ranges(indexes)}))
}

// Retry queues a failed job again, under the same ID, to run only the tasks that did not succeed.
func (c *Client) Retry(ctx context.Context, id JobID) (JobInfo, error) {
	return c.jobInfo(c.meta.Retry(ctx, &wire.JobID{Id: uint64(id)}))
}

// Why returns sentences that say what a job waits for, and why its tasks ran where they did.
func (c *Client) Why(ctx context.Context, id JobID) ([]string, error) {
	explanation, err := c.meta.Why(ctx, &wire.JobID{Id: uint64(id)})
	return explanation.GetLines(), c.meta.Explain(err)
}

// Setup is how a job's tasks are started.
type Setup struct {
	// Args has the words around the script, if there is one, and cluster paths with their prefixes.
	Args                              []string
	Env                               []string
	Variables                         []Variable
	Dir                               string
	StdinFile, StdoutFile, StderrFile string
	JoinStreams                       bool
	Warnings                          []Warning
}

// Setup returns that of one of the user's own jobs, until it is over. Not even an admin sees another's.
func (c *Client) Setup(ctx context.Context, id JobID) (Setup, error) {
	spec, err := c.meta.GetSpec(ctx, &wire.JobID{Id: uint64(id)})
	if err != nil {
		return Setup{}, c.meta.Explain(err)
	}
	return Setup{
		Args: convert(spec.Args, (*wire.Arg).Word), Env: convert(spec.Env, func(v []byte) string { return string(v) }), Dir: string(spec.Dir),
		Variables: convert(spec.Derived, func(d *wire.Derived) Variable { return Variable{d.Name, string(d.Template), d.File} }),
		StdinFile: string(spec.StdinFile), StdoutFile: string(spec.StdoutFile), StderrFile: string(spec.StderrFile), JoinStreams: spec.JoinStreams,
		Warnings: convert(spec.Warnings, func(w *wire.Warning) Warning { return Warning{syscall.Signal(w.Signal), time.Duration(w.LeadNanos)} }),
	}, nil
}
