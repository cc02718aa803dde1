package tree

import (
	"time"

	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// Branch is a node's part of the tree, for one session: its link up, and those of its children.
type Branch struct {
	*Relay
	uplink *link
}

// NewBranch starts a session on a connection to the ticket's parent.
func NewBranch(conn *session.Conn, ticket *wire.Ticket) (*Branch, error) {
	relay, hello, err := NewRelay(ticket)
	if err == nil {
		err = conn.SendMessage(hello)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Branch{Relay: relay, uplink: newLink(conn, relay.Up)}, nil
}

// Done is closed when the session ends.
func (b *Branch) Done() <-chan struct{} { return b.uplink.done }

// Close ends the session.
func (b *Branch) Close() { b.uplink.close() }

// Run relays the children's orders and passes this node's own to obey, until the session ends.
func (b *Branch) Run(obey func(*wire.Orders, []*wire.Launch)) error {
	unwelcome := time.AfterFunc(session.Patience, b.Close)
	defer unwelcome.Stop()
	return b.uplink.read(func(packet *wire.Packet) error {
		return b.FromParent(packet, func(orders *wire.Orders, launches []*wire.Launch) {
			unwelcome.Stop()
			obey(orders, launches)
		})
	})
}

// Serve relays a child's reports until its link or this session ends.
func (b *Branch) Serve(conn *session.Conn) error {
	defer conn.Close()
	hello, err := readHello(conn)
	if err != nil {
		return err
	}
	outbox, err := b.Adopt(hello)
	if err != nil {
		return err
	}
	defer b.Disown(hello.Session)
	child := newLink(conn, outbox)
	go func() {
		select {
		case <-b.Done():
			child.close()
		case <-child.done:
		}
	}()
	return child.read(b.FromChild)
}
