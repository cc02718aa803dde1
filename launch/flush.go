package launch

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
	"gridfield/launch/tree"
)

const (
	// tidyDelay is how long clean-up waits for urgent orders to ride with.
	tidyDelay     = time.Second
	opsPerCommand = 512
	startsTarget  = 4 << 20
)

// change has a job flushed within delay.
func (c *Coordinator) change(j *job, delay time.Duration) {
	c.changed[j] = true
	c.flushAt = c.flushAt.or(within(delay))
}

// save has a task committed, and its client told, within delay.
func (c *Coordinator) save(j *job, t *task, delay time.Duration) {
	j.unsaved[t], j.untold[t] = true, true
	c.change(j, delay)
}

// order returns the orders that go to a node with the next flush.
func (c *Coordinator) order(n *node) *wire.Orders {
	if !n.urgent {
		n.urgent, c.flushAt = true, within(0)
	}
	return c.tidy(n)
}

// tidy returns a node's orders without hurrying them.
func (c *Coordinator) tidy(n *node) *wire.Orders {
	if n.orders == nil {
		n.orders, c.mail[n] = &wire.Orders{}, true
	}
	if !c.tidyAt.set() {
		c.tidyAt = within(tidyDelay)
	}
	return n.orders
}

// flush commits what was decided, and then tells the nodes and the clients.
func (c *Coordinator) flush() error {
	changed := c.changed
	c.changed, c.flushAt = map[*job]bool{}, deadline{}
	// Raft gathers these into one write.
	var commits errgroup.Group
	commits.SetLimit(opsPerCommand)
	for j := range changed {
		commits.Go(func() error { return c.commit(j) })
	}
	if err := commits.Wait(); err != nil {
		return err
	}
	c.deliver()
	for j := range changed {
		if j.refused != nil {
			j.over, j.parent = j.record.Over(), nil
			c.abort(j, j.refused)
			j.refused, c.touched[j] = nil, true
			c.change(j, 0)
			continue
		}
		c.committed(j)
		c.tell(j)
		if j.released && !j.gone {
			c.drop(j)
		}
	}
	return nil
}

func (c *Coordinator) commit(j *job) error {
	// A detached job has no client to wait for.
	release := !j.gone && (j.released || j.record.Detached && j.over && (len(j.attempts) == 0 || j.overdue))
	commands := j.commands(release)
	j.staged, j.ending = nil, nil
	for _, command := range commands {
		result, err := c.group.Commit(j.record.User, command...)
		switch {
		case result == nil:
			return err
		case err != nil:
			// The tasks stay unsaved, and go with the job's end.
			j.refused = err
			return nil
		case result.Jobs != nil && !j.gone:
			j.record = result.Jobs[len(result.Jobs)-1]
		}
		c.roster.Free(result.Freed)
	}
	j.noteEnds()
	clear(j.unsaved)
	j.used, j.released = nil, j.released || release
	return nil
}

// commands returns what a job has to commit. Stored bytes come before the records that count them, and the end last.
func (j *job) commands(release bool) (commands [][]*wire.Op) {
	var size int
	add := func(op *wire.Op, weight int) {
		if size += weight; commands == nil || size > opsPerCommand {
			commands, size = append(commands, nil), weight
		}
		commands[len(commands)-1] = append(commands[len(commands)-1], op)
	}
	for _, op := range j.staged {
		add(op, 1)
	}
	records := make([]*wire.Task, 0, len(j.unsaved))
	for t := range j.unsaved {
		records = append(records, t.record)
	}
	var last *wire.SaveTasks
	for tasks := range slices.Chunk(records, opsPerCommand) {
		last = &wire.SaveTasks{Job: j.record.Id, Round: j.record.Round, Tasks: tasks}
		add(&wire.Op{Op: &wire.Op_SaveTasks{SaveTasks: last}}, len(tasks))
	}
	if f := j.flow; f != nil {
		if last == nil {
			last = &wire.SaveTasks{Job: j.record.Id}
			add(&wire.Op{Op: &wire.Op_SaveTasks{SaveTasks: last}}, 0)
		}
		last.TasksFresh = uint32(f.Fresh())
		for _, op := range f.publications {
			add(op, len(op.GetReuse().GetIndexes())+len(op.GetFinishStep().GetOutputs())+proto.Size(op)>>10)
		}
		f.publications = nil
	}
	if last != nil {
		last.FirstOpen, last.Used = uint32(j.due), j.used
	}
	if j.ending != nil {
		add(&wire.Op{Op: &wire.Op_EndJob{EndJob: j.ending}}, 0)
	}
	if release {
		add(&wire.Op{Op: &wire.Op_ReleaseLease{ReleaseLease: j.record.Lease}}, 0)
	}
	return commands
}

// deliveries returns a node's orders. The starts of a workflow's tasks can be large, so all but the last few go ahead by themselves.
func (n *node) deliveries() (deliveries []tree.Delivery) {
	starts, size := n.orders.GetStarts(), 0
	for i := 0; i < len(starts); i++ {
		if size > startsTarget {
			deliveries = append(deliveries, tree.Delivery{Session: n.session, Orders: &wire.Orders{Starts: starts[:i]}})
			starts, i, size = starts[i:], 0, 0
			n.orders.Starts = starts
		}
		if step := starts[i].Step; step != nil {
			size += proto.Size(step)
		}
	}
	deliveries = append(deliveries, tree.Delivery{Session: n.session, Orders: n.orders})
	deliveries[0].Attachments = n.attachments
	return deliveries
}

func (c *Coordinator) deliver() {
	all := c.tidyAt.due()
	var deliveries []tree.Delivery
	for n := range c.mail {
		if n.urgent || all {
			deliveries = append(deliveries, n.deliveries()...)
			n.orders, n.attachments, n.urgent = nil, nil, false
			delete(c.mail, n)
		}
	}
	if len(c.mail) == 0 {
		c.tidyAt = deadline{}
	}
	c.roster.Tree.Send(deliveries...)
}
