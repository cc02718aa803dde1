package meta

import (
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"gridfield/internal/session"
	"gridfield/internal/wire"
)

const (
	// greetingPeriod is how soon a waiting client hears from a follower that another member leads.
	greetingPeriod = 100 * time.Millisecond
	// summonsPeriod leaves the nodes whose session broke time to come by themselves.
	summonsPeriod = 300 * time.Millisecond
	maxNotices    = 64
)

// Greet returns the session.Handler for calls. It tells the client who leads, and passes it to serve if this server comes to.
func (s *Server) Greet(serve session.Handler) session.Handler {
	return func(conn *session.Conn) {
		for since := time.Now(); time.Since(since) < session.Patience; {
			t, changed := s.current()
			greeting := s.greeting()
			if greeting.Serves = t != nil; conn.SendMessage(greeting) != nil {
				break
			} else if greeting.Serves {
				serve(conn)
				return
			}
			select {
			case <-changed:
			case <-time.After(greetingPeriod):
			}
		}
		conn.Close()
	}
}

// Pulse implements wire.MetaGroupServer. It is not admitted as other calls are: it tells only what a greeting does.
func (s *Server) Pulse(_ *wire.GroupRequest, stream grpc.ServerStreamingServer[wire.Greeting]) error {
	for {
		t, changed := s.current()
		if t == nil {
			return session.ErrNotServed
		} else if err := stream.Send(s.greeting()); err != nil {
			return err
		}
		select {
		case <-stream.Context().Done():
			return nil
		case <-changed:
		case <-time.After(session.PulsePeriod):
		}
	}
}

// summon calls in the nodes that still listen to the last leader, which may be frozen or cut off.
func (s *Server) summon(t *term) error {
	for missing := true; missing; {
		select {
		case <-t.ctx.Done():
			return nil
		case <-time.After(summonsPeriod):
		}
		missing = s.notify(t, s.Group.Greeting(), func(n *wire.NodeStatus) bool { return !n.Node.Down && !n.Ready })
	}
	return nil
}

// announceMembers tells the nodes and the waiting clients who the members now are.
func (s *Server) announceMembers(t *term) *wire.Greeting {
	s.mu.Lock()
	s.announce()
	s.mu.Unlock()
	greeting := s.Group.Greeting()
	s.notify(t, greeting, func(n *wire.NodeStatus) bool { return !n.Node.Down })
	return greeting
}

// notify reports whether any node was chosen. One that misses the notice learns the same when it next joins.
func (s *Server) notify(t *term, greeting *wire.Greeting, chosen func(*wire.NodeStatus) bool) (some bool) {
	var notices errgroup.Group
	notices.SetLimit(maxNotices)
	for _, n := range t.roster.Nodes() {
		if chosen(n) {
			some = true
			notices.Go(func() error {
				// In a large cluster most have joined by the time that their turn comes.
				if _, joined := t.roster.Up(n.Node.Id); joined != 0 && !n.Ready {
					return nil
				}
				return s.Credentials.Notify(t.ctx, n.Node.Address, session.Identity{Role: session.Node, Name: n.Node.Name}, greeting)
			})
		}
	}
	_ = notices.Wait()
	return some
}
