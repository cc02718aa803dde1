package session

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"gridfield/internal/wire"
)

const (
	tokenHeader   = "gf-task-token"
	requestHeader = "gf-request-bin"
	// A fixed window spares each new connection gRPC's probes for the right one.
	callWindow      = 1 << 20
	maxCallsPerConn = 4096
)

// ErrNotServed is a server's answer to a call that it could not see through as the leader. The client makes the call again.
var ErrNotServed = status.Error(codes.Unavailable, "it stopped serving in mid-call")

// withRequestID marks a call, so that its retries are applied once.
func withRequestID(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, requestHeader, string(wire.RandomBytes(wire.RequestIDSize)))
}

// RequestID returns the ID that a call shares with its retries, or nil.
func RequestID(ctx context.Context) []byte {
	if ids := metadata.ValueFromIncomingContext(ctx, requestHeader); len(ids) == 1 && len(ids[0]) == wire.RequestIDSize {
		return []byte(ids[0])
	}
	return nil
}

// callsOver returns a gRPC client that uses conn and no other.
func callsOver(conn *Conn, token string) (*grpc.ClientConn, error) {
	var used atomic.Bool
	options := []grpc.DialOption{
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, net.ErrClosed
			}
			return conn, nil
		}),
		grpc.WithTransportCredentials(alreadySecure{}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: Patience, Timeout: Patience}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(wire.MaxCallSize), grpc.MaxCallSendMsgSize(wire.MaxCallSize)),
		grpc.WithStaticStreamWindowSize(callWindow),
		grpc.WithStaticConnWindowSize(callWindow),
		grpc.WithDisableServiceConfig(),
	}
	if token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(token)))
	}
	return grpc.NewClient("passthrough:///meta", options...)
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{tokenHeader: string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }

// callWorkers are kept for calls. Long streams tie some up, and a call that finds none free gets its own.
const callWorkers = 32

// CallServerOptions makes a gRPC server serve the connections of an Inbox.
func CallServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(alreadySecure{}),
		grpc.MaxRecvMsgSize(wire.MaxCallSize),
		grpc.MaxConcurrentStreams(maxCallsPerConn),
		// A new goroutine for each call spends much of a small one on growing its stack.
		grpc.NumStreamWorkers(callWorkers),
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

// CallerExpires returns the end of the certificate that a call's connection was opened with.
func CallerExpires(ctx context.Context) (expires time.Time) {
	if p, ok := peer.FromContext(ctx); ok {
		info, _ := p.AuthInfo.(peerInfo)
		expires = info.expires
	}
	return expires
}

// alreadySecure tells gRPC that its connections have been through this package's handshake.
type alreadySecure struct{}

type peerInfo struct {
	credentials.CommonAuthInfo
	id      Identity
	expires time.Time
}

func (peerInfo) AuthType() string { return "tls" }

func secured(conn *Conn) (net.Conn, credentials.AuthInfo, error) {
	common := credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}
	return conn, peerInfo{common, conn.Peer, conn.ConnectionState().PeerCertificates[0].NotAfter}, nil
}

func (alreadySecure) ClientHandshake(_ context.Context, _ string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return secured(conn.(*Conn))
}

func (alreadySecure) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return secured(conn.(*Conn))
}

func (alreadySecure) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "tls"}
}

func (s alreadySecure) Clone() credentials.TransportCredentials { return s }

func (alreadySecure) OverrideServerName(string) error { return nil }
