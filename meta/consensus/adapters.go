package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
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
		panic(fmt.Sprintf("cannot apply log entry %d: %v", entry.Index, err))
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
	creds *session.Credentials
}

func (s streams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.creds.Dial(ctx, string(address), session.AnyMeta, session.Raft)
}
