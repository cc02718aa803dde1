package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"gridfield/fsnode"
	"gridfield/fsnode/store"
	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/version"
	"gridfield/internal/wire"
	"gridfield/launch/agent"
	"gridfield/launch/limit"
	"gridfield/launch/tree"
)

const (
	firstRejoinPause = 10 * time.Millisecond
	maxRejoinPause   = 500 * time.Millisecond
	// freeSpacePeriod is how often a node looks at its free space when nothing else has changed.
	freeSpacePeriod = 30 * time.Second
)

var errRefused = errors.New("the leader refused this node")

type node struct {
	*daemon
	claim    *wire.Node
	group    *metaGroup
	store    *store.Store
	keeper   *fsnode.Keeper
	peers    *transfer.Client
	agent    *agent.Agent
	news     mailbox.Bell
	revoked  *session.Revocations
	restart  *nodeRestart
	branch   atomic.Pointer[tree.Branch]
	renewals *mailbox.Box[*wire.Renewal]
}

func (d *daemon) runNode(ctx context.Context, view agent.View) error {
	n := &node{daemon: d, group: &metaGroup{save: d.save, config: d.config}, news: mailbox.NewBell(), revoked: session.NewRevocations()}
	n.renewals = mailbox.New[*wire.Renewal]()
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	if n.store, err = store.Open(string(d.dir), d.settings.Disks...); err != nil {
		return err
	}
	n.claim = &wire.Node{
		Site: d.settings.Site, Host: host,
		Slots: uint32(d.settings.Slots), Disk: n.store.Disk, Incarnation: rand.Uint64(), Pid: uint32(os.Getpid()),
		Version: version.String(),
		Arch:    runtime.GOARCH, Cpus: uint32(runtime.NumCPU()), Memory: cmp.Or(int64(d.settings.Memory), limit.HostMemory()),
	}
	peers := transfer.NewClient(d.creds)
	n.peers = peers
	peers.Self, peers.Site, peers.ReadLocal = d.creds.Self.Name, d.settings.Site, n.store.ReadRange
	n.keeper = fsnode.NewKeeper(n.store, peers, n.news)
	n.agent, err = agent.New(agent.Config{
		Dir: string(d.dir), Name: d.creds.Self.Name, Site: d.settings.Site, Slots: d.settings.Slots, View: view, NoCgroups: d.config.NoCgroups,
		Store: n.store, Peers: peers, Credentials: d.creds, TaskProfile: n.group.taskProfile, News: n.news,
	})
	if err != nil {
		return err
	}
	fragments := &fsnode.Server{Store: n.store, Credentials: d.creds, Peers: peers, Scratch: string(d.dir)}
	n.restart = d.nodeRestarts(ctx, &fragments.Traffic, n.news)
	d.server.OnHandshake = n.news.Ring
	d.serveMonitor(n)
	go d.server.Serve(map[session.Protocol]session.Handler{
		session.Fragments: n.revoked.Guard(fragments.Serve),
		session.Stdio:     n.revoked.Guard(n.agent.ServeStdio),
		session.Checkup:   d.checkup(ctx, func(v *wire.Vitals) { v.Disks = n.disks() }),
		session.Tree:      n.serveChild,
		session.Notice:    session.OnNotice(n.group.hear),
	})
	go n.keeper.Run(ctx)
	go n.takeRenewals(ctx)
	refusal := n.stayJoined(ctx)
	return errors.Join(refusal, n.agent.Close())
}

func (n *node) serveChild(conn *session.Conn) {
	if branch := n.branch.Load(); branch != nil {
		slog.Info("a link ended", "peer", conn.Peer, "cause", branch.Serve(conn))
	}
	conn.Close()
}

// stayJoined opens one session after another. Tasks run on between them. It fails if the node has been removed,
// or has missed its renewal.
func (n *node) stayJoined(ctx context.Context) error {
	for pause := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		began := time.Now()
		err := n.join(ctx)
		if wire.IsKind(err, wire.Fault_DENIED) && errors.Is(err, errRefused) {
			return err
		} else if _, expired := errors.AsType[*session.ExpiredError](err); expired {
			return err
		} else if time.Since(began) > maxRejoinPause {
			pause = 0
		}
		// A long outage is logged when it starts, not at every try.
		if pause < maxRejoinPause && ctx.Err() == nil {
			slog.Warn("no session with the leader", "cause", err)
		}
		pause = min(max(2*pause, firstRejoinPause), maxRejoinPause)
	}
}

