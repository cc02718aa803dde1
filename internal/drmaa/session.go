package drmaa

import (
	"context"
	"sync"

	"gridfield/client"
	"gridfield/internal/gridengine"
)

// The IDs that stand for the jobs which the session has submitted.
const (
	AnyJob  = "DRMAA_JOB_IDS_SESSION_ANY"
	AllJobs = "DRMAA_JOB_IDS_SESSION_ALL"
)

// Session submits jobs and follows them. It is safe for concurrent use.
type Session struct {
	cluster *client.Client
	contact string
	ctx     context.Context
	cancel  context.CancelFunc
	// watches has a place for each call that waits for a job's end.
	watches chan struct{}

	mu   sync.Mutex
	jobs map[client.JobID]*job
	// own has the jobs that were submitted here, oldest first, and unreaped counts their members.
	own      []*job
	unreaped int
	// ended has their members in the order in which they ended. Some may have been reaped since.
	ended []*member
	// changed is closed and replaced when a member ends or is reaped.
	changed chan struct{}
}

func newSession(c *client.Client, contact string) *Session {
	s := &Session{
		cluster: c, contact: contact, watches: make(chan struct{}, maxWatches),
		jobs: map[client.JobID]*job{}, changed: make(chan struct{}),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *Session) close() {
	s.cancel()
	s.cluster.Close()
}

// Run submits one job, and returns its ID.
func (s *Session) Run(t *Template) (string, error) {
	ids, err := s.submit(t, gridengine.Span{})
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

// RunBulk submits an array, and returns the IDs of its members.
func (s *Session) RunBulk(t *Template, first, last, step int) ([]string, error) {
	if first < 1 || last < first || step < 1 {
		return nil, Errorf(InvalidArgument, "%d to %d in steps of %d: want a range that starts at 1 or above, and rises", first, last, step)
	}
	return s.submit(t, gridengine.Span{First: first, Last: last, Step: step})
}

func (s *Session) submit(t *Template, tasks gridengine.Span) ([]string, error) {
	spec, err := t.snapshot().job(s.ctx, s.cluster, tasks)
	if err != nil {
		return nil, err
	}
	info, err := s.cluster.Submit(s.ctx, spec)
	if err != nil {
		return nil, refusal(Denied, err)
	}
	j := s.follow(info, true)
	ids := make([]string, len(j.members))
	for i := range ids {
		ids[i] = j.members[i].id().String()
	}
	return ids, nil
}

// parseID takes a job, or one member of an array.
func parseID(text string) (gridengine.ID, error) {
	id, err := gridengine.ParseID(text)
	if err != nil || id.Tasks.First != id.Tasks.Last {
		return id, Errorf(InvalidJob, "%q: want a job such as 42 or 42.3", text)
	}
	return id, nil
}

// State is what drmaa_job_ps answers.
type State int

// The states that a job can have here.
const (
	Queued     State = 0x10
	SystemHeld State = 0x11
	UserHeld   State = 0x12
	Running    State = 0x20
	Done       State = 0x30
	Failed     State = 0x40
)

var states = map[gridengine.State]State{
	gridengine.Waiting: Queued, gridengine.Blocked: SystemHeld, gridengine.Held: UserHeld, gridengine.Running: Running,
	gridengine.Done: Done, gridengine.Failed: Failed, gridengine.Aborted: Failed,
}

// State returns a job's state, even after it has been reaped.
func (s *Session) State(text string) (State, error) {
	id, err := parseID(text)
	if err != nil {
		return 0, err
	}
	state, err := s.state(id)
	return states[state], err
}

// state answers from the session if it can, since the cluster keeps only its newest jobs.
func (s *Session) state(id gridengine.ID) (gridengine.State, error) {
	var known *member
	s.mu.Lock()
	if j := s.jobs[id.Job]; j != nil {
		if members := j.named(id); len(members) == 1 {
			known = &members[0]
		}
	}
	if known != nil && known.end != nil {
		defer s.mu.Unlock()
		return known.end.state, known.end.lost
	}
	s.mu.Unlock()
	status, err := gridengine.Lookup(s.ctx, s.cluster, id)
	if err == nil && known != nil && status.State.Over() {
		// A wait that follows must agree, even one of no time.
		s.finish(known, &end{state: status.State, task: status.Task})
	}
	return status.State, err
}
