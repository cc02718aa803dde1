package tree

import (
	"errors"
	"sync"
	"time"

	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

const (
	heartbeat = session.Patience / 3
	// A packet is cut when it passes packetTarget, so one more item always fits under maxPacket.
	packetTarget = 32 << 20
	maxPacket    = 4 * packetTarget
)

// item is an envelope with the attachments that it names, or news of a lost session.
type item struct {
	envelope    *wire.Envelope
	attachments [][]byte
	lost        uint64
}

// Outbox is what waits to cross a link. Whatever waits goes as one packet.
type Outbox struct{ items *mailbox.Box[item] }

func newOutbox() Outbox { return Outbox{mailbox.New[item]()} }

func (o Outbox) put(items ...item) { o.items.Put(items...) }

// Take empties the outbox.
func (o Outbox) Take() (packets []*wire.Packet) {
	for items := o.items.Take(); len(items) > 0; {
		var packet *wire.Packet
		packet, items = pack(items)
		packets = append(packets, packet)
	}
	return packets
}

// link is one edge of the tree.
type link struct {
	conn   *session.Conn
	outbox Outbox
	done   chan struct{}
	close  func()
}

func newLink(conn *session.Conn, outbox Outbox) *link {
	l := &link{conn: conn, outbox: outbox, done: make(chan struct{})}
	l.close = sync.OnceFunc(func() {
		close(l.done)
		conn.Close()
	})
	go l.write()
	return l
}

func (l *link) write() {
	defer l.close()
	idle := time.NewTimer(heartbeat)
	defer idle.Stop()
	for {
		select {
		case <-l.done:
			return
		case <-l.outbox.items.Bell:
		case <-idle.C:
		}
		packets := l.outbox.Take()
		if packets == nil {
			packets = []*wire.Packet{{}}
		}
		for _, packet := range packets {
			if l.conn.SendMessage(packet) != nil {
				return
			}
		}
		idle.Reset(heartbeat)
	}
}

// pack makes a packet of the first items, and returns the rest.
func pack(items []item) (*wire.Packet, []item) {
	packet := &wire.Packet{}
	numbers := map[*byte]uint32{}
	for size := 0; len(items) > 0 && size < packetTarget; items = items[1:] {
		next := items[0]
		if next.envelope == nil {
			packet.Lost = append(packet.Lost, next.lost)
			continue
		}
		next.envelope.Attachments = nil
		for _, attachment := range next.attachments {
			number, seen := numbers[&attachment[0]]
			if !seen {
				number = uint32(len(packet.Attachments))
				numbers[&attachment[0]] = number
				packet.Attachments = append(packet.Attachments, attachment)
				size += len(attachment)
			}
			next.envelope.Attachments = append(next.envelope.Attachments, number)
		}
		packet.Envelopes = append(packet.Envelopes, next.envelope)
		size += len(next.envelope.Sealed)
	}
	return packet, items
}

func unpack(packet *wire.Packet) ([]item, error) {
	items := make([]item, 0, len(packet.Envelopes)+len(packet.Lost))
	for _, envelope := range packet.Envelopes {
		next := item{envelope: envelope}
		for _, number := range envelope.Attachments {
			if int(number) >= len(packet.Attachments) || len(packet.Attachments[number]) == 0 {
				return nil, errors.New("an envelope names an attachment that is not there")
			}
			next.attachments = append(next.attachments, packet.Attachments[number])
		}
		items = append(items, next)
	}
	for _, lost := range packet.Lost {
		items = append(items, item{lost: lost})
	}
	return items, nil
}

func readPacket(conn *session.Conn) (*wire.Packet, error) {
	if err := conn.SetReadDeadline(time.Now().Add(session.Patience)); err != nil {
		return nil, err
	}
	var packet wire.Packet
	return &packet, session.ReadMessage(conn, &packet, maxPacket)
}

// read passes what arrives to handle until either fails, and closes the link.
func (l *link) read(handle func(*wire.Packet) error) error {
	defer l.close()
	for {
		packet, err := readPacket(l.conn)
		if err == nil {
			err = handle(packet)
		}
		if err != nil {
			return err
		}
	}
}

// readHello reads the first packet from a child.
func readHello(conn *session.Conn) (*wire.Ticket, error) {
	if conn.Peer.Role != session.Node {
		return nil, errors.New("only nodes join the tree")
	}
	packet, err := readPacket(conn)
	if err == nil && packet.Hello == nil {
		err = errors.New("a link must start with a hello")
	}
	return packet.GetHello(), err
}
