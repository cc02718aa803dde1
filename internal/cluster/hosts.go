package cluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"gridfield/client"
	"gridfield/internal/daemondir"
	"gridfield/internal/remote"
)

// planOutposts lists the nodes on other hosts: those that are named, and those that the cluster has had before.
func (c *Cluster) planOutposts(options Options) (err error) {
	c.outposts.builds = &remote.Builds{GFD: c.gfd}
	if c.book, err = c.Dir.readHosts(); err != nil {
		return err
	} else if err := c.book.add(options); err != nil {
		return err
	}
	order := remote.Order{Lifetime: remote.Stays}
	if options.Temporary {
		order = remote.Order{Lifetime: remote.Temporary, Orphan: string(c.Dir)}
		order.OrphanHost, _ = os.Hostname()
	} else if options.Tethered {
		order.Lifetime = remote.Tethered
	}
	named := map[string]int{}
	for i, host := range options.Hosts {
		named[host.Node()] = i
	}
	for _, h := range c.book.Hosts {
		p := &outpost{target: c.book.target(h), order: order}
		p.target.Scratch, p.order.Name = options.Temporary, h.node()
		if i, ok := named[h.node()]; ok {
			host := options.Hosts[i]
			p.order.Site, p.order.Slots, p.order.Memory = cmp.Or(host.Site, options.siteAt(i)), cmp.Or(host.Slots, options.Slots), options.Memory
		} else {
			p.optional = true
		}
		c.outposts.all = append(c.outposts.all, p)
	}
	if options.Allocation != nil {
		c.outposts.all = allocated(options.Allocation, order, options)
	}
	return nil
}

