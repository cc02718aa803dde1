package daemon

import (
	"context"
	"log/slog"
	"time"

	"gridfield/internal/daemondir"
	"gridfield/internal/session"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/meta"
)

// save changes the config's file. Several goroutines do, each its own fields.
func (d *daemon) save(edit func(*daemondir.Config)) error {
	d.saving.Lock()
	defer d.saving.Unlock()
	config, err := d.dir.Config()
	if err != nil {
		return err
	}
	edit(&config)
	return d.dir.SetConfig(config)
}

// keepCertified renews a metadata server's own certificate, now and until ctx ends. It needs no leader.
func (d *daemon) keepCertified(ctx context.Context, server *meta.Server) error {
	renew := func() error {
		if err := server.FollowLife(); err != nil || !session.RenewalDue(d.creds.Expires(), wallclock.Now(), server.Authority.Life()) {
			return err
		}
		issued, err := server.Authority.Reissue(d.creds.Self)
		if err != nil {
			return err
		}
		return d.adopt(issued, nil)
	}
	if err := renew(); err != nil {
		return err
	}
	d.background.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
			if err := renew(); err != nil {
				slog.Error("cannot renew the certificate", "error", err)
			}
		}
	})
	return d.creds.Expired()
}

// adopt puts new certificates to use, even if it cannot save them.
func (d *daemon) adopt(own, tasks *wire.Issued) error {
	if err := d.creds.Renew(session.PairOf(own)); err != nil {
		return err
	}
	err := d.save(func(config *daemondir.Config) {
		if config.Profile.KeyPair = session.PairOf(own); config.TaskProfile != nil {
			config.TaskProfile.KeyPair = session.PairOf(tasks)
		}
	})
	if err != nil {
		slog.Warn("cannot save the renewed certificate", "error", err)
		return nil
	}
	d.savedUntil.Store(d.creds.Expires().Unix())
	slog.Info("renewed the certificate", "until", d.creds.Expires())
	return nil
}

// takeRenewals works apart from other orders, which must not wait for the disk.
func (n *node) takeRenewals(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.renewals.Bell:
		}
		if waiting := n.renewals.Take(); len(waiting) > 0 {
			latest := waiting[len(waiting)-1]
			n.group.renewTasks(session.PairOf(latest.Tasks))
			n.agent.RenewProfiles()
			if err := n.adopt(latest.Node, latest.Tasks); err != nil {
				slog.Error("cannot renew the certificate", "error", err)
			}
			n.news.Ring()
		}
	}
}
