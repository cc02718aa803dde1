package session

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gridfield/internal/wire"
)

// AskRestart asks a metadata server to restart. It fails only if the server has answered, and refused.
func (c *Credentials) AskRestart(ctx context.Context, address string, request *wire.RestartRequest) (answered bool, refusal error) {
	ctx, cancel := context.WithTimeout(ctx, 2*Patience)
	defer cancel()
	conn, err := c.Dial(ctx, address, AnyMeta, Restart)
	if err != nil {
		return false, nil
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	var reply wire.Reply
	answered = conn.SendMessage(request) == nil && ReadMessage(conn, &reply, maxGreetingSize) == nil
	return answered, reply.Fault.Err()
}

// OnRestart returns the Handler for the other end of AskRestart. It calls restart once it has said that agree did not fail.
func OnRestart(agree func(from Identity, request *wire.RestartRequest) error, restart func()) Handler {
	return func(conn *Conn) {
		defer conn.Close()
		var request wire.RestartRequest
		if conn.Peer.Role != Meta || conn.SetReadDeadline(time.Now().Add(Patience)) != nil || ReadMessage(conn, &request, maxGreetingSize) != nil {
			return
		}
		refusal := agree(conn.Peer, &request)
		if errors.Is(refusal, ErrRestarted) {
			_ = conn.SendMessage(&wire.Reply{})
		} else if _ = conn.SendMessage(&wire.Reply{Fault: wire.AsFault(refusal)}); refusal == nil {
			restart()
		}
	}
}

// ErrRestarted is the answer to a request that names an earlier run of the daemon. Whoever asked has what it wanted.
var ErrRestarted = errors.New("it has restarted already")

// Detach ends Serve and returns the port, on which connections then wait for the server that adopts it.
func (s *Server) Detach() (port *os.File, err error) {
	raw, err := s.listener.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, err
	}
	var copied int
	if failure := raw.Control(func(fd uintptr) { copied, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); failure != nil || err != nil {
		return nil, errors.Join(failure, err)
	}
	return os.NewFile(uintptr(copied), "port"), s.Close()
}

// Adopt is Listen with the port that Detach returned, which it closes. It returns nil unless that is bound as address asks.
func (c *Credentials) Adopt(port *os.File, address string) *Server {
	if port == nil {
		return nil
	}
	defer port.Close()
	listener, err := net.FileListener(port)
	if err != nil {
		return nil
	}
	bound, isTCP := listener.Addr().(*net.TCPAddr)
	wanted, err := net.ResolveTCPAddr("tcp", address)
	if err == nil && isTCP && (wanted.Port == 0 || wanted.Port == bound.Port) &&
		(wanted.IP.Equal(bound.IP) || bound.IP.IsUnspecified() && (wanted.IP == nil || wanted.IP.IsUnspecified())) {
		return &Server{listener: keptAlive{listener.(*net.TCPListener)}, creds: c}
	}
	listener.Close()
	return nil
}

// keptAlive gives an adopted port's connections what Listen would have.
type keptAlive struct{ *net.TCPListener }

func (l keptAlive) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	_ = conn.SetKeepAliveConfig(keepAlive)
	return conn, nil
}
