package client

import (
	"context"
	"iter"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
)

// stopPatience is how long Run waits to hear that a job it has ended is gone.
const stopPatience = 4500 * time.Millisecond

// Run runs a job, writes its output, and returns when it is over and its tasks are gone.
//
// Tasks that fail are no error: the result has the job's exit code. An error means that the cluster could not
// run the job, that its output could not be written, or that ctx ended, each of which ends the job.
func (c *Client) Run(ctx context.Context, job Job) (JobInfo, error) {
	first, done, err := c.request(ctx, &job)
	if err != nil {
		return JobInfo{}, err
	}
	defer done()
	job.OutHeader = new(int(first.Spec.Style.HeaderLines))
	f := c.follow(ctx, first)
	defer f.close()

	// Printing has a goroutine of its own, because a write to the caller's output cannot be interrupted.
	printing, stopPrinting := context.WithCancel(ctx)
	defer stopPrinting()
	printed := make(chan error, 1)
	go func() { printed <- newPrinter(c, &job, f).run(printing) }()
	select {
	case err = <-printed:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		stopPrinting()
		f.abort(err)
	}
	select {
	case <-f.over:
	case <-time.After(stopPatience):
	}
	ended := f.result()
	if err == nil {
		err = ended.GetFault().Err()
	}
	return jobInfoOf(ended), err
}

// DryRun yields where the job's tasks would run on an idle cluster, in rank order. It runs nothing.
func (c *Client) DryRun(ctx context.Context, job Job) iter.Seq2[Task, error] {
	spec, err := c.specOf(&job)
	if err == nil {
		_, err = listShipped(&job)
	}
	if err != nil {
		return failed[Task](err)
	}
	return rows(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[wire.RunEvent], error) {
		return c.meta.DryRun(ctx, &wire.RunRequest{Spec: spec})
	}, func(batch *wire.RunEvent) []Task { return convert(batch.Tasks, taskOfEvent) })
}
