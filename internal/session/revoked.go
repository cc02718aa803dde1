package session

import (
	"sync"
	"time"
)

// Revocations keeps removed users and nodes away from a node, whatever grants they still hold.
type Revocations struct {
	// known is closed once the leader has said who they are.
	known     chan struct{}
	setKnown  func()
	mu        sync.Mutex
	revoked   map[string]bool
	connected map[*Conn]bool
}

// NewRevocations returns a list that lets nobody with a serial in until its first Add.
func NewRevocations() *Revocations {
	r := &Revocations{known: make(chan struct{}), revoked: map[string]bool{}, connected: map[*Conn]bool{}}
	r.setKnown = sync.OnceFunc(func() { close(r.known) })
	return r
}

// Add revokes identities, and closes their connections.
func (r *Revocations) Add(identities []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range identities {
		r.revoked[id] = true
	}
	for conn := range r.connected {
		if r.revoked[conn.Peer.String()] {
			conn.Close()
		}
	}
	r.setKnown()
}

// Count returns how many identities are revoked.
func (r *Revocations) Count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.revoked)
}

// Guard returns a handler that serves no revoked peer.
func (r *Revocations) Guard(handler Handler) Handler {
	return func(conn *Conn) {
		if conn.Peer.Serial == "" || r.admit(conn) {
			handler(conn)
		}
		conn.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.connected, conn)
	}
}

func (r *Revocations) admit(conn *Conn) bool {
	select {
	case <-r.known:
	case <-time.After(Patience):
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connected[conn] = true
	return !r.revoked[conn.Peer.String()]
}
