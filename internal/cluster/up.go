package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"gridfield/client"
	"gridfield/internal/hostlist"
	"gridfield/internal/slurm"
	"gridfield/internal/wire"
)

// MaxNodes bounds the nodes on one machine.
const MaxNodes = 1024

const (
	defaultNodes = 2
	pollPeriod   = 5 * time.Millisecond
	// startPatience is how long a start may go on with no daemon becoming ready.
	startPatience = time.Minute
)

// Options say what cluster is wanted. A zero keeps what an existing one has, or takes the default.
type Options struct {
	Nodes, Metas, Slots int
	// Memory is the bytes that the tasks of each node may ask for in all.
	Memory int64
	// Sites has the site of each node, n1 or the first host first. Site is that of any other.
	Sites    []string
	Site     string
	Settings []client.Setting
	// Tethered daemons stop when this process ends, however it ends.
	Tethered bool
	// Temporary has the nodes on other hosts deleted then, too.
	Temporary bool

	// Listen is the IP address of this machine's daemons.
	Listen string
	// Each of the Hosts, or of the Allocation's nodes, gets a node in HostDir. SSH is the command that reaches a host.
	Hosts      []hostlist.Host
	Allocation *slurm.Allocation
	HostDir    string
	SSH        []string
}

// Cluster is a cluster that is up.
type Cluster struct {
	Dir   Dir
	Nodes int
	// Warnings are about metadata servers and hosts that the others do without.
	Warnings []error

	gfd      string
	book     *hostBook
	outposts outposts
	// The daemons read from one end of a pipe, and this process holds the other.
	tethered, tether *os.File
	mu               sync.Mutex
	started          []string
	children         []*os.Process
	// ended has the errors of daemons that exited.
	ended map[string]error
}

// Up makes what is missing of a cluster, starts what is down, and returns when jobs can run.
// If it fails, it stops what it started.
func Up(ctx context.Context, dir Dir, options Options) (_ *Cluster, err error) {
	c := &Cluster{Dir: dir, ended: map[string]error{}}
	if options.Nodes > MaxNodes {
		return nil, fmt.Errorf("one machine can have at most %d nodes", MaxNodes)
	} else if options.Metas > wire.MaxMetas {
		return nil, fmt.Errorf("a cluster can have at most %d metadata servers", wire.MaxMetas)
	}
	if c.gfd, err = findDaemon(); err != nil {
		return nil, err
	}
	_, missing := os.Lstat(string(dir))
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return nil, err
	}
	unlock, err := dir.lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	if options.Tethered {
		if c.tethered, c.tether, err = os.Pipe(); err != nil {
			return nil, err
		}
		defer c.tethered.Close()
	}
	unmake := (options.Hosts != nil || options.Listen != "") && dir.checkVacant() == nil
	if err := c.start(ctx, options); err != nil {
		if !options.Temporary {
			// A new node needs the metadata server, to give its name back.
			err = errors.Join(err, c.outposts.close())
			c.outposts.all = nil
		}
		// One that is only just starting has not locked its directory yet, where Stop would look for it.
		for _, child := range c.children {
			_ = child.Signal(syscall.SIGTERM)
		}
		if err = errors.Join(err, c.Stop()); unmake {
			err = errors.Join(err, dir.unmake(missing != nil))
		}
		return nil, err
	}
	if !options.Tethered {
		if err := c.outposts.close(); err != nil {
			c.Warnings = append(c.Warnings, err)
		}
	}
	return c, nil
}

// Started counts the daemons that Up started, and did not find running.
func (c *Cluster) Started() int {
	return len(c.started) + len(slices.DeleteFunc(c.outposts.live(), func(p *outpost) bool { return p.pid == 0 }))
}

// Deserted is closed when none of a tethered cluster's nodes on other hosts is left.
func (c *Cluster) Deserted() <-chan struct{} { return c.outposts.deserted() }

// Stop stops the daemons that Up started. A host that has been lost meanwhile becomes a warning.
func (c *Cluster) Stop() error {
	if c.tether != nil {
		defer c.tether.Close()
	}
	var closing sync.WaitGroup
	defer closing.Wait()
	closing.Go(func() {
		if err := c.outposts.close(); err != nil {
			c.Warnings = append(c.Warnings, err)
		}
	})
	return c.Dir.stop(c.started)
}

