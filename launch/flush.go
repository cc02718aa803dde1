package launch

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
	"gridfield/launch/tree"
	"gridfield/meta/state"
)

const (
	// tidyDelay is how long clean-up waits for urgent orders to ride with.
	tidyDelay     = time.Second
	opsPerCommand = 512
	// commandsInFlight is for one job. It keeps the state machine busy while the log syncs, and leaves other changes their turn.
	commandsInFlight = 8
	startsTarget     = 4 << 20
)

// change has a job flushed within delay.
func (c *Coordinator) change(j *job, delay time.Duration) {
	c.changed[j] = true
	c.flushAt = c.flushAt.or(within(delay))
}

// save has a task committed, and its client told, within delay.
func (c *Coordinator) save(j *job, t *task, delay time.Duration) {
	j.unsaved.add(t)
	j.untold.add(t)
	c.change(j, delay)
}

// order returns the orders that go to a node with the next flush.
func (c *Coordinator) order(n *node) *wire.Orders {
	if !n.urgent {
		n.urgent, c.urgent, c.flushAt = true, append(c.urgent, n), within(0)
	}
	return c.tidy(n)
}

// tidy returns a node's orders without hurrying them.
func (c *Coordinator) tidy(n *node) *wire.Orders {
	if n.orders == nil {
		n.orders = &wire.Orders{}
	}
	if !n.inMail {
		n.inMail, c.mail = true, append(c.mail, n)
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
	letters := tree.Write(c.takeMail()...)
	if err := commits.Wait(); err != nil {
		return err
	}
	c.roster.Tree.Post(letters)
	for j := range changed {
		if j.refused != nil {
			j.over = j.record.Over()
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
	for len(commands) > 0 {
		// The last waits for the rest, since its result is the job's record.
		together := max(1, onlyRecords(commands[:len(commands)-1]))
		result, err := c.commitTogether(j.record.User, commands[:together])
		commands = commands[together:]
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
	j.unsaved.clear()
	j.used, j.released = nil, j.released || release
	return nil
}

// onlyRecords counts the first commands that do nothing but save tasks, and so may be applied in any order.
func onlyRecords(commands [][]*wire.Op) (count int) {
	for count < len(commands) && len(commands[count]) == 1 && commands[count][0].GetSaveTasks() != nil {
		count++
	}
	return count
}

// commitTogether lets commands share the log's syncs. It returns the result of one that failed, or else of the last.
func (c *Coordinator) commitTogether(user string, commands [][]*wire.Op) (*state.Result, error) {
	if len(commands) == 1 {
		return c.group.Commit(user, commands[0]...)
	}
	results, errs := make([]*state.Result, len(commands)), make([]error, len(commands))
	var commits errgroup.Group
	commits.SetLimit(commandsInFlight)
	for i, command := range commands {
		commits.Go(func() error {
			results[i], errs[i] = c.group.Commit(user, command...)
			return errs[i]
		})
	}
	if err := commits.Wait(); err != nil {
		return results[slices.Index(errs, err)], err
	}
	return results[len(results)-1], nil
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
	var records []*wire.Task
	for t := range j.unsaved.all() {
		records = append(records, t.record)
	}
	// The store is much quicker with neighbours.
	slices.SortStableFunc(records, func(a, b *wire.Task) int { return cmp.Compare(a.Index, b.Index) })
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
		last.TasksFresh, last.Fresh = uint32(f.Fresh()), f.TakeFresh()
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

// takeMail returns the orders that are due.
func (c *Coordinator) takeMail() (deliveries []tree.Delivery) {
	due := c.urgent
	if c.urgent = nil; c.tidyAt.due() {
		due, c.mail, c.tidyAt = c.mail, nil, deadline{}
		for _, n := range due {
			n.inMail = false
		}
	}
	for _, n := range due {
		if n.orders != nil {
			deliveries = append(deliveries, n.deliveries()...)
		}
		n.orders, n.attachments, n.urgent = nil, nil, false
	}
	return deliveries
}
