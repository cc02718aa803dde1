package session

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"gridfield/internal/wire"
)

// Handler serves one connection, and closes it.
type Handler func(*Conn)

// Server is a daemon's one port.
type Server struct {
	listener   net.Listener
	creds      *Credentials
	handshakes atomic.Uint64
	// OnHandshake, if set before Serve, is called when Handshakes changes.
	OnHandshake func()
	// Dialect is what it tells a peer that asks for a protocol which it lacks.
	Dialect *wire.Dialect
}

// Listen binds address. Connections wait until Serve.
func (c *Credentials) Listen(ctx context.Context, address string) (*Server, error) {
	config := net.ListenConfig{KeepAliveConfig: keepAlive}
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &Server{listener: listener, creds: c, Dialect: OwnDialect()}, nil
}

// Addr returns the bound address.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Close ends Serve.
func (s *Server) Close() error { return s.listener.Close() }

// Handshakes counts the TLS handshakes that other daemons have made with this one.
func (s *Server) Handshakes() uint64 { return s.handshakes.Load() }

// Serve hands each authenticated connection to the handler of its protocol, until Close.
func (s *Server) Serve(handlers map[Protocol]Handler) {
	config := s.creds.tlsConfig()
	for protocol := range handlers {
		config.NextProtos = append(config.NextProtos, string(protocol))
	}
	config.NextProtos = append(config.NextProtos, string(explain))
	for {
		raw, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			slog.Warn("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go s.admit(raw, config, handlers)
	}
}

func (s *Server) admit(raw net.Conn, config *tls.Config, handlers map[Protocol]Handler) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	conn, err := handshake(ctx, raw, func(s net.Conn) *tls.Conn { return tls.Server(s, config) })
	cancel()
	if err != nil {
		slog.Warn("refused a connection", "from", raw.RemoteAddr(), "error", err)
		// Closing with bytes unread would reset the connection before the peer reads why.
		_ = raw.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.CopyN(io.Discard, raw, 64<<10)
		raw.Close()
		return
	}
	if conn.Peer.IsDaemon() {
		s.handshakes.Add(1)
		if s.OnHandshake != nil {
			s.OnHandshake()
		}
	}
	handler := handlers[conn.protocol()]
	switch {
	case conn.protocol() == explain:
		handler = s.tellDialect
	case conn.Peer.Enrols() != "" && conn.protocol() != Calls:
		slog.Warn("refused a token anything but calls", "peer", conn.Peer)
		conn.Close()
		return
	case handler == nil:
		slog.Warn("refused a connection that names no protocol", "peer", conn.Peer)
		conn.Close()
		return
	}
	handler(conn)
}

// Inbox turns a Handler into a net.Listener, for libraries that want to accept for themselves.
type Inbox struct {
	addr  net.Addr
	conns chan *Conn
	ctx   context.Context
	close context.CancelFunc
}

// NewInbox returns an inbox that reports addr as its own.
func NewInbox(addr net.Addr) *Inbox {
	ctx, cancel := context.WithCancel(context.Background())
	return &Inbox{addr: addr, conns: make(chan *Conn), ctx: ctx, close: cancel}
}

// Deliver is the inbox's Handler.
func (i *Inbox) Deliver(conn *Conn) {
	select {
	case i.conns <- conn:
	case <-i.ctx.Done():
		conn.Close()
	}
}

// Accept returns the next delivered connection.
func (i *Inbox) Accept() (net.Conn, error) {
	select {
	case conn := <-i.conns:
		return conn, nil
	case <-i.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Close ends Accept.
func (i *Inbox) Close() error {
	i.close()
	return nil
}

// Addr returns the daemon's address.
func (i *Inbox) Addr() net.Addr { return i.addr }
