// Package daemon assembles gfd, in either role, from the services.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"gridfield/gossip"
	"gridfield/internal/daemondir"
	"gridfield/internal/daemonlog"
	"gridfield/internal/monitor"
	"gridfield/internal/session"
	"gridfield/launch/agent"
)

// daemon is what both roles have.
type daemon struct {
	dir    daemondir.Dir
	config daemondir.Config
	// settings are the admin's, over those in the config.
	settings daemondir.Settings
	reach    reach
	spot     spot
	creds    *session.Credentials
	server   *session.Server
	gossip   *gossip.Member

	restarter  *restarter
	monitor    *monitor.Server
	metricsURL string
	saving     sync.Mutex
	// savedUntil is the end of the certificate in the config's file, in Unix time.
	savedUntil atomic.Int64
	// background is what a role waits for before it closes its stores.
	background sync.WaitGroup
}

// canonical names a directory the same way however it was reached, since tasks are marked with that name.
func canonical(path string) (daemondir.Dir, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	return daemondir.Dir(path), err
}

// Serve runs the daemon whose directory is path, until ctx ends.
func Serve(ctx context.Context, path string) error {
	d := &daemon{}
	var err error
	if d.dir, err = canonical(path); err != nil {
		return err
	}
	if d.config, err = d.dir.Config(); err != nil {
		return err
	}
	if d.creds, err = d.config.Profile.Credentials(); err != nil {
		return err
	}
	if d.settings, err = d.dir.Settings(); err != nil {
		return err
	}
	d.settings = d.settings.Over(d.config)
	d.savedUntil.Store(d.creds.Expires().Unix())
	var run func(context.Context) error
	switch role := d.creds.Self.Role; {
	case role == session.Meta && d.config.Authority != nil:
		run = d.runMeta
	case role == session.Node && d.config.TaskProfile != nil:
		view, err := agent.OpenView(string(d.dir))
		if err != nil {
			return err
		}
		run = func(ctx context.Context) error { return d.runNode(ctx, view) }
	default:
		return fmt.Errorf("the config in %s is not that of a metadata server or a node", d.dir)
	}
	claim, port := inherit()
	if claim == nil {
		if claim, err = d.dir.Claim(); err != nil {
			return err
		}
	}
	defer claim.Close()
	daemonlog.Start(d.dir.Log(), d.settings.Level(), d.settings.LogsJSON())
	if d.config.Threads > 0 {
		runtime.GOMAXPROCS(d.config.Threads)
	}
	if err := d.listen(ctx, port); err != nil {
		return err
	}
	defer d.server.Close()
	if d.awaitSpot(ctx) != nil {
		return nil
	}
	if err := d.startGossip(); err != nil {
		return err
	}
	defer d.gossip.Close()
	release, err := d.bindMonitor(ctx)
	if err != nil {
		return err
	}
	defer release()
	slog.Info("started", "as", d.creds.Self, "address", d.spot.String(), "metrics", d.metricsURL)
	defer slog.Info("stopped")
	return d.runRestartable(ctx, claim, run)
}

// Sweep ends what the tasks of a node that died have left running.
func Sweep(path string) error {
	dir, err := canonical(path)
	if err != nil {
		return err
	}
	claim, err := dir.Claim()
	if err != nil {
		return err
	}
	defer claim.Close()
	return agent.Sweep(string(dir))
}
