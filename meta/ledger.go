package meta

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// Jobs implements wire.MetaServer.
func (s *Server) Jobs(request *wire.JobsRequest, stream grpc.ServerStreamingServer[wire.JobList]) error {
	c := callerOf(stream.Context())
	user := c.user
	if c.account.Admin {
		user = ""
	}
	send := func(jobs []*wire.Job) error { return stream.Send(&wire.JobList{Jobs: jobs}) }
	return inBatches(s.Group.State, send, func(tx *state.Tx, add func(*wire.Job) error) error {
		ids := map[uint64]bool{}
		for job := range tx.RecentJobs(user) {
			if len(ids) == int(request.Recent) {
				break
			}
			ids[job.Id] = true
		}
		recent := maps.Clone(ids)
		for lease := range tx.Leases() {
			if lease.Job != 0 && lease.User == cmp.Or(user, lease.User) {
				ids[lease.Job] = true
			}
		}
		for _, id := range slices.Sorted(maps.Keys(ids)) {
			if job := tx.Job(id); recent[id] || !job.Over() {
				if err := add(shown(tx, job)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// shown says which of a job's forerunners it still waits for, in place of the list of them all.
func shown(tx *state.Tx, job *wire.Job) *wire.Job {
	if terms := job.Terms; terms != nil {
		if job.State == wire.Job_QUEUED {
			job.Awaited = slices.DeleteFunc(slices.Concat(terms.After, terms.AfterAny), func(id uint64) bool {
				earlier := tx.Job(id)
				return earlier == nil || earlier.Over()
			})
		}
		terms.After, terms.AfterAny = nil, nil
	}
	return job
}

// aboutJob reads about a job that the caller may see.
func aboutJob[T any](ctx context.Context, s *Server, id uint64, read func(*state.Tx, *wire.Job) (T, error)) (T, error) {
	return readAs(ctx, s, func(a *state.Access) (value T, _ error) {
		job, err := a.VisibleJob(id)
		if err != nil {
			return value, err
		}
		return read(a.Tx, job)
	})
}

// GetJob implements wire.MetaServer.
func (s *Server) GetJob(ctx context.Context, request *wire.JobID) (*wire.Job, error) {
	return aboutJob(ctx, s, request.Id, func(tx *state.Tx, job *wire.Job) (*wire.Job, error) { return shown(tx, job), nil })
}

// GetSpec implements wire.MetaServer. An environment is for its owner's eyes alone.
func (s *Server) GetSpec(ctx context.Context, request *wire.JobID) (*wire.JobSpec, error) {
	return aboutJob(ctx, s, request.Id, func(tx *state.Tx, job *wire.Job) (*wire.JobSpec, error) {
		if job.User != callerOf(ctx).user {
			return nil, wire.Faultf(wire.Fault_DENIED, "job %d is another user's", job.Id)
		} else if plan := tx.Plan(job.Id); plan != nil {
			return plan.Spec, nil
		}
		return nil, wire.Faultf(wire.Fault_NOT_FOUND, "job %d is over, and its setup has been erased", job.Id)
	})
}

// GetOutline implements wire.MetaServer.
func (s *Server) GetOutline(ctx context.Context, request *wire.JobID) (*wire.Outline, error) {
	return aboutJob(ctx, s, request.Id, (*state.Tx).Outline)
}

// eachTask visits the tasks that a request picks, until visit says to stop.
func eachTask(tx *state.Tx, job *wire.Job, request *wire.TasksRequest, visit func(*wire.Task) bool) {
	first, running := request.First, job.TasksRunning
	if request.OnlyRunning {
		first = max(first, job.FirstOpen)
	}
	for task := range tx.Tasks(job, first) {
		// A node that did not answer may never have said that the task is gone.
		task.Running = task.Running && job.Lease != nil
		switch {
		case request.Count > 0 && task.Index-request.First >= request.Count, request.OnlyRunning && running == 0:
			return
		case request.OnlyRunning && !task.Running:
		case !visit(task):
			return
		case task.Running:
			running--
		}
	}
}

// Tasks implements wire.MetaServer.
func (s *Server) Tasks(request *wire.TasksRequest, stream grpc.ServerStreamingServer[wire.TaskList]) error {
	send := func(tasks []*wire.Task) error { return stream.Send(&wire.TaskList{Tasks: tasks}) }
	return inBatches(s.Group.State, send, func(tx *state.Tx, add func(*wire.Task) error) error {
		job, err := tx.As(callerOf(stream.Context()).user).VisibleJob(request.Job)
		if err == nil {
			eachTask(tx, job, request, func(task *wire.Task) bool {
				err = add(task)
				return err == nil
			})
		}
		return err
	})
}

// Logs implements wire.MetaServer.
func (s *Server) Logs(ctx context.Context, request *wire.TasksRequest) (*wire.LogPage, error) {
	c := callerOf(ctx)
	var news []uint32
	var bookmark *wire.Bookmark
	if request.Since != nil {
		job, err := s.GetJob(ctx, &wire.JobID{Id: request.Job})
		if err == nil {
			news, bookmark, err = c.jobs.News(job.Id, request.Since)
		}
		if err != nil {
			return nil, err
		}
	}
	return aboutJob(ctx, s, request.Job, func(tx *state.Tx, job *wire.Job) (_ *wire.LogPage, err error) {
		if !job.Detached {
			return nil, wire.Faultf(wire.Fault_NOT_FOUND, "job %d has no logs: its output went to its gfrun", job.Id)
		} else if job.LogsExpired {
			return nil, wire.Faultf(wire.Fault_NOT_FOUND, "the logs of job %d are no longer kept; see the setting logs.keep", job.Id)
		}
		page := &wire.LogPage{Job: job, Bookmark: bookmark}
		var fragments []*wire.Fragment
		add := func(task *wire.Task) bool {
			log := &wire.TaskLog{Task: task}
			for stream, place := range []**uint32{&log.Stdout, &log.Stderr} {
				if fragment := tx.Log(job, task, stream); fragment != nil {
					*place, fragments = new(uint32(len(fragments))), append(fragments, fragment)
				}
			}
			if node, _ := c.roster.Up(task.Node); node != nil && task.Running {
				log.Address = node.Address
			}
			page.Tasks = append(page.Tasks, log)
			return len(page.Tasks) < wire.PageSize
		}
		if bookmark == nil || bookmark.Fresh {
			eachTask(tx, job, request, add)
		}
		for _, index := range news {
			if task := tx.Task(job, index); task != nil {
				add(task)
			}
		}
		if page.Page, err = c.roster.Page(c.id, fragments); err == nil && job.TasksRunning > 0 {
			page.Grant, err = s.Authority.Sign(c.id, &wire.Grant{Job: job.Id})
		}
		return page, err
	})
}

// Accounting implements wire.MetaServer.
func (s *Server) Accounting(request *wire.AccountingRequest, stream grpc.ServerStreamingServer[wire.AccountRows]) error {
	send := func(accounts []*wire.Account) error { return stream.Send(&wire.AccountRows{Accounts: accounts}) }
	return inBatches(s.Group.State, send, func(tx *state.Tx, add func(*wire.Account) error) error {
		return tx.As(callerOf(stream.Context()).user).Accounting(request, add)
	})
}
