package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gridfield/internal/address"
	"gridfield/internal/wire"
)

const (
	// searchTick is how long the first server has before all are asked, and the pause between dials of one.
	searchTick = 100 * time.Millisecond
	// electionPatience outlasts an election that needs a second round.
	electionPatience = 3500 * time.Millisecond
	maxGreetingSize  = 64 << 10
)

// ErrNoServer is wrapped by the error of a call that no metadata server took.
var ErrNoServer = errors.New("cannot reach the metadata server")

// NoMajorityError says that some servers answer, but too few to elect a leader.
type NoMajorityError struct {
	Silent  []*wire.Member
	Members int
}

func (e *NoMajorityError) Error() string {
	if slices.ContainsFunc(e.Silent, func(m *wire.Member) bool { return !address.IsLoopback(m.Address) }) {
		return e.Summary() + "; start them with: gfd serve"
	}
	return e.Summary() + "; start them with: gf up"
}

// Lacks reports whether the named server is among the silent.
func (e *NoMajorityError) Lacks(name string) bool {
	return slices.ContainsFunc(e.Silent, func(m *wire.Member) bool { return m.Name == name })
}

// Summary is the error without its advice.
func (e *NoMajorityError) Summary() string {
	var silent []string
	for _, member := range e.Silent {
		silent = append(silent, member.Name+" ("+member.Address+")")
	}
	return fmt.Sprintf("the %d metadata servers have no majority: no answer from %s", e.Members, strings.Join(silent, ", "))
}

// Unwrap makes it an ErrNoServer, and a fault of the kind UNAVAILABLE.
func (e *NoMajorityError) Unwrap() []error {
	return []error{ErrNoServer, Unreachable(context.DeadlineExceeded)}
}

// response is the latest from one server: a greeting, or why there is none. conn is set if the server leads.
type response struct {
	address  string
	greeting *wire.Greeting
	conn     *Conn
	fault    *wire.Fault
}

// search is one attempt to find the leader.
type search struct {
	creds   *Credentials
	known   []string
	answers chan response
	asked   map[string]response
	// newest is the greeting with the highest term.
	newest *wire.Greeting
}

// findLeader asks the first server, then whichever it names, and all the others if that takes a while.
func (c *Credentials) findLeader(ctx context.Context, servers []string) (response, error) {
	if err := c.Expired(); err != nil {
		return response{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &search{creds: c, known: slices.Clone(servers), answers: make(chan response), asked: map[string]response{}}
	s.ask(ctx, servers[0])
	// Time is counted in ticks, so that none passes while this process is suspended.
	ticker := time.NewTicker(searchTick)
	defer ticker.Stop()
	for waited := time.Duration(0); waited < s.patience(); {
		select {
		case <-ctx.Done():
			return response{}, ctx.Err()
		case <-ticker.C:
			waited += searchTick
			s.ask(ctx, s.known...)
		case a := <-s.answers:
			if a.conn != nil {
				return a, nil
			} else if s.hear(ctx, a); s.allFailed() {
				return response{}, s.failure()
			}
		}
	}
	return response{}, s.failure()
}

// patience is longer for a lone server, which has no stand-in and may be replaying its log.
func (s *search) patience() time.Duration {
	if len(s.known) == 1 {
		return Patience
	}
	return electionPatience
}

func (s *search) ask(ctx context.Context, addresses ...string) {
	for _, address := range addresses {
		if _, asked := s.asked[address]; !asked {
			s.asked[address] = response{}
			go s.keepAsking(ctx, address)
		}
	}
}

func (s *search) keepAsking(ctx context.Context, address string) {
	for {
		err := s.listen(ctx, address)
		if err == nil || !s.tell(ctx, response{address: address, fault: Unreachable(err)}) {
			return
		}
		time.Sleep(searchTick)
	}
}

// listen passes on a server's greetings, and returns nil once it has handed over the connection.
func (s *search) listen(ctx context.Context, address string) error {
	conn, err := s.creds.Dial(ctx, address, AnyMeta, Calls)
	if err != nil {
		return err
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	for err == nil {
		a := response{address: address, greeting: &wire.Greeting{}}
		// In TLS 1.3, this read is also where a client learns that it was refused.
		if err = ReadMessage(conn, a.greeting, maxGreetingSize); err != nil {
			break
		}
		if a.greeting.Serves && keep() {
			a.conn = conn
		}
		if !s.tell(ctx, a) {
			err = ctx.Err()
		} else if a.conn != nil {
			return nil
		}
	}
	keep()
	conn.Close()
	return err
}

func (s *search) tell(ctx context.Context, a response) bool {
	select {
	case s.answers <- a:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *search) hear(ctx context.Context, a response) {
	s.asked[a.address] = a
	if len(a.greeting.GetMembers()) > 0 && a.greeting.Term >= s.newest.GetTerm() {
		s.newest = a.greeting
	}
	for _, address := range a.greeting.Addresses() {
		if !slices.Contains(s.known, address) {
			s.known = append(s.known, address)
		}
	}
	if leader := a.greeting.Member(a.greeting.GetLeader()); leader != nil {
		s.ask(ctx, leader.Address)
	} else {
		s.ask(ctx, s.known...)
	}
}

func (s *search) allFailed() bool {
	return !slices.ContainsFunc(s.known, func(address string) bool { return s.asked[address].fault == nil })
}

func (s *search) failure() error {
	if s.newest == nil || s.allFailed() {
		return s.nobodyAnswers()
	}
	voters := slices.DeleteFunc(slices.Clone(s.newest.Members), (*wire.Member).GetJoining)
	silent := slices.DeleteFunc(slices.Clone(voters), func(m *wire.Member) bool { return s.asked[m.Address].greeting != nil })
	if 2*len(silent) >= len(voters) {
		return &NoMajorityError{Silent: silent, Members: len(voters)}
	}
	if leader := s.newest.Member(s.newest.Leader); slices.Contains(silent, leader) {
		return fmt.Errorf("%w: %w", ErrNoServer, wire.Faultf(wire.Fault_UNAVAILABLE,
			"no answer from %s (%s), which the others follow; check the network between here and there", leader.Name, leader.Address))
	}
	return fmt.Errorf("%w: %w", ErrNoServer, wire.Faultf(wire.Fault_UNAVAILABLE, "a majority answers, but none of it leads; see the servers' logs"))
}

func (s *search) nobodyAnswers() error {
	silence := &NoAnswerError{Servers: s.known, Cause: Unreachable(context.DeadlineExceeded)}
	for _, server := range slices.Backward(s.known) {
		if fault := s.asked[server].fault; fault != nil {
			silence.Cause = fault
		}
	}
	return silence
}

// NoAnswerError says that no server could be talked to. Its cause is INVALID if they are of another version.
type NoAnswerError struct {
	Servers []string
	Cause   *wire.Fault
}

func (e *NoAnswerError) Error() string {
	var advice string
	switch {
	case e.Cause.Kind == wire.Fault_INVALID:
	case e.Cause.Kind == wire.Fault_DENIED:
		advice = "; does " + ProfileVariable + " name this cluster's profile?"
	case address.IsLoopback(e.Servers[0]):
		advice = "; is the cluster running? Start it with: gf up"
	default:
		advice = "; is the cluster running, and is that port open to this machine?"
	}
	return fmt.Sprintf("%v at %s: %v%s", ErrNoServer, strings.Join(e.Servers, ", "), e.Cause, advice)
}

// Unwrap makes it an ErrNoServer, and a fault of its cause's kind.
func (e *NoAnswerError) Unwrap() []error { return []error{ErrNoServer, e.Cause} }
