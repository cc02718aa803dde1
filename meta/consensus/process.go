package consensus

import (
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"gridfield/internal/session"
	"gridfield/internal/version"
	"gridfield/internal/wire"
)

const maxIntroduction = 1 << 10

// processes knows which program each member runs. A member says so first on every connection for raft that it accepts.
type processes struct {
	own    *wire.Process
	mu     sync.Mutex
	byName map[string]*wire.Process
}

func newProcesses(self string) *processes {
	own := &wire.Process{Version: version.String(), Incarnation: rand.Uint64()}
	return &processes{own: own, byName: map[string]*wire.Process{self: own}}
}

func (p *processes) of(name string) *wire.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byName[name]
}

func (p *processes) hear(conn *session.Conn) error {
	process := &wire.Process{}
	_ = conn.SetReadDeadline(time.Now().Add(session.Patience))
	if err := session.ReadMessage(conn, process, maxIntroduction); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byName[conn.Peer.Name] = process
	return conn.SetReadDeadline(time.Time{})
}

func (s streams) Accept() (net.Conn, error) {
	conn, err := s.Inbox.Accept()
	if err == nil {
		// If this fails, so does raft's first read.
		_ = conn.(*session.Conn).SendMessage(s.processes.own)
	}
	return conn, err
}
