package launch

import (
	"gridfield/internal/wire"
	"gridfield/launch/sched"
	"gridfield/launch/tree"
	"gridfield/meta/roster"
	"gridfield/meta/state"
)

// node is a node as far as tasks are concerned.
type node struct {
	record *wire.Node
	// session is 0 while the node is away.
	session   uint64
	down      bool
	attempts  map[wire.AttemptKey]*attempt
	timetable *wire.Timetable
	// Waiting for the next flush. Only urgent orders are worth waking the node for.
	orders         *wire.Orders
	attachments    []*tree.Attachment
	urgent, inMail bool
}

func (c *Coordinator) node(record *wire.Node) *node {
	if c.nodes[record.Id] == nil {
		c.nodes[record.Id] = &node{record: record, down: record.Down, attempts: map[wire.AttemptKey]*attempt{}}
	}
	return c.nodes[record.Id]
}

// offer tells the scheduler what a node has for new tasks.
func (c *Coordinator) offer(n *node) {
	c.nodesChanged = true
	switch known, _ := c.roster.Known(n.record.Name); {
	case known.GetId() != n.record.Id:
		c.sched.SetNode(sched.Node{ID: n.record.Id})
	case n.down || c.roster.Draining(n.record.Name):
		c.sched.SetNode(offerOf(n.record, sched.Out))
	case n.session == 0:
		c.sched.SetNode(offerOf(n.record, sched.Away))
	case c.closing[n] != nil:
		c.sched.SetNode(offerOf(n.record, c.closing[n].offered))
	default:
		c.sched.SetNode(offerOf(n.record, sched.Ready))
	}
}

func offerOf(n *wire.Node, state sched.State) sched.Node {
	return sched.Node{ID: n.Id, Name: n.Name, Site: n.Site, Slots: int(n.Slots), Memory: n.Memory, State: state}
}

// hearAll looks over the jobs once for all the events, since nodes come and go by the thousand with a site or a leader.
func (c *Coordinator) hearAll(events []roster.Event) {
	moved := false
	for _, event := range events {
		c.hear(event)
		moved = moved || event.Change == roster.Ready || event.Change == roster.Lost
	}
	if len(c.withdrawn) > 0 {
		c.abortUnfit()
		clear(c.withdrawn)
	}
	if moved {
		c.checkWorlds()
	}
}

func (c *Coordinator) hear(event roster.Event) {
	n := c.node(event.Node)
	switch {
	case event.Change == roster.Ready:
		n.record, n.session, n.down = event.Node, event.Session, false
		c.hearRestart(n, event.Report.Restart, true)
		c.offer(n)
		c.reconcile(n, event.Report)
	case event.Change == roster.Lost:
		n.session, n.down = 0, true
		c.offer(n)
		c.lose(n)
	case event.Change == roster.Drained:
		c.offer(n)
		c.withdrawn[n.record.Id] = "it is being drained"
	case event.Session != n.session:
	case event.Change == roster.Away:
		n.session = 0
		c.offer(n)
	default:
		c.hearRestart(n, event.Report.Restart, false)
		c.hearWorlds(n, event.Report.Worlds)
		c.reports(n, event.Report.Tasks)
	}
}

func (c *Coordinator) reports(n *node, reports []*wire.TaskReport) {
	for _, report := range reports {
		key := report.Id.Key()
		if a := n.attempts[key]; a != nil {
			c.report(a, report)
		} else if _, t := c.current(key); t == nil || t.record.Outcome == nil {
			c.forget(n, key)
			// It may be running still, beside the attempt that replaced it.
			c.order(n)
		}
	}
}

// reconcile makes up for whatever was lost with the node's last session, in either direction.
func (c *Coordinator) reconcile(n *node, first *wire.Report) {
	n.orders, n.attachments = nil, nil
	for j := range c.loaded {
		delete(j.informed, n)
	}
	var ended []uint64
	for _, id := range first.Jobs {
		if j := c.jobs[id]; c.loaded[j] {
			j.informed[n] = nil
		} else {
			ended = append(ended, id)
		}
	}
	if ended != nil {
		// By itself, in case one of them is a job whose retry is about to start.
		c.roster.Tree.Send(tree.Delivery{Session: n.session, Orders: &wire.Orders{EndedJobs: ended}})
	}
	c.hearWorlds(n, first.Worlds)
	known := map[wire.AttemptKey]bool{}
	for _, report := range first.Tasks {
		known[report.Id.Key()] = true
	}
	for key, a := range n.attempts {
		switch {
		case known[key] && a.stopping:
			c.stop(a)
		case known[key]:
		case a.incarnation != n.record.Incarnation || a.stopping:
			c.lost(a, "its daemon restarted")
		default:
			c.view(a.job, func(tx *state.Tx) { c.send(tx, a) })
		}
	}
	c.reports(n, first.Tasks)
	c.repeatTimetable(n, first.Jobs != nil)
}

func (c *Coordinator) lose(n *node) {
	for _, a := range n.attempts {
		c.lost(a, "it went down")
	}
	c.withdrawn[n.record.Id] = "it went down"
}

// abortUnfit ends the jobs whose waiting tasks cannot start without the nodes that have withdrawn.
func (c *Coordinator) abortUnfit() {
	for j := range c.loaded {
		if j.record.Detached {
			c.checkHosts(j)
			continue
		} else if j.cursor.next == j.layout.Tasks() && j.unfinished == len(j.attempts) && j.toPull == 0 {
			continue
		}
		if err := c.sched.Fits(j.queue); err != nil {
			c.abort(j, err)
		}
		for index, host := range j.hosts {
			if how, t := c.withdrawn[host], j.tasks[index]; how != "" && t != nil && t.record.Outcome == nil && t.attempt == nil {
				c.abort(j, t.failure(wire.Blame(c.nodes[host].record.Name, wire.Faultf(wire.Fault_UNAVAILABLE, "%s", how))))
			}
		}
	}
}

// checkHosts ends a job that would wait for ever for a node that has been removed or wiped.
func (c *Coordinator) checkHosts(j *job) {
	for index, id := range j.hosts {
		name := j.plan.Spec.Hosts[index]
		if host, _ := c.roster.Known(name); host.GetId() != id && j.tasks[index] != nil {
			c.abort(j, wire.Blame(name, wire.Faultf(wire.Fault_UNAVAILABLE, "it has been removed or wiped")))
		}
	}
}

func (c *Coordinator) lost(a *attempt, how string) {
	if c.detach(a) {
		c.setback(a.job, a.task, wire.Blame(a.node.record.Name, wire.Faultf(wire.Fault_UNAVAILABLE, "%s", how)))
	}
}

// forget lets a node drop an attempt and its output.
func (c *Coordinator) forget(n *node, key wire.AttemptKey) {
	orders := c.tidy(n)
	orders.Forget = append(orders.Forget, key.ID())
}
