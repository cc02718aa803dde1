package session

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

// Protocol is what a connection carries. TLS negotiates it, so a daemon needs one port.
type Protocol string

// The protocols, each with its version.
const (
	Calls     Protocol = "gf-calls/1"
	Raft      Protocol = "gf-raft/1"
	Tree      Protocol = "gf-tree/1"
	Fragments Protocol = "gf-fragments/1"
	Stdio     Protocol = "gf-stdio/1"
	Notice    Protocol = "gf-notice/1"
	Checkup   Protocol = "gf-checkup/1"
	Restart   Protocol = "gf-restart/1"
)

// Patience is how long a peer may be silent when an answer is due.
const Patience = 10 * time.Second

// keepAlive finds a peer whose machine is gone, without troubling one that is only suspended.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: Patience, Interval: Patience / 2, Count: 3}

// Conn is a connection whose two ends have proved who they are.
type Conn struct {
	*tls.Conn
	Peer   Identity
	socket *socket
}

// Dial connects to the daemon at address, which must be want.
func (c *Credentials) Dial(ctx context.Context, address string, want Identity, protocol Protocol) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	dialer := net.Dialer{KeepAliveConfig: keepAlive}
	raw, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	config := c.tlsConfig(string(protocol), string(explain))
	config.ServerName = want.serverName()
	conn, err := handshake(ctx, raw, func(s net.Conn) *tls.Conn { return tls.Client(s, config) })
	if err == nil && conn.protocol() == explain {
		err = hearDialect(ctx, conn, protocol)
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return conn, nil
}

func handshake(ctx context.Context, raw net.Conn, secure func(net.Conn) *tls.Conn) (*Conn, error) {
	conn := &Conn{socket: newSocket(raw)}
	conn.Conn = secure(conn.socket)
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	conn.Peer = identityOf(conn.ConnectionState().PeerCertificates[0])
	if protocol := conn.protocol(); protocol == Fragments || protocol == Stdio {
		conn.socket.readAhead()
	}
	return conn, nil
}

func (c *Conn) protocol() Protocol { return Protocol(c.ConnectionState().NegotiatedProtocol) }

// Close never blocks. It sends no TLS farewell: every protocol marks its own ends.
func (c *Conn) Close() error { return c.socket.Close() }

// Send writes the parts with one system call.
func (c *Conn) Send(parts ...[]byte) error {
	c.socket.hold()
	var err error
	for _, part := range parts {
		if _, err = c.Write(part); err != nil {
			break
		}
	}
	return errors.Join(err, c.socket.release())
}

// Gather lets many small Sends share system calls, until flush. A failure shows in a later Send.
func (c *Conn) Gather() (flush func()) {
	c.socket.hold()
	return func() { _ = c.socket.release() }
}

// SendMessage writes one message, after its length.
func (c *Conn) SendMessage(m proto.Message) error {
	frame, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, 4), m)
	if err != nil {
		return err
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return c.Send(frame)
}

// ReadMessage reads what SendMessage wrote, unless it is longer than limit.
func ReadMessage(r io.Reader, m proto.Message, limit int) error {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > int64(limit) {
		return wire.Faultf(wire.Fault_LIMIT, "a message of %d bytes is over the limit of %d", size, limit)
	}
	// Memory follows the bytes that arrive, not the length that was claimed.
	body := bytes.NewBuffer(make([]byte, 0, min(size, 64<<10)+bytes.MinRead))
	if _, err := io.CopyN(body, r, size); err != nil {
		return fmt.Errorf("a message was cut short: %w", err)
	}
	if err := proto.Unmarshal(body.Bytes(), m); err != nil {
		return wire.Faultf(wire.Fault_INVALID, "malformed message: %v", err)
	}
	return nil
}

// Unreachable words the failure of a connection for a user.
func Unreachable(err error) *wire.Fault {
	if fault, ok := errors.AsType[*wire.Fault](err); ok {
		return fault
	}
	_, foreign := errors.AsType[*tls.CertificateVerificationError](err)
	op, _ := errors.AsType[*net.OpError](err)
	errno, _ := errors.AsType[syscall.Errno](err)
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case invalid.Reason == x509.Expired:
		return wire.Faultf(wire.Fault_DENIED, "its certificate is out of date, or one of the two clocks is wrong (%s)", invalid.Detail)
	case foreign:
		return wire.Faultf(wire.Fault_DENIED, "its certificate is not the one this profile trusts (%v)", errors.Unwrap(err))
	case op != nil && op.Op == "remote error":
		return wire.Faultf(wire.Fault_DENIED, "it refused this profile's certificate (%v)", op.Err)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return wire.Faultf(wire.Fault_UNAVAILABLE, "no answer in time")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return wire.Faultf(wire.Fault_UNAVAILABLE, "connection closed")
	case errno != 0:
		return wire.Faultf(wire.Fault_UNAVAILABLE, "%v", errno)
	default:
		return wire.Faultf(wire.Fault_UNAVAILABLE, "%v", err)
	}
}
