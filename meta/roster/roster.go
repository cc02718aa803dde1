// Package roster is the leader's knowledge of the nodes: who they are, whose session is open, and who is down.
package roster

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/launch/tree"
	"gridfield/meta/consensus"
	"gridfield/meta/state"
)

// Change is the kind of an Event.
type Change int

// A node is Ready while its session is open, and Away until it opens another or is committed as Lost.
const (
	Ready Change = iota
	Reported
	Away
	Lost
	// Drained means that it has begun or stopped draining.
	Drained
)

// Event is news of one node.
type Event struct {
	Change  Change
	Node    *wire.Node
	Session uint64
	Report  *wire.Report
}

// Gossip is the second opinion on a node whose session has broken.
type Gossip interface {
	// Address is where the nodes join it.
	Address() string
	// Answers probes a node now, and Gone reports whether the others have agreed that it failed.
	Answers(name, address string) bool
	Gone(name string) bool
}

// Roster lasts for one term of a leader.
type Roster struct {
	Tree *tree.Root
	// Events has, in order, all that concerns tasks; Inventories, the reports that ask about replicas.
	Events, Inventories *mailbox.Box[Event]
	// Changed rings when a node comes, goes or drains.
	Changed mailbox.Bell

	term      context.Context
	group     *consensus.Group
	gossip    Gossip
	authority *session.Authority
	rotation  atomic.Uint64

	mu     sync.Mutex
	byName map[string]*entry
	byID   map[uint32]*entry
	// ordered and census are nil when they are out of date.
	ordered []*entry
	census  *Census
	// away has the nodes that are up and have no session. settled is closed when the last of them leaves it.
	away    map[*entry]bool
	settled chan struct{}
	// version counts changes to who is up and where.
	version uint64
	// retiredHandshakes were counted by daemons that have since restarted.
	retiredHandshakes uint64
	errands           map[uint64]errand
	lastErrand        uint64
}

type entry struct {
	// commit orders this node's joins and its being declared down.
	commit sync.Mutex
	// The rest is guarded by the roster's mu. Messages are replaced, never changed.
	node    *wire.Node
	peer    *wire.Peer
	usage   *wire.Usage
	session uint64
	// ended is closed with the session.
	ended    chan struct{}
	parent   string
	draining bool
	// downSince is the start of the term, for a node that was down before it.
	downSince time.Time
	// grace is how long it may be away before it is probed.
	grace time.Duration
	// visit counts joins and sessions, so that a watch knows when its absence is over.
	visit uint64
}

// New returns a roster in which every node that was up is away.
func New(term context.Context, group *consensus.Group, members Gossip, authority *session.Authority) (*Roster, error) {
	r := &Roster{
		Events: mailbox.New[Event](), Inventories: mailbox.New[Event](), Changed: mailbox.NewBell(),
		term: term, group: group, gossip: members, authority: authority,
		byName: map[string]*entry{}, byID: map[uint32]*entry{}, away: map[*entry]bool{},
		// No result of another term's errand may pass for one of these.
		errands: map[uint64]errand{}, lastErrand: rand.Uint64(),
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r, group.State.View(func(tx *state.Tx) error {
		for node := range tx.Nodes() {
			e := &entry{node: node, peer: node.Peer(), downSince: time.Now()}
			r.byName[node.Name], r.byID[node.Id] = e, e
			r.announce(e)
		}
		for e := range r.away {
			r.watch(e, electionGrace)
		}
		for drain := range tx.Drains() {
			r.byName[drain.Node].draining = true
		}
		settings, err := tx.Settings()
		r.Tree = tree.NewRoot(settings.Fanout, listener{r})
		return err
	})
}

// Join records a node, and gives it a place in the tree.
func (r *Roster) Join(ctx context.Context, claim *wire.Node) (*wire.Welcome, error) {
	node, err := r.record(claim)
	if err != nil {
		return nil, err
	}
	ticket, err := r.Tree.Admit(ctx, node)
	return &wire.Welcome{Ticket: ticket, GossipAddress: r.gossip.Address()}, err
}

// announce follows every change to a node's record, session or draining.
func (r *Roster) announce(e *entry) {
	r.census = nil
	r.Changed.Ring()
	if e.session == 0 && e.ended != nil {
		close(e.ended)
		e.ended = nil
	}
	if e.node != nil && !e.node.Down && e.session == 0 {
		if r.away[e] = true; r.settled == nil {
			r.settled = make(chan struct{})
		}
	} else if delete(r.away, e); len(r.away) == 0 && r.settled != nil {
		close(r.settled)
		r.settled = nil
	}
}

// Settled waits until no node is away.
func (r *Roster) Settled(ctx context.Context) error {
	r.mu.Lock()
	settled := r.settled
	r.mu.Unlock()
	if settled == nil {
		return nil
	}
	select {
	case <-settled:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Up returns the node with that ID and its session, or nil if it is down or gone.
func (r *Roster) Up(id uint32) (node *wire.Node, session uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.byID[id]; e != nil && !e.node.Down {
		return e.node, e.session
	}
	return nil, 0
}

// Has reports whether a node is in the cluster, up or down.
func (r *Roster) Has(id uint32) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byID[id] != nil
}

// Known returns the node with that name.
func (r *Roster) Known(name string) (*wire.Node, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.byName[name]; e != nil && e.node != nil {
		return e.node, nil
	}
	return nil, NoNode(name)
}

// Named is Known for a node that must be up.
func (r *Roster) Named(name string) (*wire.Node, error) {
	node, err := r.Known(name)
	if node.GetDown() {
		return nil, wire.Faultf(wire.Fault_UNAVAILABLE, "node %s is down", name)
	}
	return node, err
}

// CanWork says why a node takes no new task, if so.
func (r *Roster) CanWork(name string) error {
	if _, err := r.Named(name); err != nil || !r.Draining(name) {
		return err
	}
	return wire.Faultf(wire.Fault_UNAVAILABLE, "node %s is being drained", name)
}

// NoNode refuses a name that no node has.
func NoNode(name string) error {
	return wire.Faultf(wire.Fault_NOT_FOUND, "there is no node %q; see: gf nodes", name)
}

// Version changes whenever a node comes, goes or moves.
func (r *Roster) Version() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.version
}

// Handshakes sums what the nodes have counted.
func (r *Roster) Handshakes() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	total := r.retiredHandshakes
	for _, e := range r.byID {
		total += e.usage.GetHandshakes()
	}
	return total
}
