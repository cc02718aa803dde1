package sim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"gridfield/client"
	"gridfield/internal/mailbox"
	"gridfield/internal/session"
)

const (
	// patience ends a simulation in which something never happens.
	patience = 5 * time.Minute
	// maxJoining keeps tickets from expiring while they wait for the nodes' one thread.
	maxJoining = 1024
)

// Cluster is a leader, its client and the nodes. Only the goroutine that Run calls may use it.
type Cluster struct {
	Model
	ctx       context.Context
	dir       string
	address   string
	authority *session.Authority
	leader    *leader
	// earlierCPU is that of the leaders before it.
	earlierCPU time.Duration
	liveness   *os.File
	client     *client.Client
	random     *rand.Rand

	nodes  []*node
	byName map[string]*node
	agenda agenda
	// inbox has what other goroutines want done on the nodes' thread.
	inbox   *mailbox.Box[func()]
	failure error
	joining chan struct{}
	// sending and receiving are the leader's network port.
	sending, receiving resource

	// connected counts the nodes that have been welcomed, running their tasks, jobs the launches that they have, and replicas theirs.
	connected, running, jobs, replicas int
	// While holding is set, tasks do not end.
	holding bool
	// lastStart is when the latest task had started, and lastArrival when the leader had the latest packet.
	lastStart, lastArrival time.Duration
	// While gate is set, packets to and from the leader wait there.
	gate *gate
	// interrupted counts, by rank, the tasks that were running when their node was killed.
	interrupted map[uint32]int
}

// Run calls do with a cluster that no node has joined yet, and removes it afterwards.
func Run(model Model, do func(*Cluster) error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c := &Cluster{
		Model: model, ctx: ctx, address: nowhere, random: rand.New(rand.NewPCG(model.Seed, 0)),
		byName: map[string]*node{}, inbox: mailbox.New[func()](), interrupted: map[uint32]int{}, joining: make(chan struct{}, maxJoining),
	}
	cores := make([]resource, cmp.Or(model.Cores, model.Nodes))
	for i := range model.Nodes {
		n := &node{Cluster: c, number: i + 1, name: nodePrefix + strconv.Itoa(i+1), site: i * model.Sites / model.Nodes, core: &cores[i%len(cores)], held: map[string]bool{}}
		c.nodes, c.byName[n.name] = append(c.nodes, n), n
	}
	if c.authority, err = session.NewAuthority(); err != nil {
		return err
	}
	if c.dir, err = os.MkdirTemp("", "gfsim"); err != nil {
		return err
	}
	defer os.RemoveAll(c.dir)
	if c.liveness, err = os.Create(filepath.Join(c.dir, livenessFile)); err != nil {
		return err
	}
	defer c.liveness.Close()
	defer c.killLeader()
	if err := c.startLeader(); err != nil {
		return err
	}
	if c.client, err = c.connect(); err != nil {
		return err
	}
	defer c.client.Close()
	return do(c)
}

func (c *Cluster) fail(err error) { c.failure = cmp.Or(c.failure, err) }

// until runs the nodes until something is so.
func (c *Cluster) until(what string, so func() bool) error {
	for late := time.After(patience); ; {
		for _, do := range c.inbox.Take() {
			do()
		}
		if c.agenda.run(); c.failure != nil || so() {
			return c.failure
		}
		select {
		case <-c.inbox.Bell:
		case <-late:
			return fmt.Errorf("waited %v for %s, with %d nodes connected and %d tasks running", patience, what, c.connected, c.running)
		}
	}
}

// begin starts a call to the leader aside. The result is set when that returns.
func (c *Cluster) begin(call func() error) (returned *time.Time) {
	returned = &time.Time{}
	go func() {
		err := call()
		at := time.Now()
		c.inbox.Put(func() {
			*returned = at
			c.fail(err)
		})
	}()
	return returned
}

// call runs the nodes while the leader is asked something.
func (c *Cluster) call(what string, call func() error) error {
	returned := c.begin(call)
	return c.until(what, func() bool { return !returned.IsZero() })
}

// Cost is what something took the leader. Elapsed is real time, in which all the nodes shared one thread.
type Cost struct{ CPU, Elapsed time.Duration }

func (c *Cluster) measure(do func() error) (Cost, error) {
	cpu, began := c.leaderCPU(), time.Now()
	err := do()
	return Cost{c.leaderCPU() - cpu, time.Since(began)}, err
}

// Join starts all the nodes at once, and returns when they are in the tree.
func (c *Cluster) Join() (Cost, error) {
	return c.measure(func() error {
		for _, n := range c.nodes {
			n.boot()
		}
		return c.until("the nodes to join", func() bool { return c.connected == c.Nodes })
	})
}
