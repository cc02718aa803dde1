package roster

import (
	"log/slog"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/session"
	"gridfield/internal/wire"
)

const (
	// electionGrace is how long nodes have to find a new leader, and joinGrace to use a ticket.
	electionGrace = 3 * time.Second
	joinGrace     = time.Second
	// A node that is away is down once it misses this many probes in a row, or has been away for maxAway.
	missedProbes = 3
	maxAway      = 3 * session.Patience
	probePause   = 100 * time.Millisecond
	// When many are away at once, as after an election, each node adds to the time that all have to return,
	// and each that is away to the pause between probes that are answered. So the leader is left free to take them in.
	awayPerNode  = 5 * time.Millisecond
	pausePerNode = 500 * time.Microsecond
)

// Enrol takes a name for a node that has no disk yet. It is down until it first joins.
func (r *Roster) Enrol(node *wire.Node) error {
	_, err := r.record(node)
	return err
}

// record commits what a node says of itself, if that is news.
func (r *Roster) record(claim *wire.Node) (*wire.Node, error) {
	r.mu.Lock()
	e := r.byName[claim.Name]
	if e == nil {
		e = &entry{}
		r.byName[claim.Name] = e
	}
	r.mu.Unlock()

	e.commit.Lock()
	defer e.commit.Unlock()
	r.mu.Lock()
	old := e.node
	r.mu.Unlock()
	node := old
	if claim.Id, claim.Down = old.GetId(), false; !proto.Equal(claim, old) {
		op := &wire.Op{Op: &wire.Op_JoinNode{JoinNode: claim}}
		if claim.Disk == "" {
			op.Op = &wire.Op_EnrolNode{EnrolNode: claim}
		}
		result, err := r.group.Commit("", op)
		if err != nil {
			return nil, err
		}
		node = result.Node
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if node != old {
		r.version++
	}
	if old == nil {
		r.ordered = nil
	} else if old.Id != node.Id {
		delete(r.byID, old.Id)
		r.Events.Put(Event{Change: Lost, Node: old})
	}
	if old.GetIncarnation() != node.Incarnation {
		r.retiredHandshakes += e.usage.GetHandshakes()
		e.usage = nil
	}
	e.node, e.peer, e.session, r.byID[node.Id] = node, node.Peer(), 0, e
	if node.Down {
		e.downSince = time.Now()
	} else {
		r.watch(e, joinGrace)
	}
	r.announce(e)
	return node, nil
}

// watch decides the fate of a node that is away. The broken session was the hint; gossip is the second opinion.
func (r *Roster) watch(e *entry, grace time.Duration) {
	e.visit++
	visit, node, since := e.visit, e.node, time.Now()
	patience := maxAway + time.Duration(len(r.byID))*awayPerNode
	stillAway := func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return e.visit == visit && r.term.Err() == nil
	}
	time.AfterFunc(grace, func() {
		// Nodes that went together are not all probed at the same instant.
		time.Sleep(rand.N(r.crowding() + 1))
		for missed := 0; stillAway(); time.Sleep(probePause) {
			if missed++; r.gossip.Answers(node.Name, node.GossipAddress) {
				missed = 0
			}
			dead := missed >= missedProbes || missed > 0 && r.gossip.Gone(node.Name)
			if (dead || time.Since(since) > patience) && r.declareDown(e, node, stillAway) {
				return
			} else if missed == 0 {
				time.Sleep(r.crowding())
			}
		}
	})
}

func (r *Roster) crowding() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Duration(len(r.away)) * pausePerNode
}

func (r *Roster) declareDown(e *entry, node *wire.Node, stillAway func() bool) bool {
	e.commit.Lock()
	defer e.commit.Unlock()
	if !stillAway() {
		return true
	}
	result, err := r.group.Commit("", &wire.Op{Op: &wire.Op_NodeDown{NodeDown: node.Name}})
	if err != nil {
		return false
	}
	slog.Warn("a node is down", "node", node.Name)
	r.mu.Lock()
	e.node, e.session, e.downSince = result.Node, 0, time.Now()
	r.version++
	r.Events.Put(Event{Change: Lost, Node: e.node})
	r.announce(e)
	r.mu.Unlock()
	// It may have attached during the commit. It has to join again to be up.
	r.Tree.Evict(node.Name)
	return true
}

// listener hears from the tree.
type listener struct{ *Roster }

// current returns the node's entry, unless the node has since joined anew or been declared down.
func (l listener) current(node *wire.Node) *entry {
	if e := l.byID[node.Id]; e != nil && e.node == node {
		return e
	}
	return nil
}

func (l listener) Attached(node *wire.Node, session uint64, parent string, report *wire.Report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.current(node); e != nil {
		e.session, e.parent, e.ended = session, parent, make(chan struct{})
		e.visit++
		l.pass(e, Event{Ready, node, session, report})
		l.announce(e)
	}
}

func (l listener) Reported(node *wire.Node, session uint64, report *wire.Report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.current(node); e != nil && e.session == session {
		l.pass(e, Event{Reported, node, session, report})
	}
}

func (l listener) pass(e *entry, event Event) {
	if event.Report.Usage != nil {
		e.usage = event.Report.Usage
	}
	l.takeResults(event)
	if event.Report.Inventory != nil {
		l.Inventories.Put(event)
	}
	if event.Change == Ready || event.Report.Tasks != nil || event.Report.Worlds != nil || event.Report.Restart != nil {
		l.Events.Put(event)
	}
}

func (l listener) Detached(node *wire.Node, session uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Events.Put(Event{Change: Away, Node: node, Session: session})
	if e := l.current(node); e != nil && e.session == session {
		e.session = 0
		l.watch(e, e.grace)
		l.announce(e)
	}
}
