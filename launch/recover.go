package launch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/launch/sched"
	"gridfield/meta/state"
)

// recover takes over the nodes and the jobs of the ledger. Nodes say what became of their tasks when they return.
func (c *Coordinator) recover(tx *state.Tx) error {
	settings, err := tx.Settings()
	if err != nil {
		return err
	}
	c.sched.LocalityWait = settings.LocalityWait
	for record := range tx.Nodes() {
		if !record.Down {
			c.offer(c.node(record))
		}
	}
	held := slices.DeleteFunc(slices.Collect(tx.Leases()), func(lease *wire.Lease) bool { return lease.Job == 0 })
	// A parent comes before the jobs that its tasks started.
	slices.SortFunc(held, func(a, b *wire.Lease) int { return cmp.Compare(a.Job, b.Job) })
	for _, lease := range held {
		plan := tx.Plan(lease.Job)
		l, err := layout.New(plan, func(index uint32) *wire.Entry { return tx.Pin(lease.Id, index) })
		if err != nil {
			return fmt.Errorf("job %d: %w", lease.Job, err)
		}
		j := newJob(tx.Job(lease.Job), plan, l)
		c.admit(j)
		if err := c.gang(j); err != nil {
			c.abort(j, err)
		}
		c.recoverTasks(tx, j)
	}
	return nil
}

func (c *Coordinator) recoverTasks(tx *state.Tx, j *job) {
	for record := range tx.Tasks(j.record.Id) {
		t := j.expand(tx)
		for ; t.record.Index < record.Index; t = j.expand(tx) {
			c.enqueue(tx, j, t)
		}
		t.record = record
		switch n := c.nodes[record.Node]; {
		case record.Outcome != nil:
			j.count(t)
		case !record.Running:
			c.enqueue(tx, j, t)
		case n == nil:
			c.setback(j, t, wire.Blame(record.NodeName, wire.Faultf(wire.Fault_UNAVAILABLE, "it went down")))
		default:
			p := sched.Placement{Job: j.queue, Index: int(record.Index), Node: record.Node, Start: time.Unix(0, record.StartedNanos)}
			c.sched.Occupy(p)
			track(j, t, n, p).stopping = j.over
		}
	}
}