// join returns when the session has ended.
func (n *node) join(ctx context.Context) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	if err := n.relocate(ctx); err != nil {
		return err
	}
	go n.leaveOnMove(ctx, n.spot, end)
	meta := n.creds.DialMeta(n.group.servers(), "")
	welcome, err := meta.Join(ctx, n.claim)
	meta.Close()
	if refusal := wire.FromStatus(err); refusal != nil {
		return fmt.Errorf("%w: %w", errRefused, refusal)
	} else if err != nil {
		return meta.Explain(err)
	}
	address, term := meta.Leader()
	n.group.follow(meta.Servers(), term, end)
	n.revoked.Add(welcome.Revoked.GetIdentities())
	parent := session.AnyMeta
	if p := welcome.Ticket.GetParent(); p != nil {
		address, parent = p.Address, session.Identity{Role: session.Node, Name: p.Name}
	}
	conn, err := n.creds.Dial(ctx, address, parent, session.Tree)
	if err != nil {
		return err
	}
	branch, err := tree.NewBranch(conn, welcome.Ticket)
	if err != nil {
		return err
	}
	n.branch.Store(branch)
	defer context.AfterFunc(ctx, branch.Close)()
	// memberlist does not rejoin by itself, after a restart of the others or a long partition.
	go func() {
		if err := n.gossip.Join(welcome.GossipAddress); err != nil {
			slog.Warn("cannot join the gossip", "error", err)
		}
	}()
	n.keeper.Begin()
	ended := make(chan error, 1)
	go func() { ended <- branch.Run(n.obey) }()
	if err := n.report(branch); err != nil {
		slog.Error("cannot report", "error", err)
	}
	branch.Close()
	return <-ended
}

func (n *node) obey(orders *wire.Orders, launches []*wire.Launch) {
	n.agent.Obey(orders, launches)
	if revoked := orders.GetRevoked(); revoked != nil {
		n.revoked.Add(revoked.Identities)
		n.news.Ring()
	}
	if renewal := orders.GetRenewal(); renewal != nil {
		n.renewals.Put(renewal)
	}
	n.keeper.Obey(orders)
	n.restart.obey(orders.GetRestart())
}

// report sends whatever is new, until the session ends.
func (n *node) report(branch *tree.Branch) error {
	periodic := time.NewTicker(freeSpacePeriod)
	defer periodic.Stop()
	var told *wire.Usage
	var toldLost int
	for first := true; ; first = false {
		report := &wire.Report{}
		n.agent.Report(report, first)
		n.restart.report(report, first)
		if !first {
			n.keeper.Report(report)
		}
		if lost := n.store.LostDisks(); lost != toldLost {
			told, toldLost = nil, lost
		}
		used, aside, handshakes, revoked := n.store.Used(), n.keeper.AsideBytes(), n.server.Handshakes(), uint32(n.revoked.Count())
		offset, expires := int64(n.agent.Clock.WallOffset()), n.savedUntil.Load()
		if told == nil || told.CertificateExpiresUnix != expires ||
			told.ClockOffsetNanos != offset || told.BytesUsed != used || told.Handshakes != handshakes || told.Revoked != revoked || told.BytesSetAside != aside {
			told = &wire.Usage{
				BytesUsed: used, BytesFree: n.store.Free(), Handshakes: handshakes, Revoked: revoked, Load: loadAverages(), BytesSetAside: aside,
				ClockOffsetNanos: offset, CertificateExpiresUnix: expires, Disks: n.store.Disks(),
			}
			report.Usage = told
		}
		if report.Probe = n.agent.Clock.Probe(first); proto.Size(report) > 0 || first {
			if err := branch.Report(report); err != nil {
				return err
			}
		}
		select {
		case <-branch.Done():
			return nil
		case <-periodic.C:
			told = nil
		case <-n.news:
		}
	}
}

func loadAverages() (load []float32) {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	for _, average := range info.Loads {
		load = append(load, float32(average)/(1<<unix.SI_LOAD_SHIFT))
	}
	return load
}
