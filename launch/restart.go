package launch

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"gridfield/internal/wire"
	"gridfield/launch/sched"
)

const (
	closingTick = 50 * time.Millisecond
	// stuckPatience is how long a job may starve for a closing node's slots, while that node waits for the job.
	stuckPatience = 2 * time.Second
	maxNamedJobs  = 4
)

// closing is a node on its way to a restart. Nothing of it is committed: it lasts only while a call or the node itself asks.
type closing struct {
	incarnation uint64
	calls       int
	// state is the node's last word. order is the one that was sent in this session, or 0.
	state   *wire.RestartState
	order   uint64
	refusal error
	// unread counts each job's finished tasks whose output is still on the node.
	unread     map[*job]int
	stuckSince time.Time
	offered    sched.State
}

func (c *Coordinator) close(n *node) *closing {
	if c.closing[n] == nil {
		c.closing[n] = &closing{incarnation: n.record.Incarnation, offered: sched.Closing}
		c.offer(n)
		c.tickClosing()
	}
	return c.closing[n]
}

func (c *Coordinator) reopen(n *node) {
	delete(c.closing, n)
	c.roster.Excuse(n.record.Id, false)
	c.offer(n)
}

// hearRestart takes a report that is the first of its session, or any other.
func (c *Coordinator) hearRestart(n *node, state *wire.RestartState, first bool) {
	if cl := c.closing[n]; cl != nil && cl.incarnation != n.record.Incarnation {
		c.reopen(n)
	}
	if state == nil && !first || c.closing[n] == nil && !state.GetWanted() && !state.GetLeaving() {
		return
	}
	cl := c.close(n)
	refused := cl.order != 0 && state.GetRefused() == cl.order
	if refused {
		cl.refusal = wire.Faultf(wire.Fault_INVALID, "%s", state.Refusal)
	}
	if cl.state = state; first || refused {
		cl.order = 0
	}
	c.roster.Excuse(n.record.Id, cl.leaving())
	if cl.leaving() && cl.offered != sched.Closing {
		cl.offered = sched.Closing
		c.offer(n)
	}
}

func (cl *closing) leaving() bool { return cl.order != 0 || cl.state.GetLeaving() }

func (c *Coordinator) tickClosing() {
	if c.closingTicks || len(c.closing) == 0 {
		return
	}
	c.closingTicks = true
	c.after(closingTick, func() {
		c.closingTicks = false
		c.countUnread()
		for n, cl := range c.closing {
			c.reviewClosing(n, cl)
		}
		c.tickClosing()
	})
}

func (c *Coordinator) countUnread() {
	for _, cl := range c.closing {
		cl.unread = map[*job]int{}
	}
	for j := range c.loaded {
		if j.record.Detached {
			continue
		}
		for _, t := range j.tasks {
			if cl := c.closing[c.nodes[t.record.Node]]; cl != nil && t.record.Outcome != nil && t.record.Incarnation == cl.incarnation {
				cl.unread[j]++
			}
		}
	}
}

func (c *Coordinator) reviewClosing(n *node, cl *closing) {
	switch {
	case n.down || !cl.leaving() && !cl.state.GetWanted() && (cl.calls == 0 || cl.refusal != nil):
		c.reopen(n)
		return
	case cl.leaving() || n.session == 0:
		return
	}
	holders := n.holders(cl)
	if len(holders) == 0 {
		// Like every order, it goes only once the results of the node's tasks are committed.
		cl.order = rand.Uint64() | 1
		c.order(n).Restart = cl.order
		c.roster.Excuse(n.record.Id, true)
	}
	state := sched.Closing
	switch {
	case !slices.ContainsFunc(holders, c.awaitsSlots):
		cl.stuckSince = time.Time{}
	case cl.stuckSince.IsZero():
		cl.stuckSince = time.Now()
	case time.Since(cl.stuckSince) > stuckPatience:
		state = sched.Ready
	}
	if state != cl.offered {
		cl.offered = state
		c.offer(n)
	}
}

// holders returns the jobs that would lose something if the node restarted now, in order.
func (n *node) holders(cl *closing) []*job {
	jobs := map[uint64]*job{}
	for _, a := range n.attempts {
		jobs[a.key.Job] = a.job
	}
	for j := range cl.unread {
		jobs[j.record.Id] = j
	}
	var holders []*job
	for _, id := range slices.Sorted(maps.Keys(jobs)) {
		holders = append(holders, jobs[id])
	}
	return holders
}

// awaitsSlots reports whether a job may be unable to go on until some task starts: its own, a nested job's, or one in its pipeline.
func (c *Coordinator) awaitsSlots(j *job) bool {
	if j.over || j.plan == nil {
		return false
	}
	piped := j.blocked || c.isFed(j)
	for other := range c.loaded {
		starves := !other.over && !other.record.Detached && other.unfinished > len(other.attempts) && len(other.attempts) == len(other.stalled)
		if starves && (other == j || other.parent != nil && other.parent.job == j || piped && other.record.User == j.record.User) {
			return true
		}
	}
	return false
}

func (n *node) waitsFor(cl *closing) string {
	if cl.leaving() || n.session == 0 {
		return "it to come back"
	}
	holders := n.holders(cl)
	var ids []string
	for _, j := range holders[:min(len(holders), maxNamedJobs)] {
		ids = append(ids, fmt.Sprint(j.record.Id))
	}
	jobs := "job " + strings.Join(ids, ", ")
	if len(holders) > maxNamedJobs {
		jobs += fmt.Sprintf(" and %d more", len(holders)-maxNamedJobs)
	}
	switch {
	case len(holders) == 0:
		return ""
	case len(n.attempts) == 0:
		return "the output of " + jobs + " to be read"
	case len(n.attempts) == 1:
		return "1 task, of " + jobs
	}
	return fmt.Sprintf("%d tasks, of %s", len(n.attempts), jobs)
}

// Restart is one call's wish that a node should restart.
type Restart struct {
	coordinator *Coordinator
	name        string
	incarnation uint64
	closing     *closing
}

// Restart keeps new tasks off that run of a node from the first Poll on, until it has restarted or the wish is closed.
func (c *Coordinator) Restart(name string, incarnation uint64) *Restart {
	return &Restart{coordinator: c, name: name, incarnation: incarnation}
}

// Poll reports whether the node is back, and else what it waits for, if anything.
func (r *Restart) Poll() (back bool, waitsFor string, err error) {
	c := r.coordinator
	err = c.ask(func() error {
		record, err := c.roster.Known(r.name)
		if err != nil {
			return err
		}
		switch n := c.node(record); {
		case n.down:
			return wire.Faultf(wire.Fault_UNAVAILABLE, "it is down; see its log")
		case n.record.Incarnation != r.incarnation:
			back = n.session != 0
		case r.closing != nil && r.closing.refusal != nil:
			return r.closing.refusal
		default:
			if cl := c.close(n); cl != r.closing {
				r.closing, cl.calls, cl.refusal = cl, cl.calls+1, nil
			}
			waitsFor = n.waitsFor(r.closing)
		}
		return nil
	})
	if err != nil {
		return false, "", err
	}
	return back, waitsFor, nil
}

// Close lets the node take tasks again, unless it is already on its way.
func (r *Restart) Close() {
	r.coordinator.inbox.Put(func() {
		if r.closing != nil {
			r.closing.calls--
		}
	})
}
