package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"gridfield/internal/daemondir"
	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/meta"
	"gridfield/meta/consensus"
	"gridfield/meta/state"
)

func (d *daemon) runMeta(ctx context.Context) (err error) {
	if d.config.Removed {
		return fmt.Errorf("%s has been removed from its group", d.creds.Self.Name)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	authority, err := session.LoadAuthority(*d.config.Authority)
	if err != nil {
		return err
	}
	calls, members := session.NewInbox(d.spot), session.NewInbox(d.spot)
	group, err := consensus.Open(consensus.Config{
		Storage: storageIn(d.dir), Credentials: d.creds, Inbox: members,
		Bootstrap: d.config.Bootstrap, Join: d.config.Join,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, group.Close()) }()
	if d.config.Bootstrap || d.config.Join {
		d.config.Bootstrap, d.config.Join = false, false
		if err := d.dir.SetConfig(d.config); err != nil {
			return err
		}
	}
	server := meta.New(meta.Config{
		Group: group, Gossip: d.gossip, Authority: authority, Credentials: d.creds, GossipKey: d.config.GossipKey, Owner: d.config.Owner,
		Handshakes: func() uint64 { return d.server.Handshakes() + group.Handshakes() },
	})
	defer d.background.Wait()
	defer stop()
	if err := d.keepCertified(ctx, server); err != nil {
		return err
	}
	d.serveMonitor(metaServer{d, server})
	go d.server.Serve(map[session.Protocol]session.Handler{
		session.Calls: server.Greet(calls.Deliver),
		session.Checkup: d.checkup(ctx, func(v *wire.Vitals) {
			v.Disks, v.CertificateLifeNanos = spaceOf(string(d.dir)), int64(authority.Life())
		}),
		session.Tree:    server.ServeTree,
		session.Restart: d.metaRestarts(ctx, group),
		session.Raft: func(conn *session.Conn) {
			if d.isFellow(conn.Peer) {
				members.Deliver(conn)
			} else {
				conn.Close()
			}
		},
		session.Notice: session.OnNotice(func(from session.Identity, greeting *wire.Greeting) {
			if d.isFellow(from) && greeting.Member(d.creds.Self.Name) == nil {
				d.retire()
				stop()
			}
		}),
	})
	seated := make(chan error, 1)
	go func() {
		refusal := d.takeSeat(ctx, group)
		if seated <- refusal; refusal != nil {
			stop()
		}
	}()
	err = server.Serve(ctx, calls)
	stop()
	return errors.Join(err, <-seated)
}

func storageIn(dir daemondir.Dir) consensus.Storage {
	return consensus.Storage{Dir: string(dir), Log: dir.RaftLog()}
}

// Founder returns a function that gives a new metadata server's directory the records of a backup.
func Founder(records io.Reader) func(dir daemondir.Dir, self *wire.Member) error {
	return func(dir daemondir.Dir, self *wire.Member) error {
		return storageIn(dir).Found(self.Name, self.Address, func(store *state.Store) error { return store.Revive(records, time.Now().UnixNano()) })
	}
}

// isFellow tells a server of this group from one of the group that a restore replaced, whose certificates have another serial.
func (d *daemon) isFellow(peer session.Identity) bool {
	return peer.Role == session.Meta && peer.Serial == d.creds.Self.Serial
}

func (d *daemon) retire() {
	slog.Info("removed from the group")
	if err := d.save(func(config *daemondir.Config) { config.Removed = true }); err != nil {
		slog.Warn("cannot save the config", "error", err)
	}
}
