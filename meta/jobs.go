package meta

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
	"gridfield/launch"
	"gridfield/meta/state"
)

// newJob holds the lease of a new job. The caller must let it go.
func (c *caller) newJob(first *wire.RunRequest) (*launch.Request, error) {
	if !c.account.Owner && c.account.Account == "" {
		return nil, wire.Faultf(wire.Fault_DENIED, "user %s has no local account to run tasks as; an admin gives one with: gf user add --account", c.user)
	}
	r := &launch.Request{ID: c.request, User: c.user, Account: c.account.Account, Holder: c.id, Parent: c.task, Spec: first.Spec, Lease: first.Lease}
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
		if first.Lease = job.Lease; job.Lease == nil {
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
		watch, err = c.jobs.Submit(r)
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

// Jobs implements wire.MetaServer.
func (s *Server) Jobs(request *wire.JobsRequest, stream grpc.ServerStreamingServer[wire.JobList]) error {
	c := callerOf(stream.Context())
	send := func(jobs []*wire.Job) error { return stream.Send(&wire.JobList{Jobs: jobs}) }
	return inBatches(s.Group.State, send, func(tx *state.Tx, add func(*wire.Job) error) error {
		jobs := map[uint64]*wire.Job{}
		for job := range tx.RecentJobs() {
			if len(jobs) == int(request.Recent) {
				break
			}
			jobs[job.Id] = job
		}
		for lease := range tx.Leases() {
			if job := tx.Job(lease.Job); job != nil && !job.Over() {
				jobs[job.Id] = job
			}
		}
		for _, job := range slices.SortedFunc(maps.Values(jobs), func(a, b *wire.Job) int { return cmp.Compare(a.Id, b.Id) }) {
			if !c.sees(job) {
				// A command line can hold secrets, and the names of private files.
				job.Command, job.Fault = "", nil
			}
			if err := add(job); err != nil {
				return err
			}
		}
		return nil
	})
}

// GetJob implements wire.MetaServer.
func (s *Server) GetJob(ctx context.Context, request *wire.JobID) (*wire.Job, error) {
	return state.Read(s.Group.State, func(tx *state.Tx) (*wire.Job, error) { return findJob(tx, callerOf(ctx), request.Id) })
}

func (c *caller) sees(job *wire.Job) bool { return job.User == c.user || c.account.Admin }

func findJob(tx *state.Tx, c *caller, id uint64) (*wire.Job, error) {
	if id == 0 {
		for job := range tx.RecentJobs() {
			if job.User == c.user {
				return job, nil
			}
		}
		return nil, wire.Faultf(wire.Fault_NOT_FOUND, "%s has run no job yet", c.user)
	}
	switch job := tx.Job(id); {
	case job == nil:
		return nil, wire.Faultf(wire.Fault_NOT_FOUND, "there is no job %d; see: gf jobs", id)
	case !c.sees(job):
		return nil, wire.Faultf(wire.Fault_DENIED, "job %d is another user's", id)
	default:
		return job, nil
	}
}

// Tasks implements wire.MetaServer.
func (s *Server) Tasks(request *wire.TasksRequest, stream grpc.ServerStreamingServer[wire.TaskList]) error {
	send := func(tasks []*wire.Task) error { return stream.Send(&wire.TaskList{Tasks: tasks}) }
	return inBatches(s.Group.State, send, func(tx *state.Tx, add func(*wire.Task) error) error {
		job, err := findJob(tx, callerOf(stream.Context()), request.Job)
		if err != nil {
			return err
		}
		for task := range tx.Tasks(job.Id) {
			if err := add(task); err != nil {
				return err
			}
		}
		return nil
	})
}

// Cancel implements wire.MetaServer.
func (s *Server) Cancel(ctx context.Context, request *wire.JobID) (*wire.Job, error) {
	job, err := s.GetJob(ctx, request)
	if err == nil {
		err = callerOf(ctx).jobs.Cancel(ctx, job.Id)
	}
	if err != nil {
		return nil, err
	}
	return s.GetJob(ctx, &wire.JobID{Id: job.Id})
}
