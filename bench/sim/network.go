package sim

import (
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/launch/tree"
)

const maxPacket = 1 << 30

// attachment is one session of a node. A nil one does nothing.
type attachment struct {
	*node
	relay   *tree.Relay
	session uint64
	// It has a parent, or else a link to the leader.
	parent   *attachment
	link     *link
	children map[uint64]*attachment
	// fromParent is what its parent has for it.
	fromParent                tree.Outbox
	welcomed, flushing, ended bool
}

// attach reports whether the parent took the node.
func (n *node) attach(ticket *wire.Ticket, conn *session.Conn) bool {
	relay, hello, err := tree.NewRelay(ticket)
	if n.fail(err); err != nil {
		return false
	}
	a := &attachment{node: n, relay: relay, session: ticket.Session, children: map[uint64]*attachment{}}
	if conn != nil {
		a.link = &link{conn: conn}
		a.link.send(hello)
		go a.listen()
	} else if a.parent = n.byName[ticket.Parent.Name].attachment; a.parent == nil {
		return false
	} else if a.fromParent, err = a.parent.relay.Adopt(hello.Hello); err != nil {
		return false
	} else {
		a.parent.children[a.session] = a
	}
	n.attachment = a
	a.work(func() { n.introduce(relay) })
	time.AfterFunc(session.Patience, func() {
		n.inbox.Put(func() {
			if !a.welcomed {
				a.end()
			}
		})
	})
	return true
}

// end breaks the node's links. Its neighbours find out at once, as they do when a process dies.
func (a *attachment) end() {
	if a == nil || a.ended {
		return
	}
	if a.ended, a.attachment = true, nil; a.welcomed {
		a.connected--
	}
	if a.link != nil {
		a.link.conn.Close()
	} else if delete(a.parent.children, a.session); !a.parent.ended {
		a.parent.work(func() { a.parent.relay.Disown(a.session) })
	}
	for _, child := range a.children {
		child.end()
	}
	a.rejoin()
}

func (a *attachment) report(report *wire.Report) {
	if a != nil {
		a.fail(a.relay.Report(report))
	}
}

// charge runs do, and returns when the node would have done that and sent or received a number of packets.
func (a *attachment) charge(packets int, do func()) time.Duration {
	began := nodesCPU()
	do()
	return a.core.use(a.agenda.now, nodesCPU()-began+time.Duration(packets)*a.Packet)
}

// work runs do, and then sends whatever has gathered by the time that the node is free.
func (a *attachment) work(do func()) {
	if a == nil {
		do()
	} else if done := a.charge(0, do); !a.flushing {
		a.flushing = true
		a.agenda.add(done, a.flush)
	}
}

func (a *attachment) flush() {
	if a.flushing = false; a.ended {
		return
	}
	for _, packet := range a.relay.Up.Take() {
		if a.parent != nil {
			a.send(packet, a.Near, func(data []byte) { a.parent.receive(data, a) })
		} else {
			a.send(packet, a.distance(), func(data []byte) { a.toLeader(packet, len(data)) })
		}
	}
	for _, id := range slices.Sorted(maps.Keys(a.children)) {
		child := a.children[id]
		for _, packet := range child.fromParent.Take() {
			a.send(packet, a.Near, func(data []byte) { child.receive(data, nil) })
		}
	}
}

func (a *attachment) distance() time.Duration {
	if a.site == 0 {
		return a.Near
	}
	return a.Far
}

func (a *attachment) send(packet *wire.Packet, latency time.Duration, arrive func([]byte)) {
	var data []byte
	var err error
	ready := a.charge(1, func() { data, err = proto.Marshal(packet) })
	a.fail(err)
	a.agenda.add(a.port.use(ready, a.transmission(len(data)))+latency, func() { arrive(data) })
}

// receive takes a packet from a child or, with none, from above.
func (a *attachment) receive(data []byte, child *attachment) {
	if a.ended || child != nil && child.ended {
		return
	}
	var started []*task
	a.core.use(a.agenda.now, a.Packet)
	a.work(func() {
		var packet wire.Packet
		if a.fail(proto.Unmarshal(data, &packet)); child != nil {
			a.fail(a.relay.FromChild(&packet))
			return
		}
		a.fail(a.relay.FromParent(&packet, func(orders *wire.Orders, launches []*wire.Launch) {
			if !a.welcomed {
				a.welcomed = true
				a.connected++
			}
			started = append(started, a.obey(orders, launches)...)
		}))
	})
	for _, t := range started {
		a.agenda.add(a.core.free, func() { a.spawn(t) })
	}
}

// link is a real connection to the leader.
type link struct {
	mu   sync.Mutex
	conn *session.Conn
}

// send leaves a failure for the reader to find.
func (l *link) send(packet *wire.Packet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.conn.SendMessage(packet)
}

// listen hands the leader's packets to the nodes' thread, and keeps the link alive however busy that is.
func (a *attachment) listen() {
	done := make(chan struct{})
	defer close(done)
	go func() {
		for beat := time.Tick(session.Patience / 3); ; a.link.send(&wire.Packet{}) {
			select {
			case <-done:
				return
			case <-beat:
			}
		}
	}()
	for {
		packet := &wire.Packet{}
		if session.ReadMessage(a.link.conn, packet, maxPacket) != nil {
			a.inbox.Put(a.end)
			return
		} else if at := time.Now(); packet.Envelopes != nil {
			a.inbox.Put(func() { a.fromLeader(packet, at) })
		}
	}
}

// gate keeps the leader and the nodes from working at the same time.
type gate struct {
	waiting []func()
	// launches counts those that the leader has sent, the last of them at a real time.
	launches int
	last     time.Time
}

// pass runs do, now or when the gate is opened.
func (g *gate) pass(do func()) {
	if g == nil {
		do()
	} else {
		g.waiting = append(g.waiting, do)
	}
}

func (g *gate) open() {
	waiting := g.waiting
	g.waiting = nil
	for _, do := range waiting {
		do()
	}
}

func (a *attachment) fromLeader(packet *wire.Packet, at time.Time) {
	for _, envelope := range packet.Envelopes {
		if g := a.gate; g != nil && envelope.Attachments != nil {
			if g.launches++; at.After(g.last) {
				g.last = at
			}
		}
	}
	a.gate.pass(func() {
		data, err := proto.Marshal(packet)
		a.fail(err)
		a.agenda.add(a.sending.use(a.agenda.now, a.transmission(len(data)))+a.distance(), func() { a.receive(data, nil) })
	})
}

func (a *attachment) toLeader(packet *wire.Packet, size int) {
	a.lastArrival = a.receiving.use(a.agenda.now, a.transmission(size))
	a.gate.pass(func() { a.link.send(packet) })
}
