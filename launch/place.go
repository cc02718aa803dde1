package launch

import (
	"fmt"
	"slices"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/launch/sched"
	"gridfield/meta/roster"
	"gridfield/meta/state"
)

const (
	// deferralPause is how often tasks whose data is on nodes that are down look again.
	deferralPause = 2 * time.Second
	// A review is followed by a rest of reviewRest times its length, and of restPerLaunch for each node that it sent one.
	reviewRest    = 8
	restPerLaunch = 200 * time.Microsecond
)

// enqueue has a task wait for a slot. If its fragment cannot be read the job fails, unless it can wait for a node to come back.
func (c *Coordinator) enqueue(tx *state.Tx, j *job, t *task) {
	if j.isCancelled(t) {
		c.giveUp(j, t, cancelledOutcome())
		return
	}
	wish, err := c.wish(tx, j, t)
	switch {
	case err == nil:
		t.near = wish.Near
		j.queueOf(t).Enqueue(wish)
	case j.canOutwait(err):
		c.postpone(j, t, err)
	default:
		c.abort(j, t.failure(err))
	}
}

func (j *job) canOutwait(err error) bool {
	return j.record.Detached && wire.IsKind(err, wire.Fault_UNAVAILABLE)
}

func (c *Coordinator) postpone(j *job, t *task, cause error) {
	if j.deferred = append(j.deferred, t); len(j.deferred) > 1 {
		return
	}
	j.deferral = t.failure(cause)
	c.after(deferralPause, func() {
		c.view(j, func(tx *state.Tx) {
			tasks := j.deferred
			j.deferred, c.touched[j] = nil, true
			for _, t := range tasks {
				c.enqueue(tx, j, t)
			}
		})
	})
}

// reviewAll follows a change among the nodes. In a large cluster those never end, so it rests in proportion to its work.
func (c *Coordinator) reviewAll(tx *state.Tx) {
	began, urgent := time.Now(), len(c.urgent)
	c.refreshLaunches()
	for j := range c.loaded {
		if j.record.Detached && !j.over {
			j.starved = c.starvation(tx, j)
			c.review(j)
		}
	}
	c.nodesChanged, c.reviewAt = false, within(reviewRest*time.Since(began)+time.Duration(len(c.urgent)-urgent)*restPerLaunch)
}

// starvation says why none of a detached job's tasks could do its work until some node is back.
func (c *Coordinator) starvation(tx *state.Tx, j *job) error {
	if !j.record.Detached || j.over {
		return nil
	}
	if j.plan.Rule != nil {
		if _, err := c.roster.Place(session.AnyNode, j.record.Lease, j.plan.Rule, nil); err != nil {
			return err
		}
	}
	for _, whole := range slices.Concat(j.layout.Wholes, j.inputsOfGang(), shippedWholes(j.plan.Spec)) {
		for _, fragment := range tx.Fragments(whole.Entry.Inode.Content, whole.First, whole.Count) {
			if len(fragment.Nodes) > 0 && c.roster.Holders(fragment) == nil && slices.ContainsFunc(fragment.Nodes, c.roster.Has) {
				return fmt.Errorf("%s: %w", names.Quote(whole.Entry.Path), transfer.NoReplica(fragment))
			}
		}
	}
	return nil
}

func shippedWholes(spec *wire.JobSpec) (wholes []layout.Whole) {
	add := func(content []byte, fragments uint32) {
		if content != nil {
			wholes = append(wholes, layout.Whole{Entry: &wire.Entry{Path: []byte("what was shipped"), Inode: &wire.Inode{Content: content}}, Count: fragments})
		}
	}
	add(spec.Shipped, 1)
	add(spec.Program, spec.ProgramFragments())
	for _, sub := range spec.Subjobs {
		add(sub.Program, uint32(max(1, len(sub.ProgramArchs))))
	}
	return wholes
}

// placed says why a task is on that node.
func (t *task) placed(j *job, node uint32) wire.Task_Placed {
	switch {
	case j.hosts != nil:
		return wire.Task_NAMED
	case t.inputs == nil && (t.near == nil || t.avoid != 0):
		return wire.Task_ANYWHERE
	case slices.Contains(t.near, node):
		return wire.Task_NEAR
	default:
		return wire.Task_FAR
	}
}

// wish says where a task would best run.
func (c *Coordinator) wish(tx *state.Tx, j *job, t *task) (sched.Task, error) {
	wish := sched.Task{Index: int(t.record.Index)}
	switch {
	case j.flow != nil:
		var err error
		if wish, err = c.flowWish(tx, j, t); err != nil {
			return wish, err
		}
	case j.hosts != nil:
		wish.Near, wish.Only = []uint32{j.hosts[wish.Index]}, true
		name := j.plan.Spec.Hosts[wish.Index]
		if !c.roster.Has(j.hosts[wish.Index]) {
			return wish, roster.NoNode(name)
		} else if j.record.Detached {
			return wish, nil
		}
		_, err := c.roster.Named(name)
		return wish, err
	case t.inputs != nil:
		var err error
		if wish.Near, err = c.nearInputs(tx, j, t); err != nil {
			return wish, err
		}
	case j.layout.Tasks() == 1:
		wish.Near = c.nearWholes(tx, j)
	}
	wish.Near = slices.DeleteFunc(wish.Near, func(id uint32) bool { return c.nodes[id] != nil && c.roster.Draining(c.nodes[id].record.Name) })
	if t.avoid == 0 {
		return wish, nil
	}
	wish.Near = slices.DeleteFunc(wish.Near, func(id uint32) bool { return id == t.avoid })
	if up, _ := c.roster.Up(t.avoid); up != nil && len(wish.Near) == 0 {
		wish.Near = c.elsewhere(j, t.avoid)
	}
	return wish, nil
}

// nearInputs returns the nodes that hold all of a task's fragments or, failing that, its first.
func (c *Coordinator) nearInputs(tx *state.Tx, j *job, t *task) (near []uint32, err error) {
	for i, input := range t.inputs {
		fragment := input.fragment(tx)
		holders := c.roster.Holders(fragment)
		shared := slices.DeleteFunc(slices.Clone(near), func(id uint32) bool { return !slices.Contains(holders, id) })
		switch {
		case holders == nil && !fragment.Absent():
			return nil, t.blame(i, transfer.NoReplica(fragment))
		case near == nil:
			near = c.withinSite(j, holders)
		case len(shared) > 0:
			near = shared
		}
	}
	return near, nil
}

// nearWholes returns the nodes that hold the most of the files that a lone task reads.
func (c *Coordinator) nearWholes(tx *state.Tx, j *job) []uint32 {
	held := map[uint32]int64{}
	for _, whole := range j.layout.Wholes {
		for _, fragment := range tx.Fragments(whole.Entry.Inode.Content, whole.First, whole.Count) {
			for _, id := range c.withinSite(j, c.roster.Holders(fragment)) {
				held[id] += fragment.Size
			}
		}
	}
	return nearest(held)
}
