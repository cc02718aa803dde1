// Package daemon assembles gfd, in either role, from the services.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"runtime"

	"gridfield/gossip"
	"gridfield/internal/daemondir"
	"gridfield/internal/session"
	"gridfield/launch/agent"
)

// daemon is what both roles have.
type daemon struct {
	dir    daemondir.Dir
	config daemondir.Config
	creds  *session.Credentials
	server *session.Server
	gossip *gossip.Member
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
	claim, err := d.dir.Claim()
	if err != nil {
		return err
	}
	defer claim.Close()
	if d.config.Threads > 0 {
		runtime.GOMAXPROCS(d.config.Threads)
	}
	if d.server, err = d.creds.Listen(ctx, d.config.Listen); err != nil {
		return err
	}
	defer d.server.Close()
	if err := d.startGossip(); err != nil {
		return err
	}
	defer d.gossip.Close()
	slog.Info("started", "as", d.creds.Self, "address", d.server.Addr())
	defer slog.Info("stopped")
	return run(ctx)
}

// startGossip keeps its port if it can, since the others doubt a member that comes back on another.
func (d *daemon) startGossip() (err error) {
	host := d.server.Addr().(*net.TCPAddr).IP.String()
	if d.config.GossipPort != 0 {
		if d.gossip, err = gossip.Start(d.creds.Self.Name, host, d.config.GossipPort, d.config.GossipKey); err == nil {
			return nil
		}
	}
	if d.gossip, err = gossip.Start(d.creds.Self.Name, host, 0, d.config.GossipKey); err != nil {
		return err
	}
	d.config.GossipPort = d.gossip.Port()
	return d.dir.SetConfig(d.config)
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