// startOutposts returns when the nodes on other hosts have sessions with the leader.
func (c *Cluster) startOutposts(ctx context.Context, meta *client.Client) error {
	known, err := nodesByName(ctx, meta)
	if err != nil {
		return err
	}
	removed, err := removedNames(ctx, meta)
	if err != nil {
		return err
	} else if err := c.passOverRunning(known, removed); err != nil {
		return err
	} else if err := c.outposts.greet(ctx); err != nil {
		return err
	}
	// One that has lost its directory comes last, when the nodes with the other copies of its replicas are up.
	whole, wiped := outposts{builds: c.outposts.builds}, outposts{builds: c.outposts.builds}
	for _, p := range c.outposts.live() {
		switch _, isKnown := known[p.order.Name]; {
		case isKnown && !p.session.HasNode:
			wiped.all = append(wiped.all, p)
		case !isKnown && p.session.HasNode && slices.Contains(removed, p.order.Name):
			return fmt.Errorf("%s holds a node that has been removed; to have it join anew, delete its directory %s there", p.target.Name, p.target.Leaf)
		default:
			whole.all = append(whole.all, p)
		}
	}
	if err := whole.bringUp(ctx, meta); err != nil {
		return err
	}
	err = wiped.each(ctx, func(p *outpost) error {
		if err := removeWhenDown(ctx, meta, p.order.Name); err != nil {
			return fmt.Errorf("%s has lost its node's directory, and cannot join anew: %w", p.target.Name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return wiped.bringUp(ctx, meta)
}

func (o *outposts) bringUp(ctx context.Context, meta *client.Client) error {
	if len(o.live()) == 0 {
		return nil
	}
	token, err := meta.Token(ctx, client.TokenOptions{})
	if err != nil {
		return err
	} else if err := o.start(ctx, token); err != nil {
		return err
	}
	return o.await(ctx, meta)
}

// removeWhenDown waits for the leader, which gives a silent node some time to come back.
func removeWhenDown(ctx context.Context, meta *client.Client, name string) error {
	for deadline := time.Now().Add(startPatience); ; time.Sleep(20 * pollPeriod) {
		if nodes, err := nodesByName(ctx, meta); err != nil {
			return err
		} else if nodes[name].State == client.NodeDown || time.Now().After(deadline) {
			return meta.RemoveNode(ctx, name, false)
		}
	}
}

func nodesByName(ctx context.Context, meta *client.Client) (map[string]client.Node, error) {
	nodes, err := meta.Nodes(ctx)
	byName := map[string]client.Node{}
	for _, n := range nodes {
		byName[n.Name] = n
	}
	return byName, err
}

func removedNames(ctx context.Context, meta *client.Client) (found []string, err error) {
	removed, err := meta.RemovedNodes(ctx)
	for _, n := range removed {
		found = append(found, n.Name)
	}
	return found, err
}

// passOverRunning drops the hosts that need no ssh: those whose nodes are connected, or have been removed.
func (c *Cluster) passOverRunning(known map[string]client.Node, removed []string) error {
	before, err := c.Dir.readHosts()
	if err != nil {
		return err
	}
	var needed []*outpost
	for _, p := range c.outposts.all {
		name := p.order.Name
		switch n, isKnown := known[name]; {
		case (isKnown || slices.Contains(c.Dir.daemons(), name)) && before.index(name) < 0:
			return fmt.Errorf("the cluster already has a daemon named %s; give that host another name in ~/.ssh/config", name)
		case n.Connected:
			if err := checkUnchanged(name, shape{n.Site, n.Slots, n.Memory}, shape{p.order.Site, p.order.Slots, p.order.Memory}); err != nil {
				return err
			}
			c.Nodes++
		case !isKnown && p.optional && slices.Contains(removed, name):
			i := c.book.index(name)
			c.book.Hosts = slices.Delete(c.book.Hosts, i, i+1)
		default:
			needed = append(needed, p)
			continue
		}
		if p.session != nil {
			_ = p.session.Close(0)
		}
	}
	c.outposts.all = needed
	return nil
}

func (o *outposts) await(ctx context.Context, meta *client.Client) error {
	for began := time.Now(); ; {
		nodes, err := nodesByName(ctx, meta)
		if err != nil {
			return err
		}
		var missing atomic.Int64
		err = o.each(ctx, func(p *outpost) error {
			if n := nodes[p.order.Name]; n.Connected && n.PID == cmp.Or(p.pid, n.PID) {
				return nil
			} else if time.Since(began) > startPatience {
				return fmt.Errorf("%s: its daemon runs, but has not reached the metadata server in %v", p.target.Name, startPatience)
			}
			missing.Add(1)
			return p.session.Err()
		})
		if err != nil || missing.Load() == 0 {
			return err
		}
		time.Sleep(pollPeriod * time.Duration(1+missing.Load()/8))
	}
}

// keepOutposts records the hosts first, so that "gf down" finds whatever is kept.
func (c *Cluster) keepOutposts(ctx context.Context) error {
	if _, err := os.Stat(c.Dir.hostBook()); err == nil || len(c.book.Hosts) > 0 {
		if err := daemondir.WriteSecret(c.Dir.hostBook(), c.book); err != nil {
			return err
		}
	}
	for _, p := range c.outposts.all {
		// What one host has kept cannot be undone for another's failure.
		p.optional = true
	}
	err := c.outposts.keep(context.WithoutCancel(ctx))
	c.Nodes += len(c.outposts.live())
	for _, failure := range c.outposts.failures(true) {
		c.Warnings = append(c.Warnings, fmt.Errorf("%w; its node stays down", failure))
	}
	return err
}

// stopHosts stops the nodes on all the hosts that it can reach, and returns how many were running.
func (d Dir) stopHosts(ctx context.Context) (int, error) {
	book, err := d.readHosts()
	if err != nil || len(book.Hosts) == 0 {
		return 0, err
	}
	o := outposts{builds: &remote.Builds{}}
	if o.builds.GFD, err = findDaemon(); err != nil {
		return 0, err
	}
	for _, h := range book.Hosts {
		o.all = append(o.all, &outpost{target: book.target(h), optional: true})
	}
	var stopped atomic.Int64
	err = o.each(ctx, func(p *outpost) error {
		session, err := remote.Open(ctx, p.target)
		if err != nil {
			return err
		}
		defer session.Close(0)
		if !session.HasNode {
			return nil
		} else if err := session.Install(ctx, o.builds); err != nil {
			return err
		}
		ran, err := session.Stop(ctx)
		if ran {
			stopped.Add(1)
		}
		return err
	})
	if failures := o.failures(true); err == nil && failures != nil {
		err = fmt.Errorf("%w; the other daemons are stopped, and \"gf down\" can be run again", summary(failures))
	}
	return int(stopped.Load()), err
}
