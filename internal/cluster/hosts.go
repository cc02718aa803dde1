package cluster

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"gridfield/client"
	"gridfield/internal/daemondir"
	"gridfield/internal/hostlist"
	"gridfield/internal/names"
	"gridfield/internal/remote"
	"gridfield/internal/wire"
)

const (
	hostBookVersion = 1
	sshPatience     = 30 * time.Second
)

// hostBook is a cluster's record of the hosts that it reaches by ssh.
type hostBook struct {
	Version int `json:"version"`
	// ID tells this cluster's directories on a host from another's.
	ID    string      `json:"id"`
	Hosts []hostEntry `json:"hosts"`
}

type hostEntry struct {
	Login string   `json:"login"`
	SSH   []string `json:"ssh,omitempty"`
	Dir   string   `json:"dir,omitempty"`
}

func (h hostEntry) node() string { return hostlist.Host{Login: h.Login}.Node() }

func (d Dir) hostBook() string { return filepath.Join(string(d), "hosts.json") }

func newID() string { return hex.EncodeToString(wire.RandomBytes(6)) }

func (d Dir) readHosts() (*hostBook, error) {
	book := &hostBook{Version: hostBookVersion, ID: newID()}
	text, err := os.ReadFile(d.hostBook())
	if errors.Is(err, fs.ErrNotExist) {
		return book, nil
	} else if err != nil {
		return nil, err
	} else if err := json.Unmarshal(text, book); err != nil {
		return nil, fmt.Errorf("%s: %w", names.Quote(d.hostBook()), err)
	} else if book.Version != hostBookVersion {
		return nil, fmt.Errorf("%s has version %d, and this program reads version %d", names.Quote(d.hostBook()), book.Version, hostBookVersion)
	}
	return book, nil
}

func (b *hostBook) index(node string) int {
	return slices.IndexFunc(b.Hosts, func(h hostEntry) bool { return h.node() == node })
}

// add enters the hosts that the user names. One that is known keeps its account and directory, where its data is.
func (b *hostBook) add(options Options) error {
	for _, host := range options.Hosts {
		i := b.index(host.Node())
		switch {
		case i < 0:
			i, b.Hosts = len(b.Hosts), append(b.Hosts, hostEntry{Login: host.Login, Dir: options.HostDir})
		case strings.Contains(host.Login, "@") && !strings.EqualFold(host.Login, b.Hosts[i].Login):
			return fmt.Errorf("%s is known as %s, whose directory has its data; name it so", host.Node(), b.Hosts[i].Login)
		case options.HostDir != "" && options.HostDir != b.Hosts[i].Dir:
			return fmt.Errorf("%s keeps its data in another directory; leave out --host-dir, or that host", host.Node())
		}
		if options.SSH != nil {
			b.Hosts[i].SSH = options.SSH
		}
	}
	if len(b.Hosts) > hostlist.MaxHosts {
		return fmt.Errorf("a cluster can have at most %d hosts that are reached by ssh", hostlist.MaxHosts)
	}
	return nil
}

// target names the directory after the node, since hosts may share their homes.
func (b *hostBook) target(h hostEntry) remote.Target {
	line := slices.Clone(h.SSH)
	if line == nil {
		line = []string{"ssh"}
	}
	// A user's config may ask for these, for work at a terminal.
	line = append(line, "-T", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes", "--", h.Login, "sh -c "+ShellWord(remote.Bootstrap))
	return remote.Target{Name: h.Login, Command: exec.Command(line[0], line[1:]...), Patience: sshPatience, Base: h.Dir, Leaf: "gf-" + b.ID + "-" + h.node()}
}

// planOutposts lists the nodes on other hosts: those that are named, and those that the cluster has had before.
func (c *Cluster) planOutposts(options Options) (err error) {
	c.outposts.builds.GFD = c.gfd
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
	known, err := c.passOverRunning(ctx, meta)
	if err != nil {
		return err
	} else if err := c.outposts.greet(ctx); err != nil {
		return err
	}
	err = c.outposts.each(ctx, func(p *outpost) error {
		if _, ok := known[p.order.Name]; ok && !p.session.HasNode {
			if err := meta.RemoveNode(ctx, p.order.Name, false); err != nil {
				return fmt.Errorf("%s has lost its node's directory, and cannot join anew: %w", p.target.Name, err)
			}
		}
		return nil
	})
	if err != nil || len(c.outposts.live()) == 0 {
		return err
	}
	token, err := meta.Token(ctx, client.TokenOptions{})
	if err != nil {
		return err
	} else if err := c.outposts.start(ctx, token); err != nil {
		return err
	}
	return c.awaitOutposts(ctx, meta)
}

func nodesByName(ctx context.Context, meta *client.Client) (map[string]client.Node, error) {
	nodes, err := meta.Nodes(ctx)
	byName := map[string]client.Node{}
	for _, n := range nodes {
		byName[n.Name] = n
	}
	return byName, err
}

// passOverRunning drops the hosts that need no ssh: those whose nodes are connected, or have been removed.
func (c *Cluster) passOverRunning(ctx context.Context, meta *client.Client) (known map[string]client.Node, err error) {
	if known, err = nodesByName(ctx, meta); err != nil {
		return nil, err
	}
	removed, err := meta.RemovedNodes(ctx)
	if err != nil {
		return nil, err
	}
	before, err := c.Dir.readHosts()
	if err != nil {
		return nil, err
	}
	var needed []*outpost
	for _, p := range c.outposts.all {
		name := p.order.Name
		switch n, isKnown := known[name]; {
		case (isKnown || slices.Contains(c.Dir.daemons(), name)) && before.index(name) < 0:
			return nil, fmt.Errorf("the cluster already has a daemon named %s; give that host another name in ~/.ssh/config", name)
		case n.Connected:
			if err := checkUnchanged(name, shape{n.Site, n.Slots, n.Memory}, shape{p.order.Site, p.order.Slots, p.order.Memory}); err != nil {
				return nil, err
			}
			c.Nodes++
		case !isKnown && p.optional && slices.ContainsFunc(removed, func(r client.RemovedNode) bool { return r.Name == name }):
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
	return known, nil
}

func (c *Cluster) awaitOutposts(ctx context.Context, meta *client.Client) error {
	for began := time.Now(); ; {
		nodes, err := nodesByName(ctx, meta)
		if err != nil {
			return err
		}
		var missing atomic.Int64
		err = c.outposts.each(ctx, func(p *outpost) error {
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
	var o outposts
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
		} else if err := session.Install(ctx, &o.builds); err != nil {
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
