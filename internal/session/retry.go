package session

import (
	"context"
	"errors"
	"hash/maphash"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

// maxRetries ends a call that one leader after another takes and drops.
const maxRetries = int(electionPatience / searchTick)

var errListingChanged = wire.Faultf(wire.Fault_UNAVAILABLE, "the metadata leader changed in mid-answer, and so did the answer; try again")

// retrier is the one place where calls are made again. Each keeps its request ID, by which the server applies it once.
type retrier struct{ *MetaConn }

// attempts is one call's way from leader to leader.
type attempts struct {
	meta   *MetaConn
	method string
	line   *line
	failed int
	sent   bool
}

// settle returns nil if a call that ended with err is to be made again, and else the error to report.
func (a *attempts) settle(ctx context.Context, err error) error {
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return err
	} else if closed := a.meta.open.Err(); closed != nil {
		return closed
	}
	if code := status.Code(err); code != codes.Unavailable && (code != codes.Canceled || a.line.ctx.Err() == nil) {
		return err
	}
	a.line.end(nil)
	if cause := context.Cause(a.line.ctx); errors.Is(cause, ErrNoServer) {
		return cause
	}
	if a.failed++; a.failed > maxRetries {
		return ErrNotServed
	} else if a.failed > 1 {
		time.Sleep(searchTick)
	}
	return nil
}

// run makes call on the leader's line until it has an answer, or there is no leader.
func (a *attempts) run(ctx context.Context, call func(*grpc.ClientConn) error) (err error) {
	for err == nil {
		if a.line, err = a.meta.connect(ctx); err != nil {
			break
		}
		a.sent = true
		if err = call(a.line.calls); err == nil {
			break
		}
		err = a.settle(ctx, err)
	}
	return err
}

func (r retrier) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	ctx = withRequestID(ctx)
	a := &attempts{meta: r.MetaConn, method: method}
	return a.doubt(a.run(ctx, func(calls *grpc.ClientConn) error {
		return calls.Invoke(ctx, method, request, reply, options...)
	}))
}

func (r retrier) NewStream(ctx context.Context, kind *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &retriedStream{attempts: attempts{meta: r.MetaConn, method: method}, ctx: withRequestID(ctx), dialogue: kind.ClientStreams}
	s.start = func(calls *grpc.ClientConn) (grpc.ClientStream, error) {
		return calls.NewStream(s.ctx, kind, method, options...)
	}
	if err := s.run(s.ctx, s.open); err != nil {
		return nil, err
	}
	// A lone server has no successor to check the replies against.
	s.resumable = !s.dialogue && len(r.Servers()) > 1
	return s, nil
}

// retriedStream starts over if it breaks before the first reply. After that, a listing goes on where it was,
// provided that the new leader's starts with the same replies; a dialogue is for its owner to resume.
type retriedStream struct {
	attempts
	ctx                 context.Context
	start               func(*grpc.ClientConn) (grpc.ClientStream, error)
	dialogue, resumable bool
	// replies counts those that were passed on, and digest sums them up.
	replies int
	digest  maphash.Hash
	scratch []byte

	// mu orders the sender against the receiver, which alone replaces the stream.
	mu sync.Mutex
	grpc.ClientStream
	sent            []any
	closed, replied bool
}

func (s *retriedStream) Context() context.Context { return s.ctx }

// open starts the stream, and says again what has been said.
func (s *retriedStream) open(calls *grpc.ClientConn) error {
	stream, err := s.start(calls)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ClientStream = stream
	for _, request := range s.sent {
		// If this fails, RecvMsg says why.
		_ = stream.SendMsg(request)
	}
	if s.closed {
		return stream.CloseSend()
	}
	return nil
}

func (s *retriedStream) SendMsg(request any) error {
	s.mu.Lock()
	stream, replied := s.ClientStream, s.replied
	if !replied {
		s.sent = append(s.sent, request)
	}
	s.mu.Unlock()
	if err := stream.SendMsg(request); replied || !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (s *retriedStream) CloseSend() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.ClientStream.CloseSend()
}

func (s *retriedStream) RecvMsg(into any) error {
	reply := into.(proto.Message)
	err := s.ClientStream.RecvMsg(reply)
	if err != nil {
		if err = s.settle(s.ctx, err); err == nil {
			err = s.resume(reply)
		}
	}
	if err != nil {
		return s.doubt(err)
	}
	s.mu.Lock()
	s.replied = true
	s.mu.Unlock()
	if isTransient(reply) {
		return nil
	} else if s.replies++; s.resumable {
		return s.sum(&s.digest, reply)
	}
	return nil
}

// resume gets the next reply from a new stream.
func (s *retriedStream) resume(reply proto.Message) error {
	if s.replies > 0 && !s.resumable {
		return ErrNotServed
	}
	return s.run(s.ctx, func(calls *grpc.ClientConn) error {
		if err := s.open(calls); err != nil {
			return err
		} else if err := s.skipRepeated(reply); err != nil {
			return err
		}
		return s.ClientStream.RecvMsg(reply)
	})
}

func (s *retriedStream) skipRepeated(reply proto.Message) error {
	var again maphash.Hash
	again.SetSeed(s.digest.Seed())
	for left := s.replies; left > 0; {
		if err := s.ClientStream.RecvMsg(reply); errors.Is(err, io.EOF) {
			return errListingChanged
		} else if err != nil {
			return err
		} else if isTransient(reply) {
			continue
		} else if err := s.sum(&again, reply); err != nil {
			return err
		}
		left--
	}
	if again.Sum64() != s.digest.Sum64() {
		return errListingChanged
	}
	return nil
}

// isTransient reports whether a reply only tells how far the work is, which may differ from try to try.
func isTransient(reply proto.Message) bool {
	progress, ok := reply.(interface{ Transient() bool })
	return ok && progress.Transient()
}

func (s *retriedStream) sum(digest *maphash.Hash, reply proto.Message) (err error) {
	s.scratch, err = proto.MarshalOptions{Deterministic: true}.MarshalAppend(s.scratch[:0], reply)
	_, _ = digest.Write(s.scratch)
	return err
}
