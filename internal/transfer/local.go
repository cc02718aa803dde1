package transfer

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"gridfield/internal/blocks"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// LoanIDSize is the size of a loan's socket and of its secret.
const LoanIDSize = 16

var ownHost = sync.OnceValue(func() string {
	// Without a name, no node is taken to be here.
	host, _ := os.Hostname()
	return host
})

// LoanAddress returns where a borrower listens. It is abstract, so it is reached only from the same network namespace.
func LoanAddress(loan *wire.Loan) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: "@gridfield-loan-" + hex.EncodeToString(loan.Socket)}
}

// Replica is one that a node on this machine has opened for reading, and lent.
type Replica struct {
	file *os.File
	size int64
	sums blocks.Sums
}

var errBadBlock = errors.New("a block of a local replica fails its check")

// ReadBlocks fills p with whole blocks from offset on, and checks them. After an error the node is the one to ask, since it reports damage.
func (r *Replica) ReadBlocks(p []byte, offset int64) error {
	for len(p) > 0 {
		block := p[:min(blocks.Size, r.size-offset)]
		if _, err := r.file.ReadAt(block, offset); err != nil {
			return err
		} else if blocks.CRC(block) != r.sums.At(offset/blocks.Size) {
			return errBadBlock
		}
		p, offset = p[len(block):], offset+blocks.Size
	}
	return nil
}

// Close ends the loan.
func (r *Replica) Close() { r.file.Close() }

// Borrow returns a replica of the fragment that is on this machine, or nil. A small one is not worth it.
func (c *Client) Borrow(ctx context.Context, page *wire.Page, fragment *wire.Fragment) *Replica {
	if runtime.GOOS != "linux" || c.Self != "" || fragment.Size <= wire.MaxSmall {
		return nil
	}
	for _, node := range c.routes(page, fragment) {
		c.mu.Lock()
		hopeless := time.Since(c.failed[node.Name]) < suspicion || time.Since(c.unlent[node.Name]) < suspicion
		if c.mu.Unlock(); hopeless || node.holders != nil || node.Host != ownHost() {
			continue
		}
		replica, err := c.borrowFrom(ctx, node.Peer, page.Grant, fragment)
		if c.note(err); err == nil {
			return replica
		} else if ctx.Err() == nil && !wire.IsKind(err, wire.Fault_CORRUPT) {
			c.mu.Lock()
			c.unlent[node.Name] = time.Now()
			c.mu.Unlock()
		}
	}
	return nil
}

var errNotLent = errors.New("the node lent no replica")

func (c *Client) borrowFrom(ctx context.Context, node *wire.Peer, grant *wire.SignedGrant, fragment *wire.Fragment) (*Replica, error) {
	loan := &wire.Loan{Socket: wire.RandomBytes(LoanIDSize), Secret: wire.RandomBytes(LoanIDSize), Uid: uint32(os.Geteuid())}
	listener, err := net.ListenUnix("unix", LoanAddress(loan))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	r := &Replica{size: fragment.Size}
	// The range is empty, so a node that knows no loans sends nothing.
	request := &wire.FragmentRequest{Grant: grant, Fragment: fragment, Offset: fragment.Size, Loan: loan}
	err = Download(ctx, c.pool, node, request, func(sums []byte, _ uint32) error {
		if r.sums = append(r.sums, sums...); int64(len(r.sums)) > fragment.Size/blocks.Size*4+4 {
			return errNotLent
		}
		return nil
	})
	if err != nil {
		return nil, err
	} else if !r.sums.Describes(fragment.Size, fragment.Checksum) {
		return nil, errNotLent
	}
	r.file, err = receiveFile(listener, loan.Secret)
	return r, err
}

// receiveFile takes the descriptor that a node has sent already. Anyone may connect, but only the node knows the secret.
func receiveFile(listener *net.UnixListener, secret []byte) (*os.File, error) {
	deadline := time.Now().Add(session.Patience / 10)
	if err := listener.SetDeadline(deadline); err != nil {
		return nil, err
	}
	conn, err := listener.AcceptUnix()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(deadline); err != nil {
		return nil, err
	}
	said, control := make([]byte, LoanIDSize), make([]byte, syscall.CmsgSpace(4))
	n, controlSize, _, _, err := conn.ReadMsgUnix(said, control)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var fds []int
	if messages, _ := syscall.ParseSocketControlMessage(control[:controlSize]); len(messages) == 1 {
		fds, _ = syscall.ParseUnixRights(&messages[0])
	}
	if len(fds) == 1 && bytes.Equal(said[:n], secret) {
		return os.NewFile(uintptr(fds[0]), "replica"), nil
	}
	for _, fd := range fds {
		_ = syscall.Close(fd)
	}
	return nil, errNotLent
}

// readBorrowed passes what it can of a long range to sink from a local replica. Only sink's error counts.
func (c *Client) readBorrowed(ctx context.Context, page *wire.Page, fragment *wire.Fragment, offset, end int64, sink blocks.Sink) error {
	if end-offset <= wire.MaxSmall {
		return nil
	}
	replica := c.Borrow(ctx, page, fragment)
	if replica == nil {
		return nil
	}
	defer replica.Close()
	buf := blocks.Get()
	defer blocks.Put(buf)
	for ; offset < end; offset += blocks.Size {
		block := buf[:min(blocks.Size, fragment.Size-offset)]
		if replica.ReadBlocks(block, offset) != nil {
			break
		} else if err := sink(block, replica.sums.At(offset/blocks.Size)); err != nil {
			return err
		}
	}
	return nil
}
