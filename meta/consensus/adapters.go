package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// machine is the state store as raft wants it.
type machine struct {
	store *state.Store
	// broken is called before the process dies of an entry that the store cannot take.
	broken func() error
}

func (m machine) Apply(entry *raft.Log) any {
	var command wire.Command
	var result *state.Result
	// Unknown fields would be stored with a client's records, past every limit on their size.
	err := proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(entry.Data, &command)
	if err == nil {
		result, err = m.store.Apply(entry.Index, &command)
	}
	if err != nil {
		// Going on without an entry would lose what was acknowledged. The log still has it.
		panic(fmt.Sprintf("cannot apply log entry %d: %v", entry.Index, errors.Join(err, m.broken())))
	}
	return result
}

func (m machine) Snapshot() (raft.FSMSnapshot, error) { return snapshot{m.store.Snapshot()}, nil }

func (m machine) Restore(r io.ReadCloser) error { return m.store.Restore(r) }

type snapshot struct {
	*state.Snapshot
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.Save(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

// streams carries raft over the cluster's mutual TLS.
type streams struct {
	*session.Inbox
	creds     *session.Credentials
	dialed    *atomic.Uint64
	processes *processes
	// open ends when the member stops, which must not wait for one that is frozen, or is stopping too.
	open context.Context
}

func (s streams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.open, timeout)
	defer cancel()
	conn, err := s.creds.Dial(ctx, string(address), session.AnyMeta, session.Raft)
	if err != nil {
		return nil, err
	}
	s.dialed.Add(1)
	dialed := dialedConn{conn, context.AfterFunc(s.open, func() { conn.Close() })}
	if err := s.processes.hear(conn); err != nil {
		dialed.Close()
		return nil, err
	}
	return dialed, nil
}

type dialedConn struct {
	net.Conn
	forget func() bool
}

func (c dialedConn) Close() error {
	c.forget()
	return c.Conn.Close()
}
