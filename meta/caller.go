package meta

import (
	"context"

	"google.golang.org/grpc"

	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// caller is who made a call, and in which term.
type caller struct {
	*term
	id   session.Identity
	user string
	// task is set when a task acts for the user.
	task *wire.AttemptID
}

type callerKey struct{}

func callerOf(ctx context.Context) *caller { return ctx.Value(callerKey{}).(*caller) }

// admit lets a call through if this server leads and the caller may make it. The call ends with the term.
func (s *Server) admit(ctx context.Context, method string, call func(context.Context) error) error {
	t, err := s.current(ctx)
	if err == nil {
		err = s.Group.Verify()
	}
	var c *caller
	if err == nil {
		c, err = s.identify(ctx, t, method)
	}
	if err == nil {
		ctx, cancel := context.WithCancel(context.WithValue(ctx, callerKey{}, c))
		defer cancel()
		defer context.AfterFunc(t.ctx, cancel)()
		if err = call(ctx); err != nil && t.ctx.Err() != nil {
			err = wire.Faultf(wire.Fault_UNAVAILABLE, "the metadata server stopped leading")
		}
	}
	return wire.ToStatus(err)
}

func (s *Server) identify(ctx context.Context, t *term, method string) (*caller, error) {
	id, token := session.Caller(ctx)
	c := &caller{term: t, id: id}
	switch joining := method == wire.Meta_Join_FullMethodName; {
	case joining && id.Role == session.Node:
		return c, nil
	case !joining && id.Role == session.User:
		c.user = id.Name
		return c, nil
	case !joining && id.Role == session.Task:
		if attempt, ok := s.Authority.CheckToken(token, id.Name); ok {
			var err error
			c.task = attempt.ID()
			c.user, err = t.jobs.UserOf(attempt)
			return c, err
		}
	}
	return nil, wire.Faultf(wire.Fault_DENIED, "%s may not make this call", id)
}

func (s *Server) interceptCall(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	err = s.admit(ctx, info.FullMethod, func(ctx context.Context) error {
		reply, err = handler(ctx, request)
		return err
	})
	return reply, err
}

func (s *Server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return s.admit(stream.Context(), info.FullMethod, func(ctx context.Context) error {
		return handler(service, admittedStream{stream, ctx})
	})
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }
