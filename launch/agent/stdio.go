package agent

import (
	"encoding/binary"
	"fmt"

	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

// errStdinClosed tells a client that the task wants no more input, which is no failure.
var errStdinClosed = wire.Faultf(wire.Fault_LAPSED, "the task has closed its input")

// ServeStdio is the session.Handler through which clients read tasks' output and write their input.
func (a *Agent) ServeStdio(conn *session.Conn) {
	transfer.Serve(conn, func(request *wire.StdioRequest) error {
		return transfer.Finish(conn, 0, a.exchange(conn, request))
	})
}

func (a *Agent) exchange(conn *session.Conn, request *wire.StdioRequest) error {
	grant, err := a.Credentials.Verify(request.Grant, conn.Peer, wallclock.Now())
	if err != nil {
		return err
	}
	if grant.Job == 0 || grant.Job != request.Id.GetJob() || request.Fd > 2 {
		return wire.Faultf(wire.Fault_DENIED, "the grant does not cover that stream")
	}
	if request.Fd == 0 {
		defer transfer.Reassure(conn)()
		t, err := a.task(request.Id.Key(), session.Patience)
		if err != nil {
			return err
		}
		return t.feed(conn)
	}
	t, err := a.task(request.Id.Key(), 0)
	if err != nil {
		return err
	}
	if request.OnlySize {
		return transfer.SendBlock(conn, binary.AppendVarint(nil, t.logSize(request.Fd)), transfer.Unsummed)
	}
	return t.show(request.Fd, request.Offset, func(block []byte) error { return transfer.SendBlock(conn, block, transfer.Unsummed) })
}

// logSize is how much show would pass on of a log, from its start.
func (t *task) logSize(fd uint32) int64 {
	if t.logs == nil || !t.showable.Load() {
		return 0
	}
	log := t.logs[fd-1]
	log.mu.Lock()
	defer log.mu.Unlock()
	return log.size()
}

// show passes on a task's output from offset on. For a log it never waits.
func (t *task) show(fd uint32, offset int64, sink func([]byte) error) error {
	switch showable := t.showable.Load(); {
	case offset < 0:
		return wire.Faultf(wire.Fault_INVALID, "an offset cannot be negative")
	case t.logs != nil && showable:
		return t.logs[fd-1].readNow(offset, sink)
	case t.logs != nil:
		return nil
	case showable:
		return t.spools[fd-1].Follow(offset, sink)
	default:
		return wire.Faultf(wire.Fault_UNAVAILABLE, "that output is held back")
	}
}

// feed copies the client's input to the task. Input that breaks off must not look like its end.
func (t *task) feed(conn *session.Conn) error {
	select {
	case stdin := <-t.stdin:
		closed := false
		err := transfer.ReceiveBlocks(conn, func(block []byte, _ uint32) error {
			_, err := stdin.Write(block)
			closed = err != nil
			return err
		})
		switch {
		case closed:
			return errStdinClosed
		case err != nil:
			t.cancel(fmt.Errorf("its input broke off: %w", err))
			return err
		default:
			_ = stdin.Close()
			return nil
		}
	case <-t.ctx.Done():
		return errStdinClosed
	}
}
