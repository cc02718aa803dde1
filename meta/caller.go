package meta

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"sync"

	"google.golang.org/grpc"

	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/meta/consensus"
	"gridfield/meta/state"
)

// caller is who made a call, and in which term.
type caller struct {
	*term
	id      session.Identity
	user    string
	account *wire.User
	// task is set when a task acts for the user.
	task *wire.AttemptID
	// request is the same for a call and its retries.
	request []byte
}

type callerKey struct{}

func callerOf(ctx context.Context) *caller { return ctx.Value(callerKey{}).(*caller) }

// admit lets a call through if this server leads and the caller may make it. The call ends with the term.
func (s *Server) admit(ctx context.Context, method string, call func(context.Context) error) error {
	t, _ := s.current()
	// A commit is its own proof of leadership, for all that was read before it.
	commits := method == wire.Meta_Change_FullMethodName
	if t == nil || !commits && s.Group.Verify() != nil {
		return session.ErrNotServed
	}
	err := s.serveCall(ctx, t, method, call)
	if err != nil && (t.ctx.Err() != nil || errors.Is(err, consensus.ErrNotLeading) || commits && s.Group.Verify() != nil) {
		return session.ErrNotServed
	}
	return wire.ToStatus(err)
}

func (s *Server) serveCall(ctx context.Context, t *term, method string, call func(context.Context) error) error {
	c, err := s.identify(ctx, t, method)
	if err != nil {
		return err
	}
	c.request = requestKey(session.RequestID(ctx), c.user, method)
	ctx, cancel := context.WithCancel(context.WithValue(ctx, callerKey{}, c))
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	// The call is listed before the user is looked up, so that a removal cannot come between the two unseen.
	defer t.calls.add(c, cancel)()
	if err = s.lookUp(c); err == nil {
		err = call(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return cmp.Or(s.lookUp(c), err)
	}
	return err
}

// requestKey keeps a client from claiming the receipt of another user, or of another kind of call.
func requestKey(id []byte, user, method string) []byte {
	if id == nil {
		return nil
	}
	sum := sha256.Sum256([]byte(string(id) + method + "\x00" + user))
	return sum[:wire.RequestIDSize]
}

// receipt returns what came of an earlier try of the call, or nil.
func (s *Server) receipt(c *caller) (*wire.Receipt, error) {
	return state.Read(s.Group.State, func(tx *state.Tx) (*wire.Receipt, error) { return tx.Receipt(c.request), nil })
}

// noteRemoval leaves a receipt ahead of a removal that leaves none itself. A retry that finds the thing gone has then succeeded.
func (s *Server) noteRemoval(c *caller) error {
	_, err := s.Group.CommitOnce(c.request, c.user, &wire.Op{Op: &wire.Op_Collect{}})
	return err
}

func (s *Server) identify(ctx context.Context, t *term, method string) (*caller, error) {
	id, token := session.Caller(ctx)
	c := &caller{term: t, id: id}
	switch joining := method == wire.Meta_Join_FullMethodName; {
	case method == wire.MetaGroup_Enrol_FullMethodName, method == wire.MetaGroup_Rejoin_FullMethodName:
		if id.Enrols() != "" {
			c.user = id.Name
			return c, nil
		}
	case method == wire.MetaGroup_TakeSeat_FullMethodName:
		if id.Role == session.Meta {
			return c, nil
		}
	case method == wire.Meta_Leave_FullMethodName:
		if id.Role == session.Node {
			return c, nil
		}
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

// lookUp refuses a user who has been removed, or a profile from before that.
func (s *Server) lookUp(c *caller) error {
	if c.id.IsDaemon() {
		return nil
	}
	return s.Group.State.View(func(tx *state.Tx) error {
		account := tx.Account(c.user)
		if c.id.Enrols() != "" && (account == nil || account.Serial != c.id.Serial) {
			return wire.Faultf(wire.Fault_DENIED, "the token was made by %s, who has since been removed; an admin makes another with: gf token", c.user)
		} else if account == nil || c.id.Role == session.User && account.Serial != c.id.Serial {
			return wire.Faultf(wire.Fault_DENIED, "this profile of user %s is no longer valid; ask an admin for a new one", c.user)
		}
		if c.account == nil {
			c.account = account
		}
		return nil
	})
}

// openCalls lets all of a user's calls be ended.
type openCalls struct {
	mu      sync.Mutex
	cancels map[*caller]func()
}

func (o *openCalls) add(c *caller, cancel func()) (remove func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cancels == nil {
		o.cancels = map[*caller]func(){}
	}
	o.cancels[c] = cancel
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.cancels, c)
	}
}

func (o *openCalls) end(user string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for c, cancel := range o.cancels {
		if c.user == user {
			cancel()
		}
	}
}

func (s *Server) interceptCall(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	err = s.admit(ctx, info.FullMethod, func(ctx context.Context) error {
		reply, err = handler(ctx, request)
		return err
	})
	return reply, err
}

func (s *Server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if info.FullMethod == wire.MetaGroup_Pulse_FullMethodName {
		return handler(service, stream)
	}
	return s.admit(stream.Context(), info.FullMethod, func(ctx context.Context) error {
		return handler(service, admittedStream{stream, ctx})
	})
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }
