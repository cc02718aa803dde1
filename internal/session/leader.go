package session

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"gridfield/internal/wire"
)

const (
	// PulsePeriod is how often a leader greets a client that stays connected.
	PulsePeriod = 500 * time.Millisecond
	// pulseDelay spares a short command the stream of pulses.
	pulseDelay = 100 * time.Millisecond
)

// MetaConn calls whichever metadata server leads. It connects on first use, and follows a change of leader.
type MetaConn struct {
	wire.MetaClient
	Group wire.MetaGroupClient
	// OnRenewal, if set before use, has the certificate renewed when that is due, and hears of each new one.
	OnRenewal func(KeyPair)
	// OnServers, if set before use, hears of the members' addresses each time a leader is found.
	OnServers func([]string)

	creds    *Credentials
	token    string
	open     context.Context
	close    func()
	searches singleflight.Group

	mu      sync.Mutex
	servers []string
	line    *line
}

// line is one connection to one leader.
type line struct {
	calls   *grpc.ClientConn
	address string
	term    uint64
	// ctx ends with the line. Its cause is an ErrNoServer if there is no point in trying again.
	ctx context.Context
	end context.CancelCauseFunc
}

// DialMeta returns a connection to the group that servers, or some of them, belong to.
func (c *Credentials) DialMeta(servers []string, token string) *MetaConn {
	m := &MetaConn{creds: c, servers: servers, token: token}
	m.open, m.close = context.WithCancel(context.Background())
	m.MetaClient, m.Group = wire.NewMetaClient(retrier{m}), wire.NewMetaGroupClient(retrier{m})
	return m
}

// Connect finds the leader now, and not at the first call.
func (m *MetaConn) Connect(ctx context.Context) error {
	_, err := m.connect(ctx)
	return err
}

// Close ends every call.
func (m *MetaConn) Close() { m.close() }

// Servers returns the members' addresses, as last heard.
func (m *MetaConn) Servers() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.servers
}

// Leader returns the server that was last found leading, and in which term.
func (m *MetaConn) Leader() (address string, term uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.line == nil {
		return m.servers[0], 0
	}
	return m.line.address, m.line.term
}

func (m *MetaConn) learn(greeting *wire.Greeting) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(greeting.Members) > 0 {
		m.servers = greeting.Addresses()
	}
}

func (m *MetaConn) liveLine() *line {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.line == nil || m.line.ctx.Err() != nil {
		return nil
	}
	return m.line
}

// connect returns the line to the leader. Calls that need one at the same time share a search.
func (m *MetaConn) connect(ctx context.Context) (*line, error) {
	if l := m.liveLine(); l != nil {
		return l, nil
	}
	found := m.searches.DoChan("", func() (any, error) {
		if l := m.liveLine(); l != nil {
			return l, nil
		}
		leader, err := m.creds.findLeader(m.open, m.Servers())
		if err != nil {
			return nil, err
		}
		return m.adopt(leader)
	})
	select {
	case result := <-found:
		l, _ := result.Val.(*line)
		return l, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (m *MetaConn) adopt(leader response) (*line, error) {
	calls, err := callsOver(leader.conn, m.token)
	if err != nil {
		return nil, errors.Join(err, leader.conn.Close())
	}
	l := &line{calls: calls, address: leader.address, term: leader.greeting.Term}
	l.ctx, l.end = context.WithCancelCause(m.open)
	context.AfterFunc(l.ctx, func() {
		leader.conn.Close()
		calls.Close()
	})
	m.learn(leader.greeting)
	// A leader that has just moved lists its old address for a moment.
	if m.OnServers != nil && slices.Contains(m.Servers(), leader.address) {
		m.OnServers(m.Servers())
	}
	m.renew(l.ctx, calls, leader.greeting)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.line = l
	time.AfterFunc(pulseDelay, func() { m.watch(l) })
	return l, nil
}

// watch ends a line whose server has been replaced without a word, as one that is frozen or cut off is.
func (m *MetaConn) watch(l *line) {
	pulses := make(chan struct{}, 1)
	go m.takePulses(l, pulses)
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-pulses:
			continue
		case <-time.After(2 * PulsePeriod):
		}
		leader, err := m.creds.findLeader(l.ctx, m.Servers())
		if err == nil {
			leader.conn.Close()
			m.learn(leader.greeting)
		}
		if err != nil && len(pulses) == 0 || err == nil && leader.greeting.Term != l.term {
			l.end(err)
		}
	}
}

func (m *MetaConn) takePulses(l *line, pulses chan<- struct{}) {
	defer l.end(nil)
	stream, err := wire.NewMetaGroupClient(l.calls).Pulse(l.ctx, &wire.GroupRequest{})
	for err == nil {
		var greeting *wire.Greeting
		if greeting, err = stream.Recv(); err == nil {
			m.learn(greeting)
			select {
			case pulses <- struct{}{}:
			default:
			}
			m.renew(l.ctx, l.calls, greeting)
		}
	}
}

// Explain turns the error of a call into a fault that a user can act on. It keeps nil and io.EOF.
func (m *MetaConn) Explain(err error) error {
	packed, fromCall := status.FromError(err)
	if err == nil || errors.Is(err, io.EOF) || !fromCall {
		return err
	}
	address, _ := m.Leader()
	fault := wire.Faultf(wire.Fault_INTERNAL, "metadata server at %s: %s", address, packed.Message())
	switch packed.Code() {
	case codes.Canceled:
		return context.Canceled
	case codes.ResourceExhausted:
		return wire.Faultf(wire.Fault_LIMIT, "the request is larger than the limit of %d MiB", wire.MaxCallSize>>20)
	case codes.Unavailable, codes.DeadlineExceeded:
		fault.Kind = wire.Fault_UNAVAILABLE
	}
	return cmp.Or(wire.FromStatus(err), fault)
}
