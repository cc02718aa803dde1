package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"time"

	"gridfield/gossip"
	"gridfield/internal/address"
	"gridfield/internal/daemondir"
	"gridfield/internal/session"
)

// addressPeriod is how often a node looks whether its address has changed.
const addressPeriod = 2 * time.Second

// reach is where a daemon listens, and where the others find it.
type reach struct {
	listen address.Address
	// advertise has no host if that is whichever address the leader is reached from.
	advertise address.Address
	bound     netip.Addr
}

// spot is an advertised address, and the IP address that it stands for.
type spot struct {
	address.Address
	ip netip.Addr
}

// Network implements net.Addr.
func (spot) Network() string { return "tcp" }

func (d *daemon) listen(ctx context.Context, inherited *os.File) (err error) {
	r := &d.reach
	if r.listen, r.advertise, err = d.settings.Addresses(d.creds.Self.Role); err != nil {
		return err
	} else if d.creds.Self.Role == session.Meta && (r.advertise.Host == "" || r.listen.Port == 0) {
		return fmt.Errorf("a metadata server needs a fixed address; set advertise and listen in %s", d.dir.Join(daemondir.SettingsFile))
	}
	if d.server = d.creds.Adopt(inherited, r.listen.String()); d.server == nil {
		if d.hasFixedGossip() {
			if err := r.listen.CheckFree(ctx); err != nil {
				return err
			}
		}
		if d.server, err = d.creds.Listen(ctx, r.listen.String()); err != nil {
			return address.CannotListen(r.listen, err)
		}
	}
	bound := d.server.Addr().(*net.TCPAddr).AddrPort()
	r.bound, r.advertise.Port = bound.Addr().Unmap(), cmp.Or(r.advertise.Port, int(bound.Port()))
	return nil
}

// hasFixedGossip is false for the daemons of "gf up", whose ports nobody has to open.
func (d *daemon) hasFixedGossip() bool { return d.reach.listen.Port != 0 && d.config.Listen == "" }

// locate returns where the others find the daemon now.
func (r reach) locate(ctx context.Context, servers []string, last spot) (now spot, err error) {
	if now.Address = r.advertise; now.Host == "" {
		if now.Host, err = address.Toward(ctx, servers, last.Host); err != nil {
			return last, err
		}
	}
	if now.ip, err = address.Lookup(ctx, now.Host, r.bound, last.ip); err != nil {
		return last, err
	}
	return now, nil
}

// awaitSpot waits for the network, which a machine that is starting may not have yet.
func (d *daemon) awaitSpot(ctx context.Context) (err error) {
	for first := true; ; first = false {
		if d.spot, err = d.reach.locate(ctx, d.config.Profile.Servers, spot{}); err == nil {
			return nil
		} else if first {
			slog.Warn("waiting for an address to advertise", "cause", err)
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(addressPeriod):
		}
	}
}

func (d *daemon) startGossip() (err error) {
	// With any free port, it keeps the last if it can, since the others doubt a member that comes back on another.
	ports, advertised := []int{d.config.GossipPort, 0}, 0
	fixed := d.hasFixedGossip()
	if fixed {
		ports, advertised = []int{d.reach.listen.Gossip().Port}, d.spot.Gossip().Port
	}
	for _, port := range ports {
		d.gossip, err = gossip.Start(d.creds.Self.Name, netip.AddrPortFrom(d.reach.bound, uint16(port)),
			netip.AddrPortFrom(d.spot.ip, uint16(cmp.Or(advertised, port))), d.config.GossipKey)
		if err == nil {
			break
		}
	}
	switch {
	case err != nil && fixed:
		return address.CannotListen(d.reach.listen.Gossip(), err)
	case err != nil || fixed || d.config.GossipPort == d.gossip.Port():
		return err
	}
	d.config.GossipPort = d.gossip.Port()
	return d.dir.SetConfig(d.config)
}

// relocate brings the node's claim and its gossip up to date with its address.
func (n *node) relocate(ctx context.Context) error {
	now, _ := n.reach.locate(ctx, n.group.servers(), n.spot)
	if now != n.spot {
		slog.Info("the address has changed", "from", n.spot.ip, "to", now.ip)
		// What was opened from the old address looks well, and leads nowhere.
		n.peers.Close()
		if err := n.gossip.Move(now.ip); err != nil {
			n.spot = spot{}
			return err
		}
	}
	n.spot, n.claim.Address, n.claim.GossipAddress = now, now.String(), n.gossip.Address()
	return nil
}

// leaveOnMove ends a session when the address changes, which TCP would take much longer to notice.
func (n *node) leaveOnMove(ctx context.Context, joinedAt spot, leave func()) {
	if _, err := netip.ParseAddr(n.reach.advertise.Host); err == nil {
		return
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(addressPeriod):
		}
		if now, _ := n.reach.locate(ctx, n.group.servers(), joinedAt); now != joinedAt {
			leave()
		}
	}
}
