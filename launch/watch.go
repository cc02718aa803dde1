package launch

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// eventTarget is the size at which a RunEvent is cut.
const eventTarget = 1 << 20

// Watch is a client's view of its job. Tasks start only while a job is watched.
// A client that falls behind is told each task's latest state, so the backlog has a bound.
type Watch struct {
	coordinator *Coordinator
	job         *job
	accepted    *wire.Accepted
	holder      session.Identity
	granted     time.Time
	bell        mailbox.Bell

	mu      sync.Mutex
	order   []uint32
	pending map[uint32]*wire.TaskEvent
	ended   *wire.Job
}

func (c *Coordinator) watch(j *job, holder session.Identity) *Watch {
	j.watch = &Watch{
		coordinator: c, job: j, holder: holder, bell: mailbox.NewBell(), pending: map[uint32]*wire.TaskEvent{},
		accepted: j.accepted(),
	}
	c.review(j)
	c.touched[j] = true
	return j.watch
}

func (j *job) accepted() *wire.Accepted {
	return &wire.Accepted{Job: j.record.Id, Tasks: uint32(j.layout.Tasks()), Ordered: j.layout.Ordered(), Stdin: j.layout.Stdin()}
}

// Resume watches a job again, from the start of every task that is not known to be printed.
func (c *Coordinator) Resume(id uint64, holder session.Identity) (*Watch, error) {
	var w *Watch
	err := c.ask(func() error {
		j := c.jobs[id]
		if j == nil || j.layout == nil || j.record.Detached {
			return state.ErrLapsed
		}
		w = c.watch(j, holder)
		for _, t := range j.tasks {
			if t.record.Attempts > 0 {
				t.streams[0].told, t.streams[1].told = 0, 0
				j.untold.add(t)
			}
		}
		c.change(j, 0)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Close stops watching.
func (w *Watch) Close() {
	w.coordinator.inbox.Put(func() {
		if w.job.watch == w {
			w.job.watch = nil
			w.coordinator.review(w.job)
		}
	})
}

// tell passes on what has been committed.
func (c *Coordinator) tell(j *job) {
	ended := j.record.Over() && (len(j.attempts) == 0 || j.overdue || j.released)
	if ended && !j.hushed {
		j.hushed = true
		close(j.quiet)
		c.wakeFollowers(j.record)
	}
	defer j.untold.clear()
	w := j.watch
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for t := range j.untold.all() {
		earlier := w.pending[t.record.Index]
		if earlier == nil {
			w.order = append(w.order, t.record.Index)
		}
		w.pending[t.record.Index] = c.event(t, earlier)
	}
	if ended {
		w.ended = j.record
	}
	w.bell.Ring()
}

// event describes a task. It replaces earlier, which the client has not seen.
func (c *Coordinator) event(t *task, earlier *wire.TaskEvent) *wire.TaskEvent {
	event := &wire.TaskEvent{Task: proto.CloneOf(t.record), Source: t.source().file.GetPath(), FragmentIndex: t.source().index}
	if node, _ := c.roster.Up(t.record.Node); node != nil {
		event.Address = node.Address
	}
	describe := func(s *stream, earlier *wire.Stream) *wire.Stream {
		if s.size == 0 {
			return nil
		}
		from := s.told
		if earlier != nil {
			from = min(from, int(earlier.HeadOffset))
		}
		s.told = len(s.head)
		return &wire.Stream{Size: s.size, HeadOffset: int64(from), Head: s.head[from:]}
	}
	event.Stdout, event.Stderr = describe(&t.streams[0], earlier.GetStdout()), describe(&t.streams[1], earlier.GetStderr())
	return event
}

// Next waits for news. The last event has the job's end.
func (w *Watch) Next(ctx context.Context) (*wire.RunEvent, error) {
	event := &wire.RunEvent{}
	for {
		if w.take(event); event.Tasks != nil || event.Ended != nil || time.Since(w.granted) > session.GrantRenewal {
			break
		}
		select {
		case <-w.bell:
		case <-time.After(session.GrantRenewal):
		case <-w.coordinator.stopped:
			return nil, errStopped
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	var err error
	if time.Since(w.granted) > session.GrantRenewal {
		event.Accepted, w.granted = proto.CloneOf(w.accepted), time.Now()
		event.Accepted.Grant, err = w.coordinator.authority.Sign(w.holder, &wire.Grant{Job: w.accepted.Job})
	}
	return event, err
}

func (w *Watch) take(event *wire.RunEvent) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for size := 0; len(w.order) > 0 && size < eventTarget; w.order = w.order[1:] {
		next := w.pending[w.order[0]]
		delete(w.pending, w.order[0])
		event.Tasks = append(event.Tasks, next)
		size += proto.Size(next)
	}
	if len(w.order) == 0 {
		event.Ended, w.ended = w.ended, nil
	}
}

// Hear takes what the client says of its job.
func (w *Watch) Hear(request *wire.RunRequest) {
	c, j := w.coordinator, w.job
	c.inbox.Put(func() {
		if j.gone {
			return
		}
		if request.Abort != nil {
			c.abort(j, request.Abort.Fault.Err())
		}
		if request.Blocked != nil {
			j.blocked = *request.Blocked
			c.lendResting(j)
		}
		for _, index := range request.Printed {
			c.printed(j, j.tasks[int(index)])
		}
		for _, lost := range request.Lost {
			if owner, t := c.current(lost.Id.Key()); owner == j && lost.Fault != nil {
				c.outputLost(j, t, wire.AsFault(lost.Fault))
			}
		}
	})
}

func (c *Coordinator) printed(j *job, t *task) {
	if t == nil || t.record.Outcome == nil {
		return
	}
	j.dropOutput(t)
	delete(j.tasks, int(t.record.Index))
	j.untold.remove(t)
	if n := c.nodes[t.record.Node]; n != nil {
		c.forget(n, j.key(t))
	}
	c.touched[j] = true
}

// outputLost runs a task again. If its node is gone, so is the output of the later tasks that ran there.
func (c *Coordinator) outputLost(j *job, t *task, fault *wire.Fault) {
	if t.attempt == nil && t.record.Outcome == nil {
		return
	}
	node, session := c.roster.Up(t.record.Node)
	if j.layout.Ordered() && (session == 0 || node.Incarnation != t.record.Incarnation) {
		for _, later := range j.tasks {
			if later.mustPull && later.record.Index > t.record.Index && later.record.Incarnation == t.record.Incarnation {
				c.setback(j, later, fault)
			}
		}
	}
	c.setback(j, t, fault)
}
