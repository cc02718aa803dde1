package tree

import (
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// Branch is a node's part of the tree, for one session: its link up, and those of its children.
type Branch struct {
	session  uint64
	uplink   *link
	down, up *channel
	mu       sync.Mutex
	children map[uint64]*link
}

// NewBranch starts a session on a connection to the ticket's parent.
func NewBranch(conn *session.Conn, ticket *wire.Ticket) (*Branch, error) {
	b := &Branch{session: ticket.Session, children: map[uint64]*link{}}
	var err error
	if b.down, b.up, err = channels(ticket); err == nil {
		err = conn.SendMessage(&wire.Packet{Hello: &wire.Ticket{Session: ticket.Session, ParentSession: ticket.ParentSession}})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	b.uplink = newLink(conn)
	return b, nil
}

// Report sends a report to the leader. One goroutine at a time may call it.
func (b *Branch) Report(report *wire.Report) error {
	sealed, err := b.up.seal(report)
	if err == nil {
		b.uplink.outbox.Put(item{envelope: &wire.Envelope{Session: b.session, Sealed: sealed}})
	}
	return err
}

// Done is closed when the session ends.
func (b *Branch) Done() <-chan struct{} { return b.uplink.done }

// Close ends the session.
func (b *Branch) Close() { b.uplink.close() }

// Run relays the children's orders and passes this node's own to obey, until the session ends.
func (b *Branch) Run(obey func(*wire.Orders, []*wire.Launch)) error {
	unwelcome := time.AfterFunc(session.Patience, b.Close)
	defer unwelcome.Stop()
	return b.uplink.read(func(items []item) error {
		for _, own := range b.relay(items) {
			orders, launches, err := b.open(own)
			if err != nil {
				return err
			}
			unwelcome.Stop()
			obey(orders, launches)
		}
		return nil
	})
}

// relay sends items on their way down, and returns those that have arrived.
func (b *Branch) relay(items []item) (own []item) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var batches map[*link][]item
	for _, next := range items {
		route := next.envelope.GetRoute()
		if len(route) == 0 {
			own = append(own, next)
		} else if child := b.children[route[0]]; child != nil {
			if batches == nil {
				batches = map[*link][]item{}
			}
			next.envelope.Route = route[1:]
			batches[child] = append(batches[child], next)
		}
	}
	for child, batch := range batches {
		child.outbox.Put(batch...)
	}
	return own
}

func (b *Branch) open(own item) (*wire.Orders, []*wire.Launch, error) {
	var letter wire.Letter
	if err := b.down.open(own.envelope.GetSealed(), &letter); err != nil {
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

// Serve relays a child's reports until its link or this session ends.
func (b *Branch) Serve(conn *session.Conn) error {
	defer conn.Close()
	hello, err := readHello(conn)
	if err != nil {
		return err
	}
	b.mu.Lock()
	if hello.ParentSession != b.session || b.children[hello.Session] != nil {
		b.mu.Unlock()
		return errors.New("its ticket is not current")
	}
	child := newLink(conn)
	b.children[hello.Session] = child
	b.mu.Unlock()
	go func() {
		select {
		case <-b.Done():
			child.close()
		case <-child.done:
		}
	}()
	err = child.read(func(items []item) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		if slices.ContainsFunc(items, func(i item) bool { return i.lost == b.session || b.children[i.lost] != nil }) {
			return errors.New("it gave up a session that is not beneath it")
		}
		b.uplink.outbox.Put(items...)
		return nil
	})
	b.mu.Lock()
	delete(b.children, hello.Session)
	b.mu.Unlock()
	b.uplink.outbox.Put(item{lost: hello.Session})
	return err
}
