package meta

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
	"gridfield/launch"
	"gridfield/meta/state"
)

const previewsPerMessage = 1 << 14

// newJob holds the lease of a new job. The caller must let it go.
func (c *caller) newJob(first *wire.RunRequest) (*launch.Request, error) {
	if !c.account.Owner && c.account.Account == "" {
		return nil, wire.Faultf(wire.Fault_DENIED, "user %s has no local account to run tasks as; an admin gives one with: gf user rm %[1]s, and then gf user add %[1]s --account LOCAL --profile FILE", c.user)
	}
	r := &launch.Request{ID: c.request, User: c.user, Account: c.account.Account, Holder: c.id, Parent: c.task, Spec: first.Spec, Lease: first.Lease, Hold: first.Hold}
	if r.Lease != nil {
		return r, c.leases.hold(r.Lease, c.user)
	}
	id, opening := c.leases.open(c.user)
	r.Lease, r.Opening = id, []*wire.Op{opening}
	return r, nil
}

// Run implements wire.MetaServer.
func (s *Server) Run(stream grpc.BidiStreamingServer[wire.RunRequest, wire.RunEvent]) (err error) {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	c := callerOf(ctx)
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if earlier, err := s.receipt(c); err != nil {
		return err
	} else if earlier != nil {
		first.Resume = earlier.Job
	}
	if first.Resume != 0 {
		job, err := s.GetJob(ctx, &wire.JobID{Id: first.Resume})
		if err != nil {
			return err
		}
		if first.Lease = job.Lease; job.Lease == nil || job.Detached {
			return state.ErrLapsed
		}
	}
	r, err := c.newJob(first)
	if err != nil {
		return err
	}
	defer func() { c.leases.letGo(r.Lease, err == nil) }()
	var watch *launch.Watch
	if first.Resume != 0 {
		watch, err = c.jobs.Resume(first.Resume, c.id)
	} else {
		_, watch, err = c.jobs.Submit(r)
	}
	if err != nil {
		return err
	}
	defer watch.Close()
	go func() {
		for {
			if event, err := watch.Next(ctx); err != nil || stream.Send(event) != nil {
				return
			}
		}
	}()
	return listen(stream, watch.Hear)
}

// DryRun implements wire.MetaServer.
func (s *Server) DryRun(first *wire.RunRequest, stream grpc.ServerStreamingServer[wire.RunEvent]) error {
	c := callerOf(stream.Context())
	r, err := c.newJob(first)
	if err != nil {
		return err
	}
	defer c.leases.letGo(r.Lease, true)
	return c.jobs.DryRun(r, stream.Send)
}

// PreviewFlow implements wire.MetaServer.
func (s *Server) PreviewFlow(request *wire.RunRequest, stream grpc.ServerStreamingServer[wire.FlowPreview]) error {
	c := callerOf(stream.Context())
	r, err := c.newJob(request)
	if err != nil {
		return err
	}
	defer c.leases.letGo(r.Lease, true)
	steps, err := c.jobs.PreviewFlow(r)
	for batch := range slices.Chunk(steps, previewsPerMessage) {
		if err := stream.Send(&wire.FlowPreview{Steps: batch}); err != nil {
			return err
		}
	}
	return err
}

// SubmitJob implements wire.MetaServer.
func (s *Server) SubmitJob(ctx context.Context, request *wire.RunRequest) (*wire.Job, error) {
	c := callerOf(ctx)
	if earlier, err := s.receipt(c); err != nil {
		return nil, err
	} else if earlier != nil {
		return s.GetJob(ctx, &wire.JobID{Id: earlier.Job})
	}
	r, err := c.newJob(request)
	if err != nil {
		return nil, err
	}
	defer c.leases.letGo(r.Lease, true)
	r.Detached = true
	job, _, err := c.jobs.Submit(r)
	return job, err
}

// Wait implements wire.MetaServer.
func (s *Server) Wait(ctx context.Context, request *wire.JobID) (*wire.Job, error) {
	c := callerOf(ctx)
	job, err := s.GetJob(ctx, request)
	// It goes round only for a job that was committed, or retried, a moment ago.
	for pause := time.Duration(0); err == nil; pause = 10 * time.Millisecond {
		time.Sleep(pause)
		if err := cmp.Or(c.jobs.Wait(ctx, job.Id, c.task), ctx.Err()); err != nil {
			return nil, err
		}
		if job, err = s.GetJob(ctx, &wire.JobID{Id: job.Id}); job.Over() {
			break
		}
	}
	return job, err
}

// Cancel implements wire.MetaServer. A job that has failed gives up what it keeps for a retry.
func (s *Server) Cancel(ctx context.Context, request *wire.JobID) (*wire.Job, error) {
	c := callerOf(ctx)
	job, err := s.GetJob(ctx, request)
	if err != nil {
		return nil, err
	}
	if job.State == wire.Job_FAILED {
		if err = c.jobs.Settle(ctx, job.Id); err == nil {
			_, err = s.Group.Commit(c.user, &wire.Op{Op: &wire.Op_AbandonJob{AbandonJob: job.Id}})
		}
	} else if err = c.jobs.Refresh(job.Id); err == nil {
		err = c.jobs.Cancel(ctx, job.Id)
	}
	if err != nil {
		return nil, err
	}
	return s.GetJob(ctx, &wire.JobID{Id: job.Id})
}

// ControlJob implements wire.MetaServer.
func (s *Server) ControlJob(ctx context.Context, request *wire.Control) (*wire.Job, error) {
	job, err := s.GetJob(ctx, &wire.JobID{Id: request.Job})
	if err != nil {
		return nil, err
	}
	request.Job = job.Id
	return s.changeJob(ctx, job.Id, &wire.Op{Op: &wire.Op_Control{Control: request}})
}

// Retry implements wire.MetaServer.
func (s *Server) Retry(ctx context.Context, request *wire.JobID) (*wire.Job, error) {
	c := callerOf(ctx)
	job, err := s.GetJob(ctx, request)
	if earlier, broken := s.receipt(c); err != nil || broken != nil || earlier != nil {
		return job, cmp.Or(broken, err)
	}
	if job.State == wire.Job_FAILED {
		err = c.jobs.Settle(ctx, job.Id)
	}
	if err == nil {
		err = s.Group.State.View(func(tx *state.Tx) error { return launch.CheckRetry(tx.As(c.user), job.Id) })
	}
	if err == nil {
		err = c.jobs.CouldRun(job)
	}
	if err != nil {
		return nil, err
	}
	return s.changeJob(ctx, job.Id, &wire.Op{Op: &wire.Op_ReopenJob{ReopenJob: job.Id}})
}

func (s *Server) changeJob(ctx context.Context, id uint64, op *wire.Op) (*wire.Job, error) {
	c := callerOf(ctx)
	_, err := s.Group.CommitOnce(c.request, c.user, op)
	if err == nil {
		err = c.jobs.Refresh(id)
	}
	if err != nil {
		return nil, err
	}
	return s.GetJob(ctx, &wire.JobID{Id: id})
}
