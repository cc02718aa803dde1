package client

import (
	"context"
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// resumePatience is how long a job's client goes on looking for a leader.
const resumePatience = 2 * session.Patience

// feed is a running job's line to the leader. It never waits for its reader: news of a task replaces older news.
type feed struct {
	client *Client
	hangUp func()
	// bell rings when take has news. over is closed once there will be no more.
	bell         mailbox.Bell
	over, closed chan struct{}
	// wanted ends when the client says goodbye.
	wanted  context.Context
	goodbye func()
	outbox  mailbox.Bell

	mu      sync.Mutex
	news    news
	pending *wire.RunRequest
	aborted *wire.Abort
	blocked bool
	// calls counts the streams that were opened. What was said on a broken one may not have been heard.
	calls int
}

// news is what changed since the last take, and what is known of the job as a whole.
type news struct {
	accepted *wire.Accepted
	tasks    map[uint32]*taskNews
	ended    *wire.Job
	err      error
}

// taskNews is a task's latest state. Its streams' heads follow on from those of the last news.
type taskNews struct {
	*wire.TaskEvent
	call int
}

type runStream = grpc.BidiStreamingClient[wire.RunRequest, wire.RunEvent]

func (c *Client) follow(ctx context.Context, first *wire.RunRequest) *feed {
	ctx, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	f := &feed{
		client: c, hangUp: hangUp, bell: mailbox.NewBell(), outbox: mailbox.NewBell(),
		over: make(chan struct{}), closed: make(chan struct{}),
	}
	f.wanted, f.goodbye = context.WithCancel(ctx)
	go func() {
		defer close(f.closed)
		err := f.stayConnected(ctx, first)
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.news.ended == nil {
			f.news.err = err
			close(f.over)
			f.bell.Ring()
		}
	}()
	return f
}

func (f *feed) stayConnected(ctx context.Context, first *wire.RunRequest) error {
	for lastHeard := time.Now(); ; time.Sleep(reconnectPause) {
		heard, err := f.call(ctx, first)
		if heard {
			lastHeard = time.Now()
		}
		f.mu.Lock()
		job, givenUp := f.news.accepted.GetJob(), f.news.ended != nil || f.wanted.Err() != nil
		f.mu.Unlock()
		if job == 0 || givenUp || !wire.IsKind(err, wire.Fault_UNAVAILABLE) || time.Since(lastHeard) > resumePatience {
			return err
		}
		first = &wire.RunRequest{Resume: job}
	}
}

func (f *feed) call(ctx context.Context, first *wire.RunRequest) (heard bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := f.client.meta.Run(ctx)
	if err != nil {
		return false, f.client.meta.Explain(err)
	}
	// io.EOF means that Recv knows why.
	if err := stream.Send(first); err != nil && !errors.Is(err, io.EOF) {
		return false, f.client.meta.Explain(err)
	}
	f.mu.Lock()
	f.calls++
	f.mu.Unlock()
	if first.Resume != 0 {
		f.say(func(r *wire.RunRequest) { r.Abort, r.Blocked = f.aborted, new(f.blocked) })
	}
	go f.speak(stream)
	for ; ; heard = true {
		event, err := stream.Recv()
		if err != nil {
			return heard, f.client.meta.Explain(err)
		}
		f.hear(event)
	}
}

func (f *feed) speak(stream runStream) {
	for {
		select {
		case <-stream.Context().Done():
			return
		case <-f.wanted.Done():
			_ = stream.CloseSend()
			return
		case <-f.outbox:
		}
		f.mu.Lock()
		request := f.pending
		f.pending = nil
		f.mu.Unlock()
		if request != nil && stream.Send(request) != nil {
			return
		}
	}
}

func (f *feed) hear(event *wire.RunEvent) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.news.ended != nil {
		return
	}
	if event.Accepted != nil {
		f.news.accepted = event.Accepted
	}
	if f.news.tasks == nil {
		f.news.tasks = make(map[uint32]*taskNews, len(event.Tasks))
	}
	for _, task := range event.Tasks {
		if earlier := f.news.tasks[task.Task.Index]; earlier != nil && earlier.Task.Attempts == task.Task.Attempts {
			task.Stdout, task.Stderr = joinHeads(earlier.Stdout, task.Stdout), joinHeads(earlier.Stderr, task.Stderr)
		}
		f.news.tasks[task.Task.Index] = &taskNews{task, f.calls}
	}
	if f.news.ended = event.Ended; event.Ended != nil {
		close(f.over)
	}
	f.bell.Ring()
}

// joinHeads returns later, with the bytes that came before its head.
func joinHeads(earlier, later *wire.Stream) *wire.Stream {
	if earlier != nil && later != nil && later.HeadOffset == earlier.HeadOffset+int64(len(earlier.Head)) {
		later.HeadOffset, later.Head = earlier.HeadOffset, append(earlier.Head, later.Head...)
	}
	return later
}

func (f *feed) take() news {
	f.mu.Lock()
	defer f.mu.Unlock()
	taken := f.news
	f.news.tasks = nil
	return taken
}

func (f *feed) result() *wire.Job {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.news.ended
}

// say adds to the next message to the leader.
func (f *feed) say(add func(*wire.RunRequest)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.news.ended != nil {
		return
	}
	if f.pending == nil {
		f.pending = &wire.RunRequest{}
	}
	add(f.pending)
	f.outbox.Ring()
}

// abort ends the job: as cancelled if the caller or its reader lost interest, and else as failed.
func (f *feed) abort(cause error) {
	abort := &wire.Abort{}
	if !errors.Is(cause, context.Canceled) && !errors.Is(cause, syscall.EPIPE) {
		abort.Fault = wire.AsFault(cause)
	}
	f.say(func(r *wire.RunRequest) { r.Abort, f.aborted = abort, abort })
}

func (f *feed) rest(blocked bool) {
	f.say(func(r *wire.RunRequest) { r.Blocked, f.blocked = &blocked, blocked })
}

// close ends the job's lease.
func (f *feed) close() {
	f.goodbye()
	defer f.hangUp()
	select {
	case <-f.closed:
	case <-time.After(goodbyePatience):
	}
}

// lose tells the leader that an attempt cannot count, because the client cannot reach its streams.
func (f *feed) lose(id *wire.AttemptID, cause error) {
	f.say(func(r *wire.RunRequest) {
		r.Lost = append(r.Lost, &wire.LostOutput{Id: id, Fault: wire.AsFault(cause)})
	})
}
