package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"gridfield/internal/wire"
)

const (
	maxIdle  = 64
	idleLife = time.Minute
)

// Pool keeps a bounded number of idle connections to nodes, for one protocol.
type Pool struct {
	creds    *Credentials
	protocol Protocol
	mu       sync.Mutex
	idle     []*idleConn // oldest first
}

type idleConn struct {
	*Conn
	address string
	expiry  *time.Timer
}

// NewPool returns an empty pool.
func (c *Credentials) NewPool(protocol Protocol) *Pool { return &Pool{creds: c, protocol: protocol} }

// Use lends a connection to exchange, and keeps it if that succeeds. Ending ctx breaks the connection.
func (p *Pool) Use(ctx context.Context, node *wire.Peer, exchange func(*Conn) error) error {
	conn, err := p.get(ctx, node)
	if err != nil {
		return wire.Blame(node.Name, Unreachable(err))
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err = exchange(conn)
	if stop() && err == nil {
		p.put(conn, node.Address)
	} else {
		conn.Close()
	}
	return err
}

func (p *Pool) get(ctx context.Context, node *wire.Peer) (*Conn, error) {
	want := Identity{Role: Node, Name: node.Name}
	for {
		conn := p.take(func(c *idleConn) bool { return c.address == node.Address && c.Peer.Name == node.Name })
		if conn == nil {
			return p.creds.Dial(ctx, node.Address, want, p.protocol)
		}
		if conn.socket.quiet() && conn.SetDeadline(time.Time{}) == nil {
			return conn, nil
		}
		conn.Close()
	}
}

func (p *Pool) take(match func(*idleConn) bool) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.idle, match)
	if i < 0 {
		return nil
	}
	found := p.idle[i]
	found.expiry.Stop()
	p.idle = slices.Delete(p.idle, i, i+1)
	return found.Conn
}

func (p *Pool) put(conn *Conn, address string) {
	entry := &idleConn{Conn: conn, address: address}
	p.mu.Lock()
	defer p.mu.Unlock()
	entry.expiry = time.AfterFunc(idleLife, func() {
		if p.take(func(c *idleConn) bool { return c == entry }) != nil {
			conn.Close()
		}
	})
	p.idle = append(p.idle, entry)
	p.trim(maxIdle)
}

func (p *Pool) trim(keep int) {
	for len(p.idle) > keep {
		p.idle[0].expiry.Stop()
		p.idle[0].Close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
}

// Close closes the idle connections.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trim(0)
}
