// Package transfer moves bytes to and from nodes. An exchange is a request, checksummed blocks
// in one direction, an end mark, and the node's reply.
package transfer

import (
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/blocks"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

const (
	maxRequestSize = 64 << 10
	headerSize     = 8
)

// Unsummed stands for the CRC of a block that is only passing through, for which TLS is check enough.
const Unsummed = 0

// SendBlock writes one block. An empty one is the end mark.
func SendBlock(conn *session.Conn, block []byte, crc uint32) error {
	var header [headerSize]byte
	binary.BigEndian.PutUint32(header[:], uint32(len(block)))
	binary.BigEndian.PutUint32(header[4:], crc)
	return conn.Send(header[:], block)
}

// ReceiveBlocks passes blocks to sink up to the end mark. A stream cut before that is an error.
// A block whose CRC is not Unsummed is checked first.
func ReceiveBlocks(r io.Reader, sink blocks.Sink) error {
	buf := blocks.Get()
	defer blocks.Put(buf)
	var header [headerSize]byte
	for {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return session.Unreachable(err)
		}
		size, crc := binary.BigEndian.Uint32(header[:]), binary.BigEndian.Uint32(header[4:])
		if size == 0 && crc == nudge {
			continue
		} else if size == 0 {
			return nil
		}
		if size > blocks.Size {
			return wire.Faultf(wire.Fault_LIMIT, "a block of %d bytes is over the limit of %d", size, blocks.Size)
		}
		if _, err := io.ReadFull(r, buf[:size]); err != nil {
			return session.Unreachable(err)
		}
		if crc != Unsummed && blocks.CRC(buf[:size]) != crc {
			return wire.Faultf(wire.Fault_CORRUPT, "a block was damaged on its way")
		}
		if err := sink(buf[:size], crc); err != nil {
			return err
		}
	}
}

// Serve answers a connection's requests until one fails, and closes it.
func Serve[R any, P interface {
	*R
	proto.Message
}](conn *session.Conn, answer func(P) error) {
	defer conn.Close()
	for {
		request := P(new(R))
		err := session.ReadMessage(conn, request, maxRequestSize)
		if err == nil {
			err = answer(request)
		} else if fault, ok := errors.AsType[*wire.Fault](err); ok {
			slog.Warn("refused a request", "peer", conn.Peer, "error", fault)
			err = Finish(conn, 0, fault)
		}
		if err != nil {
			return
		}
	}
}

// Finish ends a node's side of an exchange, and returns failure or the error of saying so.
func Finish(conn *session.Conn, checksum uint32, failure error) error {
	flush := conn.Gather()
	err := SendBlock(conn, nil, 0)
	if err == nil {
		err = conn.SendMessage(&wire.Reply{Fault: wire.AsFault(failure), Checksum: checksum})
	}
	flush()
	if failure == nil {
		return err
	}
	// The peer may still be sending. Closing now would reset the connection before it reads the reply.
	if err == nil && conn.SetReadDeadline(time.Now().Add(session.Patience)) == nil {
		_, _ = io.Copy(io.Discard, conn)
	}
	return failure
}

// receive reads a node's side of an exchange.
func receive(r io.Reader, sink blocks.Sink) (*wire.Reply, error) {
	if err := ReceiveBlocks(r, sink); err != nil {
		return nil, err
	}
	var reply wire.Reply
	if err := session.ReadMessage(r, &reply, maxRequestSize); err != nil {
		return nil, session.Unreachable(err)
	}
	return &reply, reply.Fault.Err()
}

// impatient fails a read that the peer leaves unanswered.
type impatient struct {
	conn    *session.Conn
	renewed time.Time
}

func (r *impatient) Read(p []byte) (int, error) {
	for {
		if now := time.Now(); now.Sub(r.renewed) > time.Second {
			r.renewed = now
			if err := r.conn.SetReadDeadline(now.Add(session.Patience)); err != nil {
				return 0, err
			}
		}
		n, err := r.conn.Read(p)
		// A deadline that is noticed late says that this process was suspended, not that the peer was silent.
		if !errors.Is(err, os.ErrDeadlineExceeded) || n > 0 || time.Since(r.renewed) < session.Patience+time.Second {
			return n, err
		}
	}
}

// Reassure sends signs of life while a node takes a write, until stop returns.
func Reassure(conn *session.Conn) (stop func()) {
	var mu sync.Mutex
	var beat *time.Timer
	mu.Lock()
	defer mu.Unlock()
	beat = time.AfterFunc(session.Patience/4, func() {
		mu.Lock()
		defer mu.Unlock()
		if beat != nil && SendBlock(conn, []byte{0}, Unsummed) == nil {
			beat.Reset(session.Patience / 4)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		beat.Stop()
		beat = nil
	}
}
