package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"gridfield/internal/wire"
)

const (
	tokenHeader = "gf-task-token"
	// A fixed window spares each new connection gRPC's probes for the right one.
	callWindow      = 1 << 20
	maxCallsPerConn = 4096
)

// ErrNoServer is wrapped by the error of a call that no metadata server took.
var ErrNoServer = errors.New("cannot reach the metadata server")

// MetaConn is a gRPC connection to the metadata service. It connects on first use.
type MetaConn struct {
	wire.MetaClient
	conn    *grpc.ClientConn
	creds   *Credentials
	servers []string
	// gRPC turns errors of the transport into text, so the last one is kept here with its type.
	trouble atomic.Pointer[trouble]
	// reached is the address of the server that last answered.
	reached atomic.Pointer[string]
}

type trouble struct {
	address string
	fault   *wire.Fault
}

// DialMeta returns a connection to the first of servers that answers.
func (c *Credentials) DialMeta(servers []string, token string) (*MetaConn, error) {
	m := &MetaConn{creds: c, servers: servers}
	options := []grpc.DialOption{
		grpc.WithContextDialer(m.dial),
		grpc.WithTransportCredentials(alreadySecure{}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: Patience, Timeout: Patience}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: 2 * Patience,
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(wire.MaxCallSize), grpc.MaxCallSendMsgSize(wire.MaxCallSize)),
		grpc.WithStaticStreamWindowSize(callWindow),
		grpc.WithStaticConnWindowSize(callWindow),
		grpc.WithDisableServiceConfig(),
	}
	if token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(token)))
	}
	conn, err := grpc.NewClient("passthrough:///meta", options...)
	m.conn, m.MetaClient = conn, wire.NewMetaClient(conn)
	return m, err
}

func (m *MetaConn) dial(ctx context.Context, _ string) (net.Conn, error) {
	var err error
	for _, address := range m.servers {
		var conn *Conn
		if conn, err = m.creds.Dial(ctx, address, AnyMeta, Calls); err == nil {
			m.trouble.Store(nil)
			m.reached.Store(&address)
			return watchedConn{conn, func(err error) { m.trouble.CompareAndSwap(nil, &trouble{address, Unreachable(err)}) }}, nil
		}
		m.trouble.Store(&trouble{address, Unreachable(err)})
	}
	return nil, err
}

// Address returns the server that last answered, or else the first.
func (m *MetaConn) Address() string {
	if address := m.reached.Load(); address != nil {
		return *address
	}
	return m.servers[0]
}

// Close ends every call.
func (m *MetaConn) Close() error { return m.conn.Close() }

// Explain turns the error of a call into a fault that a user can act on. It keeps nil and io.EOF.
func (m *MetaConn) Explain(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	if fault := wire.FromStatus(err); fault != nil {
		return fault
	}
	switch code := status.Code(err); code {
	case codes.Canceled:
		return context.Canceled
	case codes.ResourceExhausted:
		return wire.Faultf(wire.Fault_LIMIT, "the request is larger than the limit of %d MiB", wire.MaxCallSize>>20)
	case codes.Unavailable, codes.DeadlineExceeded:
		cause := m.trouble.Load()
		if cause == nil {
			cause = &trouble{m.Address(), Unreachable(context.DeadlineExceeded)}
		}
		advice := "is the cluster running? Start it with: gf up"
		if cause.fault.Kind == wire.Fault_DENIED {
			advice = "does " + ProfileVariable + " name this cluster's profile?"
		}
		return fmt.Errorf("%w at %s: %w; %s", ErrNoServer, cause.address, cause.fault, advice)
	default:
		return wire.Faultf(wire.Fault_INTERNAL, "metadata server at %s: %s", m.Address(), status.Convert(err).Message())
	}
}

// watchedConn reports why reading failed. In TLS 1.3 that is how a client learns that it was refused.
type watchedConn struct {
	*Conn
	failed func(error)
}

func (w watchedConn) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if err != nil && !errors.Is(err, net.ErrClosed) {
		w.failed(err)
	}
	return n, err
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{tokenHeader: string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }

// CallServerOptions makes a gRPC server serve the connections of an Inbox.
func CallServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(alreadySecure{}),
		grpc.MaxRecvMsgSize(wire.MaxCallSize),
		grpc.MaxConcurrentStreams(maxCallsPerConn),
		grpc.StaticStreamWindowSize(callWindow),
		grpc.StaticConnWindowSize(callWindow),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: Patience / 2, PermitWithoutStream: true}),
	}
}

// Caller returns who made a call, and the task token that came with it, if any.
func Caller(ctx context.Context) (id Identity, token string) {
	if p, ok := peer.FromContext(ctx); ok {
		info, _ := p.AuthInfo.(peerInfo)
		id = info.id
	}
	if tokens := metadata.ValueFromIncomingContext(ctx, tokenHeader); len(tokens) == 1 {
		token = tokens[0]
	}
	return id, token
}

// alreadySecure tells gRPC that its connections have been through this package's handshake.
type alreadySecure struct{}

type peerInfo struct {
	credentials.CommonAuthInfo
	id Identity
}

func (peerInfo) AuthType() string { return "tls" }

func secured(conn net.Conn, id Identity) (net.Conn, credentials.AuthInfo, error) {
	return conn, peerInfo{credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}, id}, nil
}

func (alreadySecure) ClientHandshake(_ context.Context, _ string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return secured(conn, conn.(watchedConn).Peer)
}

func (alreadySecure) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return secured(conn, conn.(*Conn).Peer)
}

func (alreadySecure) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "tls"}
}

func (s alreadySecure) Clone() credentials.TransportCredentials { return s }

func (alreadySecure) OverrideServerName(string) error { return nil }
