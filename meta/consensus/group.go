// Package consensus puts the state machine behind raft. One metadata server is a group of one.
package consensus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

const (
	// leaderTimeout is how long a leader may be silent. A follower notices after one to three times as long.
	leaderTimeout = 600 * time.Millisecond
	// idleCommitPeriod is how soon followers hear of the last commit. No client waits for that.
	idleCommitPeriod = 250 * time.Millisecond
	// connsPerMember covers heartbeats, entries and votes, so that a healthy group makes no new handshakes.
	connsPerMember = 3
)

// ErrNotLeading is wrapped by the error of whatever only a leader can do. A change may have been committed all the same.
var ErrNotLeading = errors.New("the metadata server stopped leading")

func notLeading(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrNotLeading, wire.Faultf(wire.Fault_UNAVAILABLE, "%v", cause))
}

// Config says where a member keeps its state and how it is reached.
type Config struct {
	Storage
	Credentials *session.Credentials
	// Inbox receives the other members' connections.
	Inbox *session.Inbox
	// With no log, Bootstrap starts a new group and Join waits to be added to one. Otherwise that is an error.
	Bootstrap, Join bool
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

	self      raft.ServerID
	contacts  contacts
	processes *processes
	dialed    atomic.Uint64
	hangUp    func()
	// started is closed once raft is set.
	started chan struct{}
	// current is the last term in which this member led with all earlier entries applied.
	current atomic.Uint64
	// changing is held while the members change.
	changing sync.Mutex
}

// Open starts the member. The caller must exit if it fails.
func Open(config Config) (*Group, error) {
	g := &Group{Garbage: mailbox.NewBell(), Replicas: mailbox.NewBell(), gatherer: gatherer{growing: map[string]*gathered{}}}
	g.self, g.started = raft.ServerID(config.Credentials.Self.Name), make(chan struct{})
	if log, err := os.Stat(config.Log); (err != nil || log.Size() == 0) && !config.Bootstrap && !config.Join {
		return nil, fmt.Errorf("%s is gone, and with it this server's votes; \"gf up\" lets it join the others anew, or else see: gfd restore", config.Log)
	}
	var err error
	if g.log, err = config.openLog(); err != nil {
		return nil, err
	}
	if g.State, err = config.openState(); err != nil {
		return nil, err
	}
	return g, g.start(config)
}

func (g *Group) start(config Config) error {
	snapshots, err := config.openSnapshots()
	if err != nil {
		return err
	}
	options := raft.DefaultConfig()
	options.LocalID, options.Logger = g.self, raftLogger()
	options.HeartbeatTimeout, options.ElectionTimeout, options.LeaderLeaseTimeout = leaderTimeout+1, leaderTimeout+1, leaderTimeout
	options.BatchApplyCh, options.CommitTimeout = true, idleCommitPeriod
	if options.NoSnapshotRestoreOnStart, err = g.hasLatest(snapshots); err != nil {
		return err
	}
	g.processes = newProcesses(string(g.self))
	network := streams{Inbox: config.Inbox, creds: config.Credentials, dialed: &g.dialed, processes: g.processes}
	network.open, g.hangUp = context.WithCancel(context.Background())
	transport := raft.NewNetworkTransportWithLogger(network, connsPerMember, session.Patience, options.Logger)
	g.contacts = contacts{NetworkTransport: transport, leads: g.leads, last: map[raft.ServerID]contact{}}
	if config.Bootstrap {
		members := raft.Configuration{Servers: []raft.Server{{ID: g.self, Address: transport.LocalAddr()}}}
		err := raft.BootstrapCluster(options, g.log, g.log, snapshots, transport, members)
		if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
			return err
		}
	}
	if g.raft, err = raft.NewRaft(options, machine{g.State, config.markSuspect}, g.log, g.log, snapshots, &g.contacts); err != nil {
		return err
	}
	close(g.started)
	// Any cut in the timeout has a follower stand at once, so a group of one, or one that starts together, need not
	// wait it out. A leader that is well is not disturbed: the others refuse the pre-vote.
	timeouts := g.raft.ReloadableConfig()
	timeouts.HeartbeatTimeout = leaderTimeout
	return g.raft.ReloadConfig(timeouts)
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
		number := g.raft.CurrentTerm()
		err := g.raft.Barrier(0).Error()
		if err == nil {
			g.current.Store(number)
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

// CommitOnce is Commit for a request that may be a retry. If it is, the result has only the first try's receipt.
func (g *Group) CommitOnce(request []byte, user string, ops ...*wire.Op) (*state.Result, error) {
	return g.commit(&wire.Command{User: user, Ops: ops, Requests: [][]byte{request}})
}

// began is what this process counts its uptime from, and tells it from other processes.
var began = time.Now()

func (g *Group) commit(command *wire.Command) (*state.Result, error) {
	command.Version, command.TimeNanos = state.Format, wallclock.Now().UnixNano()
	command.Uptime = &wire.Uptime{Process: uint64(began.UnixNano()), Nanos: int64(time.Since(began))}
	data, err := proto.Marshal(command)
	if err != nil {
		return nil, err
	}
	future := g.raft.Apply(data, session.Patience)
	if err := future.Error(); err != nil {
		return nil, notLeading(err)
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

// Handshakes counts those that this member has made with the others.
func (g *Group) Handshakes() uint64 { return g.dialed.Load() }

// Close stops the member.
func (g *Group) Close() error {
	stopped := g.raft.Shutdown()
	g.hangUp()
	return errors.Join(stopped.Error(), g.log.Close(), g.State.Close())
}
