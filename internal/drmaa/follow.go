package drmaa

import (
	"context"
	"errors"
	"time"

	"gridfield/client"
	"gridfield/internal/gridengine"
)

const (
	// maxWatches leaves most of a connection's calls for other work. More jobs than that take turns of watchTurn.
	maxWatches = 1024
	watchTurn  = 30 * time.Second
	// outagePause lies between attempts to reach a cluster that is away.
	outagePause = 2 * time.Second
)

// job is one that the session follows. A job that is no array has one member.
type job struct {
	// info is as it was first seen.
	info    client.JobInfo
	members []member
	own     bool
	// firstOpen is the index of the first member that has not ended.
	firstOpen int
}

// member is what the standard calls a job.
type member struct {
	job    *job
	index  int
	end    *end
	reaped bool
}

type end struct {
	state gridengine.State
	// task is nil if it never started.
	task *client.Task
	// lost is why the cluster will never say how it ended.
	lost error
}

func (m *member) id() gridengine.ID { return gridengine.TaskID(m.job.info, m.index) }

func (j *job) named(id gridengine.ID) []member {
	span := gridengine.SpanOf(j.info)
	switch {
	case !id.Tasks.IsArray():
		return j.members
	case span.Has(id.Tasks.First):
		return j.members[(id.Tasks.First-span.First)/span.Step:][:1]
	}
	return nil
}

// follow watches a job from now on, so that its end is known even if the cluster has forgotten it by the time of a wait.
func (s *Session) follow(info client.JobInfo, own bool) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.jobs[info.ID]; j != nil {
		return j
	}
	j := &job{info: info, own: own, members: make([]member, info.TaskCount)}
	for i := range j.members {
		j.members[i] = member{job: j, index: i}
	}
	if s.jobs[info.ID] = j; own {
		s.own, s.unreaped = append(s.own, j), s.unreaped+len(j.members)
	}
	go s.watch(j)
	return j
}

// find returns the members that an ID names. They may be from another session.
func (s *Session) find(text string) ([]member, error) {
	id, err := parseID(text)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	j := s.jobs[id.Job]
	s.mu.Unlock()
	if j == nil {
		info, err := s.cluster.Job(s.ctx, id.Job)
		if err != nil {
			return nil, err
		}
		j = s.follow(info, false)
	}
	members := j.named(id)
	if len(members) == 0 {
		return nil, Errorf(InvalidJob, "job %d has no member %s", id.Job, id)
	}
	return members, nil
}

func (s *Session) watch(j *job) {
	for s.ctx.Err() == nil {
		s.watches <- struct{}{}
		turn, cancel := context.WithTimeout(s.ctx, watchTurn)
		info, err := s.cluster.Wait(turn, j.info.ID)
		cancel()
		if err == nil {
			err = s.record(s.ctx, j, info, true)
		}
		<-s.watches
		switch {
		case err == nil:
			return
		case passing(err):
			select {
			case <-time.After(outagePause):
			case <-s.ctx.Done():
			}
		default:
			for i := range j.members {
				s.finish(&j.members[i], &end{lost: err})
			}
			return
		}
	}
}

// passing reports whether an error says nothing about the job itself.
func passing(err error) bool {
	return errors.Is(err, client.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

func (s *Session) firstOpen(j *job) (index int, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return j.firstOpen, j.firstOpen < len(j.members)
}

// look asks the cluster which of a job's members have ended.
func (s *Session) look(ctx context.Context, j *job) error {
	if _, open := s.firstOpen(j); !open {
		return nil
	}
	info, err := s.cluster.Job(ctx, j.info.ID)
	if err != nil || info.ExitCode == nil && info.TasksFinished == 0 && info.Cancelled == nil {
		return err
	}
	return s.record(ctx, j, info, false)
}

// record notes the members that have ended. With gone, the cluster waits for none of them any more.
func (s *Session) record(ctx context.Context, j *job, info client.JobInfo, gone bool) error {
	first, open := s.firstOpen(j)
	if !open {
		return nil
	}
	started := map[int]*client.Task{}
	for task, err := range s.cluster.TasksBetween(ctx, info.ID, client.Range{First: uint32(first), Last: uint32(len(j.members) - 1)}) {
		if err != nil {
			return err
		}
		task.Running = task.Running && !gone
		started[task.Index] = &task
	}
	for i := first; i < len(j.members); i++ {
		if state := gridengine.TaskState(info, i, started[i]); state.Over() {
			s.finish(&j.members[i], &end{state: state, task: started[i]})
		}
	}
	return nil
}

func (s *Session) finish(m *member, how *end) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.end != nil {
		return
	}
	j := m.job
	if m.end = how; j.own {
		s.ended = append(s.ended, m)
	}
	for j.firstOpen < len(j.members) && j.members[j.firstOpen].end != nil {
		j.firstOpen++
	}
	s.announce()
}

// announce needs the lock.
func (s *Session) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}
