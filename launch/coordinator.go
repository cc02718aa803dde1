// Package launch is the leader's side of running jobs. One goroutine hears from clients and nodes,
// asks the scheduler, commits what it decided, and only then tells anyone.
package launch

import (
	"context"
	"time"

	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/launch/sched"
	"gridfield/meta/consensus"
	"gridfield/meta/roster"
	"gridfield/meta/state"
)

// Coordinator runs the jobs of one term.
type Coordinator struct {
	group     *consensus.Group
	roster    *roster.Roster
	authority *session.Authority
	inbox     *mailbox.Box[func()]
	stopped   chan struct{}

	// The rest belongs to Run's goroutine.
	sched   sched.Scheduler
	jobs    map[uint64]*job
	byLease map[string]*job
	nodes   map[uint32]*node
	// loaded jobs have their plans in memory. live counts each user's jobs.
	loaded map[*job]bool
	live   map[string]int
	lines  map[string]*line
	// followers are the jobs that wait for the end of each job.
	followers map[uint64][]*job
	// stirred lines may have room at their front.
	stirred map[*line]bool
	// nodesChanged is set until the jobs have been looked over for what that means to them.
	nodesChanged bool
	// reviewAt is the soonest that they are.
	reviewAt deadline
	// withdrawn says how each node went that has, among the events being heard.
	withdrawn map[uint32]string
	// touched jobs may have something to do; changed ones have something to commit or tell.
	touched, changed map[*job]bool
	// timetabled nodes have jobs that take turns of a quantum each.
	timetabled map[*node]bool
	quantum    time.Duration
	// closing nodes are on their way to a restart. closingTicks is set while a look at them is due.
	closing      map[*node]*closing
	closingTicks bool
	// mail has the nodes that may have orders waiting, and urgent those of them that the next flush is for.
	mail, urgent             []*node
	flushAt, tidyAt, againAt deadline
}

// New returns a coordinator that has taken over the jobs in the ledger.
func New(group *consensus.Group, nodes *roster.Roster, authority *session.Authority) (*Coordinator, error) {
	c := &Coordinator{
		group: group, roster: nodes, authority: authority, inbox: mailbox.New[func()](), stopped: make(chan struct{}),
		jobs: map[uint64]*job{}, byLease: map[string]*job{}, nodes: map[uint32]*node{}, withdrawn: map[uint32]string{}, reviewAt: within(0),
		touched: map[*job]bool{}, changed: map[*job]bool{}, timetabled: map[*node]bool{}, closing: map[*node]*closing{},
		loaded: map[*job]bool{}, live: map[string]int{}, lines: map[string]*line{}, followers: map[uint64][]*job{}, stirred: map[*line]bool{},
	}
	return c, group.State.View(c.recover)
}

// Run works until ctx ends or the ledger fails.
func (c *Coordinator) Run(ctx context.Context) error {
	defer close(c.stopped)
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	renewal := time.NewTicker(session.GrantRenewal)
	defer renewal.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.inbox.Bell:
		case <-c.roster.Events.Bell:
		case <-alarm.C:
		case <-renewal.C:
			c.inbox.Put(c.renewLaunches)
		}
		// Requests are taken first and done last, so each sees all the node events that came before it.
		requests := c.inbox.Take()
		c.hearAll(c.roster.Events.Take())
		for _, request := range requests {
			request()
		}
		if err := c.step(); err != nil {
			return err
		}
		next := c.flushAt.or(c.tidyAt).or(c.againAt)
		if c.nodesChanged {
			next = next.or(c.reviewAt)
		}
		if next.set() {
			alarm.Reset(next.Sub(wallclock.Now()))
		}
	}
}

func (c *Coordinator) step() error {
	for {
		if err := c.group.State.View(c.decide); err != nil {
			return err
		}
		if !c.flushAt.or(c.tidyAt).due() {
			return nil
		}
		if err := c.flush(); err != nil || len(c.touched)+len(c.stirred)+len(c.changed) == 0 {
			return err
		}
	}
}

// decide moves every touched job on, and starts what the scheduler places.
func (c *Coordinator) decide(tx *state.Tx) error {
	if c.nodesChanged && c.reviewAt.due() {
		c.reviewAll(tx)
	}
	for first := true; first || len(c.touched)+len(c.stirred) > 0; first = false {
		for l := range c.stirred {
			delete(c.stirred, l)
			c.moveUp(tx, l)
		}
		for j := range c.touched {
			delete(c.touched, j)
			c.advance(tx, j)
		}
		placements, again := c.sched.Plan(wallclock.Now())
		c.againAt = deadline{again}
		for _, p := range placements {
			j := c.jobs[p.Job.ID]
			if c.start(tx, j, p); j.wantsTurn() {
				c.touched[j] = true
			}
		}
	}
	c.retime()
	return nil
}

// after runs do on the coordinator's goroutine, later.
func (c *Coordinator) after(delay time.Duration, do func()) {
	time.AfterFunc(delay, func() { c.inbox.Put(do) })
}

var errStopped = consensus.ErrNotLeading

// ask runs do on the coordinator's goroutine, and waits for it.
func (c *Coordinator) ask(do func() error) error {
	done := make(chan error, 1)
	c.inbox.Put(func() { done <- do() })
	select {
	case err := <-done:
		return err
	case <-c.stopped:
		return errStopped
	}
}

// CountSlots fills in the slots that are in use, and who is about to restart.
func (c *Coordinator) CountSlots(nodes []*wire.NodeStatus) error {
	return c.ask(func() error {
		for _, n := range nodes {
			n.SlotsUsed, n.Restarting = uint32(c.sched.Used(n.Node.Id)), c.closing[c.nodes[n.Node.Id]] != nil
		}
		return nil
	})
}

// UserOf returns the user for whom an attempt runs, while it does.
func (c *Coordinator) UserOf(key wire.AttemptKey) (string, error) {
	var user string
	err := c.ask(func() error {
		a := c.running(key)
		if a == nil {
			return wire.Faultf(wire.Fault_DENIED, "this profile belonged to a task of job %d, and ended with it", key.Job)
		}
		user = a.job.record.User
		return nil
	})
	if err != nil {
		return "", err
	}
	return user, nil
}

// deadline is a time, or never.
type deadline struct{ time.Time }

func within(delay time.Duration) deadline { return deadline{wallclock.Now().Add(delay)} }

func (d deadline) set() bool { return !d.IsZero() }
func (d deadline) due() bool { return d.set() && !d.After(wallclock.Now()) }

// or returns the sooner of the two.
func (d deadline) or(other deadline) deadline {
	if !d.set() || other.set() && other.Before(d.Time) {
		return other
	}
	return d
}
