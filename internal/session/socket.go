package session

import (
	"bufio"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
)

const readAheadSize = 128 << 10

var writeBuffers = sync.Pool{New: func() any { return new([]byte) }}

// socket lies under TLS, which would otherwise make a system call for every 16 KiB record.
type socket struct {
	net.Conn
	reader io.Reader
	mu     sync.Mutex
	held   *[]byte
	holds  int
}

func newSocket(raw net.Conn) *socket { return &socket{Conn: raw, reader: raw} }

func (s *socket) readAhead() { s.reader = bufio.NewReaderSize(s.Conn, readAheadSize) }

func (s *socket) Read(p []byte) (int, error) { return s.reader.Read(p) }

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		return s.Conn.Write(p)
	}
	*s.held = append(*s.held, p...)
	return len(p), nil
}

// hold gathers writes until release. Within another hold, a release writes only once there is plenty.
func (s *socket) hold() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds++; s.held == nil {
		s.held = writeBuffers.Get().(*[]byte)
	}
}

func (s *socket) release() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds--; s.holds > 0 && len(*s.held) < readAheadSize {
		return nil
	}
	_, err := s.Conn.Write(*s.held)
	if *s.held = (*s.held)[:0]; s.holds == 0 {
		writeBuffers.Put(s.held)
		s.held = nil
	}
	return err
}

// quiet reports whether the connection is open and has nothing to read.
func (s *socket) quiet() bool {
	raw, err := s.Conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return false
	}
	var peekErr error
	err = raw.Control(func(fd uintptr) {
		_, _, peekErr = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN)
}
