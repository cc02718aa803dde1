package cluster

import (
	"context"
	"fmt"
	"net"
)

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

// host returns the IP address on which the cluster's daemons on this machine listen, or "" if it has none yet.
func (d Dir) host() string {
	for _, name := range d.metas() {
		if config, err := d.daemon(name).Config(); err == nil && !config.Removed {
			return hostOf(config.Listen)
		}
	}
	return ""
}

// chooseHost returns where this machine's daemons are to listen, or "" for where they do.
// A new cluster greets its hosts before it makes anything.
func (c *Cluster) chooseHost(ctx context.Context, options Options) (string, error) {
	if host := c.Dir.host(); options.Hosts == nil && options.Allocation == nil || host != "" && host != loopback {
		return options.Listen, nil
	} else if err := c.outposts.greet(ctx); err != nil || options.Listen != "" {
		return options.Listen, err
	}
	return c.outposts.ownAddress()
}

// move gives a metadata server an address on s.host, if it has another.
func (s *setup) move(ctx context.Context, name string) (err error) {
	config := s.metas[name]
	host, port, _ := net.SplitHostPort(config.Listen)
	switch {
	case host == s.host:
		return nil
	case len(s.metas) > 1:
		return fmt.Errorf("this cluster's metadata servers know each other at %s; to move to %s, take out all but one with: gf meta rm", host, s.host)
	case len(s.dir.running(s.dir.daemons())) > 0:
		return fmt.Errorf("this cluster is running on %s; to have it listen on %s, first run: gf down", host, s.host)
	}
	if config.Listen, err = s.choosePort(ctx, net.JoinHostPort(s.host, port)); err != nil {
		return err
	}
	return s.save(name, config)
}
