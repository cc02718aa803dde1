package transfer

import (
	"sync"
	"time"

	"gridfield/internal/session"
)

const (
	// nudge, as the CRC of an empty block, makes it no end mark, but nothing at all.
	nudge       = 1
	nudgePeriod = 10 * time.Millisecond
	// lull is long enough for a request that was on its way to arrive.
	lull = 100 * time.Millisecond
)

// Traffic is a server's connections, so that it can stop without breaking an exchange. The zero value is ready.
type Traffic struct {
	mu sync.Mutex
	// Each connection's lock is held during an exchange.
	conns map[*session.Conn]*sync.Mutex
	last  time.Time
}

// Track adds a connection. Each of its exchanges lasts from a call of begin to one of the function that this returns.
func (t *Traffic) Track(conn *session.Conn) (begin func() (end func()), forget func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conns == nil {
		t.conns = map[*session.Conn]*sync.Mutex{}
	}
	exchange := &sync.Mutex{}
	t.conns[conn], t.last = exchange, time.Now()
	end := func() {
		exchange.Unlock()
		t.mu.Lock()
		defer t.mu.Unlock()
		t.last = time.Now()
	}
	begin = func() func() {
		exchange.Lock()
		return end
	}
	return begin, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.conns, conn)
	}
}

// Divert is for a server that takes no new connection. It returns once there has been no exchange for a moment, or when patience is over.
//
// Meanwhile it nudges the idle connections. A pool drops one that has something to read, and dials anew; a peer that
// had just sent a request skips the nudge, and is served. Closing them would fail that request.
func (t *Traffic) Divert(patience time.Duration) {
	for began := time.Now(); time.Since(began) < patience; time.Sleep(nudgePeriod) {
		t.mu.Lock()
		for conn, exchange := range t.conns {
			if !exchange.TryLock() {
				t.last = time.Now()
				continue
			}
			_ = SendBlock(conn, nil, nudge)
			exchange.Unlock()
		}
		quiet := time.Since(t.last) > lull && time.Since(began) > lull
		t.mu.Unlock()
		if quiet {
			return
		}
	}
}
