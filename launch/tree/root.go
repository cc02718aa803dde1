package tree

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"gridfield/internal/session"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

// Listener hears from the tree. Calls come one at a time, in order, and must not block or call the Root.
type Listener interface {
	// Attached brings a node's first report of a session.
	Attached(node *wire.Node, session uint64, parent string, report *wire.Report)
	Reported(node *wire.Node, session uint64, report *wire.Report)
	// Detached means that the session is over. The node may be well, and open another.
	Detached(node *wire.Node, session uint64)
}

// Root is the leader's end of the tree.
type Root struct {
	listener Listener
	born     time.Time
	mu       sync.Mutex
	fanout   int
	root     member
	sessions map[uint64]*member
	byName   map[string]*member
	sites    map[string]*site
	closed   bool
}

// NewRoot returns a tree with no nodes.
func NewRoot(fanout int, listener Listener) *Root {
	return &Root{
		listener: listener, born: wallclock.Now(), fanout: fanout,
		sessions: map[uint64]*member{}, byName: map[string]*member{}, sites: map[string]*site{},
	}
}

// Admit ends any session that the node has, and gives it a place for a new one.
func (r *Root) Admit(ctx context.Context, node *wire.Node) (*wire.Ticket, error) {
	a := &applicant{node: node, admitted: make(chan struct{})}
	r.mu.Lock()
	r.remove(r.byName[node.Name])
	if r.sites[node.Site] == nil {
		r.sites[node.Site] = &site{}
	}
	s := r.sites[node.Site]
	s.waiting = append(s.waiting, a)
	r.seat(s)
	r.mu.Unlock()
	select {
	case <-a.admitted:
		return a.ticket, a.err
	case <-ctx.Done():
		r.mu.Lock()
		defer r.mu.Unlock()
		if a.gaveUp = true; a.ticket != nil {
			r.remove(r.sessions[a.ticket.Session])
		}
		return nil, ctx.Err()
	}
}

// seat gives what room there is in a site to those that wait for it.
func (r *Root) seat(s *site) {
	for len(s.waiting) > 0 && s.findParent(&r.root, r.fanout) != nil {
		a := s.waiting[0]
		if s.waiting = s.waiting[1:]; !a.gaveUp {
			// Another call of the same node may have been given a place meanwhile.
			r.cut(r.byName[a.node.Name])
			a.ticket, a.err = r.add(s.findParent(&r.root, r.fanout), a.node)
			close(a.admitted)
		}
	}
}

// recount follows a change in the children that a member has in a site.
func (r *Root) recount(s *site, parent *member, change int) {
	if parent == &r.root {
		s.tops += change
	} else {
		s.offer(parent, len(parent.children) < r.fanout)
	}
}

func (r *Root) add(parent *member, node *wire.Node) (*wire.Ticket, error) {
	ticket := &wire.Ticket{
		Session: binary.BigEndian.Uint64(wire.RandomBytes(8)) | 1, Key: wire.RandomBytes(keySize), ParentSession: parent.session,
	}
	if parent.node != nil {
		ticket.Parent = parent.node.Peer()
	}
	m := &member{session: ticket.Session, node: node, parent: parent, depth: parent.depth + 1}
	var err error
	if m.down, m.up, err = channels(ticket); err != nil {
		return nil, err
	}
	parent.children = append(parent.children, m)
	r.recount(r.sites[node.Site], parent, +1)
	r.sessions[m.session], r.byName[node.Name] = m, m
	time.AfterFunc(session.Patience, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !m.attached {
			r.remove(r.sessions[m.session])
		}
	})
	return ticket, nil
}

func channels(ticket *wire.Ticket) (downward, upward *channel, err error) {
	if downward, err = newChannel(ticket.Key, down); err == nil {
		upward, err = newChannel(ticket.Key, up)
	}
	return downward, upward, err
}

// remove ends the sessions of m and all beneath it, and gives its place to another.
func (r *Root) remove(m *member) {
	if r.cut(m); m != nil {
		r.seat(r.sites[m.node.Site])
	}
}

// cut leaves the place empty. The nodes beneath find out because a node that loses its parent drops its children.
func (r *Root) cut(m *member) {
	if m == nil {
		return
	}
	s := r.sites[m.node.Site]
	m.parent.disown(m)
	r.recount(s, m.parent, -1)
	if m.link != nil {
		m.link.close()
	}
	for _, gone := range m.subtree() {
		s.offer(gone, false)
		delete(r.sessions, gone.session)
		delete(r.byName, gone.node.Name)
		if gone.attached && !r.closed {
			r.listener.Detached(gone.node, gone.session)
		}
	}
}

// Serve is the session.Handler for the links of the root's children.
func (r *Root) Serve(conn *session.Conn) {
	defer conn.Close()
	top, err := r.accept(conn)
	if err == nil {
		err = top.link.read(func(packet *wire.Packet) error { return r.receive(top, packet) })
		r.mu.Lock()
		r.remove(r.sessions[top.session])
		r.mu.Unlock()
	}
	slog.Info("a link ended", "peer", conn.Peer, "cause", err)
}

func (r *Root) accept(conn *session.Conn) (*member, error) {
	hello, err := readHello(conn)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.sessions[hello.Session]
	if r.closed || m == nil || m.depth != 1 || m.link != nil || m.node.Name != conn.Peer.Name {
		return nil, errors.New("its ticket is not current")
	}
	m.link = newLink(conn, newOutbox())
	return m, nil
}

func (r *Root) receive(top *member, packet *wire.Packet) error {
	items, err := unpack(packet)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, next := range items {
		m := r.sessions[max(next.lost, next.envelope.GetSession())]
		if m == nil {
			continue
		}
		if m.top() != top {
			return errors.New("it spoke for a node that is not beneath it")
		}
		if next.envelope == nil {
			r.remove(m)
			continue
		}
		var report wire.Report
		if err := m.up.open(next.envelope.Sealed, &report); err != nil {
			return err
		}
		first := !m.attached
		m.attached = true
		// The node waits for a first letter, which tells it that its ticket held.
		if first || report.Probe != 0 {
			r.post(Write(Delivery{Session: m.session, Orders: r.tellTime(report.Probe)}))
		}
		if !first {
			r.listener.Reported(m.node, m.session, &report)
			continue
		}
		r.listener.Attached(m.node, m.session, m.parent.node.GetName(), &report)
		s := r.sites[m.node.Site]
		s.offer(m, true)
		r.seat(s)
	}
	return nil
}

// tellTime answers a probe. The clock starts at the time of day, and does not jump when that is set.
func (r *Root) tellTime(probe int64) *wire.Orders {
	if probe == 0 {
		return nil
	}
	now := wallclock.Now()
	return &wire.Orders{Time: &wire.LeaderTime{Probe: probe, ClockNanos: r.born.UnixNano() + int64(now.Sub(r.born)), WallNanos: now.UnixNano()}}
}

// Evict ends a node's session, if it has one. The link at the top is closed, so that the node finds out.
func (r *Root) Evict(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.byName[name]; m != nil && m.attached {
		r.remove(m.top())
	} else {
		r.remove(m)
	}
}

// SetFanout reports whether the fan-out changes, which has every node rejoin.
func (r *Root) SetFanout(fanout int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if fanout == r.fanout {
		return false
	}
	r.fanout = fanout
	r.removeAll()
	return true
}

// Close ends every session, and tells the listener nothing more.
func (r *Root) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.removeAll()
}

func (r *Root) removeAll() {
	for _, m := range slices.Clone(r.root.children) {
		r.cut(m)
	}
	for _, s := range r.sites {
		r.seat(s)
	}
}
