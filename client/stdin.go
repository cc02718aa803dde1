package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"gridfield/internal/blocks"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// stdinReplayLimit is how much input is kept, to be given again to a task that runs again.
const stdinReplayLimit = 16 << 20

var errStdinGone = fmt.Errorf("task 0 cannot run again: it has read more than %d MiB of its standard input", stdinReplayLimit>>20)

// stdin passes the caller's input to each attempt of rank 0 in turn.
type stdin struct {
	client *Client
	feed   *feed
	ctx    context.Context
	chunks chan chunk

	// The attempt that is being fed. idle is closed when its goroutine is done with the fields below.
	attempt uint32
	stop    func()
	idle    chan struct{}

	kept  []chunk
	taken int
}

// chunk is the result of one read.
type chunk struct {
	data []byte
	err  error
}

func (c *Client) newStdin(ctx context.Context, source io.Reader, f *feed) *stdin {
	s := &stdin{client: c, feed: f, ctx: ctx, chunks: make(chan chunk), stop: func() {}, idle: make(chan struct{})}
	close(s.idle)
	go func() {
		buf := blocks.Get()
		defer blocks.Put(buf)
		for err := error(nil); err == nil; {
			var n int
			n, err = source.Read(buf[:])
			select {
			case s.chunks <- chunk{append([]byte(nil), buf[:n]...), err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return s
}

// follow feeds the latest attempt, for as long as it runs.
func (s *stdin) follow(a attempt) {
	if !a.running || a.id.Attempt != s.attempt {
		s.stop()
	}
	if !a.running || a.id.Attempt == s.attempt {
		return
	}
	ctx, stop := context.WithCancel(s.ctx)
	earlier, idle := s.idle, make(chan struct{})
	s.attempt, s.stop, s.idle = a.id.Attempt, stop, idle
	go func() {
		defer close(idle)
		<-earlier
		switch err := s.send(ctx, a); {
		case err == nil || ctx.Err() != nil || wire.IsKind(err, wire.Fault_LAPSED):
		case transfer.AtFault(err) != "":
			s.feed.lose(a.id, err)
		default:
			s.feed.abort(err)
		}
	}()
}

func (s *stdin) send(ctx context.Context, a attempt) error {
	if s.taken > stdinReplayLimit {
		return errStdinGone
	}
	// Most jobs are never given input, and should not pay for a connection.
	next := s.chunk(ctx, 0)
	if ctx.Err() != nil {
		return nil
	}
	request := &wire.StdioRequest{Grant: a.grant, Id: a.id}
	_, err := transfer.Upload(ctx, s.client.stdio, a.node, request, 0, func(send blocks.Sink) error {
		for i := 1; ; i, next = i+1, s.chunk(ctx, i) {
			if len(next.data) > 0 {
				if err := send(next.data, transfer.Unsummed); err != nil {
					return err
				}
			}
			if errors.Is(next.err, io.EOF) {
				return nil
			} else if next.err != nil {
				return fmt.Errorf("cannot read the standard input: %w", next.err)
			}
		}
	})
	return err
}

// chunk returns the chunk numbered i. Those that are not kept must be asked for in order.
func (s *stdin) chunk(ctx context.Context, i int) chunk {
	if i < len(s.kept) {
		return s.kept[i]
	}
	select {
	case next := <-s.chunks:
		if s.taken += len(next.data); s.taken <= stdinReplayLimit {
			s.kept = append(s.kept, next)
		}
		return next
	case <-ctx.Done():
		return chunk{err: ctx.Err()}
	}
}
