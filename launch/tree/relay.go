package tree

import (
	"errors"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

// Relay is what a node does with the packets of one session. It has no socket or goroutine: a Branch gives it those.
type Relay struct {
	// Up has what waits to go to the parent.
	Up       Outbox
	session  uint64
	down, up *channel
	mu       sync.Mutex
	children map[uint64]Outbox
}

// NewRelay returns the relay for a ticket, and the packet with which to greet the parent.
func NewRelay(ticket *wire.Ticket) (r *Relay, hello *wire.Packet, err error) {
	r = &Relay{Up: newOutbox(), session: ticket.Session, children: map[uint64]Outbox{}}
	r.down, r.up, err = channels(ticket)
	return r, &wire.Packet{Hello: &wire.Ticket{Session: ticket.Session, ParentSession: ticket.ParentSession}}, err
}

// Report sends a report to the leader. One goroutine at a time may call it.
func (r *Relay) Report(report *wire.Report) error {
	sealed, err := r.up.seal(report)
	if err == nil {
		r.Up.put(item{envelope: &wire.Envelope{Session: r.session, Sealed: sealed}})
	}
	return err
}

// FromParent passes on the children's orders, and then gives this node's own to obey.
func (r *Relay) FromParent(packet *wire.Packet, obey func(*wire.Orders, []*wire.Launch)) error {
	items, err := unpack(packet)
	if err != nil {
		return err
	}
	for _, own := range r.relay(items) {
		orders, launches, err := r.open(own)
		if err != nil {
			return err
		}
		obey(orders, launches)
	}
	return nil
}

// relay sends items on their way down, and returns those that have arrived.
func (r *Relay) relay(items []item) (own []item) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var batches map[Outbox][]item
	for _, next := range items {
		route := next.envelope.GetRoute()
		if len(route) == 0 {
			own = append(own, next)
		} else if child, known := r.children[route[0]]; known {
			if batches == nil {
				batches = map[Outbox][]item{}
			}
			next.envelope.Route = route[1:]
			batches[child] = append(batches[child], next)
		}
	}
	for child, batch := range batches {
		child.put(batch...)
	}
	return own
}

func (r *Relay) open(own item) (*wire.Orders, []*wire.Launch, error) {
	var letter wire.Letter
	if err := r.down.open(own.envelope.GetSealed(), &letter); err != nil {
		return nil, nil, err
	}
	if len(letter.Keys) != len(own.attachments) {
		return nil, nil, errors.New("a letter lost its attachments")
	}
	var launches []*wire.Launch
	for i, key := range letter.Keys {
		var err error
		if key.Orders {
			shared := &wire.Orders{}
			err = openAttachment(own.attachments[i], key, shared)
			proto.Merge(shared, letter.Orders)
			letter.Orders = shared
		} else {
			launch := &wire.Launch{}
			err = openAttachment(own.attachments[i], key, launch)
			launches = append(launches, launch)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return letter.Orders, launches, nil
}

// Adopt takes a child that has said hello, and returns what will wait to go to it.
func (r *Relay) Adopt(hello *wire.Ticket) (Outbox, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if hello.ParentSession != r.session || r.hasChild(hello.Session) {
		return Outbox{}, errors.New("its ticket is not current")
	}
	r.children[hello.Session] = newOutbox()
	return r.children[hello.Session], nil
}

func (r *Relay) hasChild(session uint64) bool {
	_, known := r.children[session]
	return known
}

// FromChild passes a child's reports on.
func (r *Relay) FromChild(packet *wire.Packet) error {
	items, err := unpack(packet)
	if err != nil || len(items) == 0 {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(items, func(i item) bool { return i.lost == r.session || r.hasChild(i.lost) }) {
		return errors.New("it gave up a session that is not beneath it")
	}
	r.Up.put(items...)
	return nil
}

// Disown tells the leader that a child's link has ended.
func (r *Relay) Disown(session uint64) {
	r.mu.Lock()
	delete(r.children, session)
	r.mu.Unlock()
	r.Up.put(item{lost: session})
}
