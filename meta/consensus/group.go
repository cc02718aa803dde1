// Package consensus puts the state machine behind raft. One metadata server is a group of one.
package consensus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// loneTimeout lets a group of one lead soon. It has nobody to hear from.
const loneTimeout = 50 * time.Millisecond

// Config says where a member keeps its state and how it is reached.
type Config struct {
	Dir         string
	Name        string
	Credentials *session.Credentials
	// Inbox receives the other members' connections.
	Inbox *session.Inbox
	// Bootstrap starts a new group if Dir holds none. Otherwise that is an error.
	Bootstrap bool
}

// Group is this server's part in the raft group.
type Group struct {
	// State is for reading. Call Verify first if the answer must be current.
	State *state.Store
	// Garbage rings when a command leaves something to collect, and Replicas when it may leave something to repair.
	Garbage, Replicas mailbox.Bell
	raft              *raft.Raft
	gatherer          gatherer
	log               *raftboltdb.BoltStore
}

// Open starts the member. The caller must exit if it fails.
func Open(config Config) (*Group, error) {
	g := &Group{Garbage: mailbox.NewBell(), Replicas: mailbox.NewBell(), gatherer: gatherer{growing: map[string]*gathered{}}}
	logPath := filepath.Join(config.Dir, "raft.db")
	if _, err := os.Stat(logPath); err != nil && !config.Bootstrap {
		return nil, fmt.Errorf("the metadata log is gone, and an empty one would disown every replica: %w", err)
	}
	var err error
	if g.State, err = state.Open(filepath.Join(config.Dir, "state")); err != nil {
		return nil, err
	}
	g.log, err = raftboltdb.New(raftboltdb.Options{
		Path:        logPath,
		BoltOptions: &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if err != nil {
		return nil, err
	}
	return g, g.start(config)
}

func (g *Group) start(config Config) error {
	logger := hclog.New(&hclog.LoggerOptions{Name: "raft", Level: hclog.Error})
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(config.Dir, 2, logger)
	if err != nil {
		return err
	}
	options := raft.DefaultConfig()
	options.LocalID, options.Logger = raft.ServerID(config.Name), logger
	options.HeartbeatTimeout, options.ElectionTimeout, options.LeaderLeaseTimeout = loneTimeout, loneTimeout, loneTimeout
	options.BatchApplyCh = true
	if options.NoSnapshotRestoreOnStart, err = g.hasLatest(snapshots); err != nil {
		return err
	}
	transport := raft.NewNetworkTransportWithLogger(streams{config.Inbox, config.Credentials}, 2, session.Patience, logger)
	if config.Bootstrap {
		members := raft.Configuration{Servers: []raft.Server{{ID: options.LocalID, Address: transport.LocalAddr()}}}
		err := raft.BootstrapCluster(options, g.log, g.log, snapshots, transport, members)
		if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
			return err
		}
	}
	g.raft, err = raft.NewRaft(options, machine{g.State}, g.log, g.log, snapshots, transport)
	return err
}

// hasLatest reports whether the store is as new as the newest snapshot, which then need not be loaded.
func (g *Group) hasLatest(snapshots raft.SnapshotStore) (bool, error) {
	saved, err := snapshots.List()
	if err != nil || len(saved) == 0 {
		return true, err
	}
	applied, err := g.State.Applied()
	return applied >= saved[0].Index, err
}

// Lead calls serve for each term that this member leads, and again if it fails, until ctx ends.
// The state is current when serve starts, and its context ends with the term.
func (g *Group) Lead(ctx context.Context, serve func(context.Context) error) {
	for leading := false; ctx.Err() == nil; {
		term, end := context.WithCancel(ctx)
		var serving sync.WaitGroup
		if leading {
			serving.Go(func() { g.serveTerm(term, serve) })
		}
		select {
		case leading = <-g.raft.LeaderCh():
		case <-ctx.Done():
		}
		end()
		serving.Wait()
	}
}

func (g *Group) serveTerm(term context.Context, serve func(context.Context) error) {
	for {
		err := g.raft.Barrier(0).Error()
		if err == nil {
			err = serve(term)
		}
		select {
		case <-term.Done():
			return
		case <-time.After(time.Second):
			slog.Error("leading failed, and starts over", "error", err)
		}
	}
}

// Commit applies ops as one command. When it returns nil they are in the synced log.
func (g *Group) Commit(user string, ops ...*wire.Op) (*state.Result, error) {
	return g.commit(&wire.Command{User: user, Ops: ops})
}

func (g *Group) commit(command *wire.Command) (*state.Result, error) {
	command.Version, command.TimeNanos = state.Format, time.Now().UnixNano()
	data, err := proto.Marshal(command)
	if err != nil {
		return nil, err
	}
	future := g.raft.Apply(data, session.Patience)
	if err := future.Error(); err != nil {
		return nil, wire.Faultf(wire.Fault_UNAVAILABLE, "the metadata server could not commit: %v", err)
	}
	result := future.Response().(*state.Result)
	if result.Garbage {
		g.Garbage.Ring()
	}
	if result.Replicas {
		g.Replicas.Ring()
	}
	return result, result.Refused.Err()
}

// Verify fails unless this member still leads.
func (g *Group) Verify() error {
	if err := g.raft.VerifyLeader().Error(); err != nil {
		return wire.Faultf(wire.Fault_UNAVAILABLE, "this metadata server does not lead: %v", err)
	}
	return nil
}

// Members returns the leader's name and all the members' names.
func (g *Group) Members() (leader string, all []string) {
	for _, server := range g.raft.GetConfiguration().Configuration().Servers {
		all = append(all, string(server.ID))
	}
	_, id := g.raft.LeaderWithID()
	return string(id), all
}

// Close stops the member.
func (g *Group) Close() error {
	return errors.Join(g.raft.Shutdown().Error(), g.log.Close(), g.State.Close())
}