func (c *Cluster) start(ctx context.Context, options Options) error {
	if err := c.planOutposts(options); err != nil {
		return err
	}
	host, err := c.chooseHost(ctx, options)
	if err != nil {
		return err
	}
	s, err := c.Dir.prepare(ctx, host)
	if err != nil {
		return err
	}
	meta, err := c.startMetas(ctx, s)
	if err != nil {
		return err
	}
	defer meta.Close()
	if err := c.completeGroup(ctx, s, meta, options.Metas); err != nil {
		return err
	}
	for _, setting := range options.Settings {
		if err := meta.Set(ctx, setting); err != nil {
			return err
		}
	}
	wanted, err := c.chooseNodes(ctx, meta, s.host, options.Nodes)
	if err != nil {
		return err
	}
	c.Nodes = len(wanted)
	var starts errgroup.Group
	starts.SetLimit(2 * runtime.NumCPU())
	for _, name := range wanted {
		starts.Go(func() error { return c.startNode(s, name, options.localSite(name), options) })
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	if err := c.await(ctx, func() ([]string, error) { return c.unready(ctx, meta, wanted) }); err != nil || c.outposts.all == nil {
		return err
	} else if err := c.startOutposts(ctx, meta); err != nil {
		return err
	}
	return c.keepOutposts(ctx)
}

// chooseNodes returns the nodes that are to run here. One that was removed comes back only as a new node: when its
// directory has been deleted, and count asks for it.
func (c *Cluster) chooseNodes(ctx context.Context, meta *client.Client, host string, count int) (wanted []string, err error) {
	known, err := meta.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	removed, err := meta.RemovedNodes(ctx)
	if err != nil {
		return nil, err
	}
	isKnown := func(name string) bool {
		return slices.ContainsFunc(known, func(n client.Node) bool { return n.Name == name })
	}
	isRemoved := func(name string) bool {
		config, missing := c.Dir.daemon(name).Config()
		return slices.ContainsFunc(removed, func(r client.RemovedNode) bool {
			if r.Name != name || missing != nil {
				return r.Name == name && count == 0 && !isKnown(name)
			}
			creds, err := config.Profile.Credentials()
			return err == nil && creds.Self.Serial == r.Serial
		})
	}
	last, existing, byDefault := 0, c.Dir.nodes(), defaultNodes
	if c.outposts.all != nil {
		byDefault = 0
	}
	for _, node := range known {
		if at := hostOf(node.Address); c.book.index(node.Name) < 0 && (at == host || at == loopback) {
			existing = append(existing, node.Name)
		} else if number := nodeNumber(node.Name); number > 0 && number <= count {
			return nil, fmt.Errorf("%s is a node on another host, so one on this machine cannot have that name", node.Name)
		}
	}
	for _, name := range slices.DeleteFunc(existing, isRemoved) {
		last = max(last, nodeNumber(name))
	}
	if count != 0 && count < last {
		return nil, fmt.Errorf("this cluster has %d nodes, which may hold data; give --nodes %[1]d or more, or leave it out", last)
	}
	for number := range cmp.Or(count, last, byDefault) {
		wanted = append(wanted, nodeName(number+1))
	}
	return slices.DeleteFunc(wanted, isRemoved), nil
}

func (c *Cluster) startNode(s *setup, name, site string, options Options) error {
	if dir := c.Dir.daemon(name); dir.PID() != 0 {
		config, err := dir.Config()
		if err != nil {
			return err
		}
		return checkUnchanged(name, shape{config.Site, config.Slots, config.Memory}, shape{site, options.Slots, options.Memory})
	}
	if err := s.prepareNode(name, site, options, c.Nodes); err != nil {
		return err
	}
	return c.spawn(name)
}

// shape is what a node cannot change while it runs.
type shape struct {
	site   string
	slots  int
	memory int64
}

func checkUnchanged(name string, has, wanted shape) error {
	switch {
	case wanted.slots != 0 && has.slots != wanted.slots:
		return fmt.Errorf("node %s is running with %d slots; to change that, first run: gf down", name, has.slots)
	case wanted.memory != 0 && has.memory != wanted.memory:
		return fmt.Errorf("node %s is running with another amount of memory; to change that, first run: gf down", name)
	case wanted.site != "" && has.site != wanted.site:
		return fmt.Errorf("node %s is running in site %s; to change that, first run: gf down", name, has.site)
	}
	return nil
}

// unready returns the nodes whose present process has no session yet.
func (c *Cluster) unready(ctx context.Context, meta *client.Client, wanted []string) (missing []string, err error) {
	nodes, err := meta.Nodes(ctx)
	for _, name := range wanted {
		if !slices.ContainsFunc(nodes, func(n client.Node) bool { return n.Name == name && n.Connected && n.PID == c.Dir.daemon(name).PID() }) {
			missing = append(missing, name)
		}
	}
	return missing, cmp.Or(err, c.death(missing...))
}

// await polls until no daemon is missing.
func (c *Cluster) await(ctx context.Context, poll func() (missing []string, err error)) error {
	fewest, progressed := MaxNodes+1, time.Now()
	for {
		missing, err := poll()
		if err != nil || len(missing) == 0 {
			return err
		}
		if len(missing) < fewest {
			fewest, progressed = len(missing), time.Now()
		}
		if time.Since(progressed) > startPatience {
			return fmt.Errorf("no answer from %s; see %s", strings.Join(missing[:min(len(missing), 8)], ", "), c.Dir.daemon(missing[0]).Log())
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollPeriod * time.Duration(1+len(missing)/8)):
		}
	}
}
