// Package meta is the metadata server: the calls of clients and nodes, answered by whichever member leads.
// It never carries file bytes.
package meta

import (
	"context"
	"log/slog"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"

	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/launch"
	"gridfield/meta/consensus"
	"gridfield/meta/repair"
	"gridfield/meta/roster"
)

// Config is what a server is assembled from.
type Config struct {
	Group       *consensus.Group
	Gossip      roster.Gossip
	Authority   *session.Authority
	Credentials *session.Credentials
	GossipKey   []byte
	// Owner is the first user, and an admin.
	Owner string
	// Handshakes counts those that other daemons have made with this one.
	Handshakes func() uint64
}

// Server answers calls.
type Server struct {
	wire.UnimplementedMetaServer
	wire.UnimplementedMetaGroupServer
	Config

	mu   sync.Mutex
	term *term
	// changed is closed and replaced when a term begins or ends, or the members change.
	changed chan struct{}
	// naming is held alone from the check of a tree's removal to its commit, and shared by changes that move names.
	naming sync.RWMutex
	// enrolling keeps a node and a metadata server from taking one name.
	enrolling sync.Mutex
	surveys   singleflight.Group
	// leaving keeps two nodes that have the only copies of a fragment from each counting on the other.
	leaving sync.Mutex
}

// term is what exists only while this server leads.
type term struct {
	ctx     context.Context
	roster  *roster.Roster
	jobs    *launch.Coordinator
	repairs *repair.Repairer
	leases  *leases
	// expiries rings when what jobs keep may be due sooner.
	expiries mailbox.Bell
	// renewals rings when nodes' certificates may be due sooner.
	renewals mailbox.Bell
	calls    openCalls
}

// New returns a server that does not lead yet.
func New(config Config) *Server { return &Server{Config: config, changed: make(chan struct{})} }

// Serve answers the calls that arrive in inbox, until ctx ends.
func (s *Server) Serve(ctx context.Context, inbox *session.Inbox) error {
	calls := grpc.NewServer(append(session.CallServerOptions(), grpc.WaitForHandlers(true), grpc.ForceServerCodecV2(newCodec()),
		grpc.UnaryInterceptor(s.interceptCall), grpc.StreamInterceptor(s.interceptStream))...)
	wire.RegisterMetaServer(calls, s)
	wire.RegisterMetaGroupServer(calls, s)
	var serving errgroup.Group
	serving.Go(func() error { return calls.Serve(inbox) })
	serving.Go(func() error { return s.compact(ctx) })
	s.Group.Lead(ctx, s.lead)
	calls.Stop()
	s.Group.HandOver()
	return serving.Wait()
}

// ServeTree is the session.Handler for the links of the leader's children.
func (s *Server) ServeTree(conn *session.Conn) {
	t, _ := s.current()
	if t == nil {
		conn.Close()
		return
	}
	t.roster.Tree.Serve(conn)
}

// Roster waits until this server leads, and returns the nodes of that term. A simulation joins its own there.
func (s *Server) Roster(ctx context.Context) (*roster.Roster, error) {
	for {
		t, changed := s.current()
		if t != nil {
			return t.roster, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Server) lead(ctx context.Context) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	work, ctx := errgroup.WithContext(ctx)
	t := &term{ctx: ctx, expiries: mailbox.NewBell(), renewals: mailbox.NewBell()}
	var err error
	if t.roster, err = roster.New(ctx, s.Group, s.Gossip, s.Authority); err != nil {
		return err
	}
	defer t.roster.Tree.Close()
	if err := s.FollowLife(); err != nil {
		return err
	}
	if err := s.addOwner(); err != nil {
		return err
	}
	if t.repairs, err = repair.New(s.Group, t.roster); err != nil {
		return err
	}
	if t.jobs, err = launch.New(s.Group, t.roster, s.Authority); err != nil {
		return err
	}
	if t.leases, err = newLeases(s.Group.State, t.jobs.Release); err != nil {
		return err
	}
	work.Go(func() error { return t.jobs.Run(ctx) })
	work.Go(func() error { return s.collect(t) })
	work.Go(func() error { return s.expireJobs(t) })
	work.Go(func() error { return t.repairs.Run(ctx) })
	work.Go(func() error { return s.summon(t) })
	work.Go(func() error { return s.renewNodes(t) })
	s.setTerm(t)
	defer s.setTerm(nil)
	slog.Info("leading")
	return work.Wait()
}

func (s *Server) setTerm(t *term) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.term = t
	s.announce()
}

func (s *Server) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// current returns the term, which is nil unless this server leads.
func (s *Server) current() (t *term, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.term == nil || s.term.ctx.Err() != nil {
		return nil, s.changed
	}
	return s.term, s.changed
}
