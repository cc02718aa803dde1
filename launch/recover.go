package launch

import (
	"cmp"
	"slices"
	"time"

	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/launch/sched"
	"gridfield/meta/state"
)

// chargedJobs is how many of the newest jobs a new leader counts towards their users' shares.
const chargedJobs = 2000

// recover takes over the nodes and the jobs of the ledger. Nodes say what became of their tasks when they return.
func (c *Coordinator) recover(tx *state.Tx) error {
	for record := range tx.Nodes() {
		c.offer(c.node(record))
	}
	charged := 0
	for record := range tx.RecentJobs("") {
		if charged++; charged > chargedJobs {
			break
		}
		at := time.Unix(0, cmp.Or(record.EndedNanos, wallclock.Now().UnixNano()))
		c.sched.Charge(record.User, time.Duration(record.Use.GetSlotMillis())*time.Millisecond, at)
	}
	// A parent comes before the jobs that its tasks started.
	for _, record := range slices.SortedFunc(tx.LiveJobs(), func(a, b *wire.Job) int { return cmp.Compare(a.Id, b.Id) }) {
		j := newJob(record)
		c.admit(tx, j)
		if !record.Detached {
			c.load(tx, j)
			c.adopt(j)
		}
		if tx.Account(record.User) == nil {
			c.abort(j, nil)
		}
		if j.over {
			c.outwait(j)
		}
	}
	return c.configure(tx)
}

// recoverTasks goes as far as the nodes or the client may know of a task. The window takes up the rest as it comes to them.
func (c *Coordinator) recoverTasks(tx *state.Tx, j *job) {
	if j.flow != nil {
		c.resumeFlow(tx, j)
		return
	}
	if j.resumed = j.record.State != wire.Job_QUEUED || j.record.Round > 0; !j.resumed {
		return
	}
	j.due, j.cursor.next = int(j.record.FirstOpen), int(j.record.FirstOpen)
	end, running := 0, j.record.TasksRunning
	for record := range tx.Tasks(j.record, j.record.FirstOpen) {
		if j.record.Detached && running == 0 {
			break
		}
		if end = int(record.Index) + 1; record.Running {
			running--
		}
	}
	for j.cursor.next < end {
		c.expand(tx, j)
	}
}

// resume takes over an attempt that an earlier leader started.
func (c *Coordinator) resume(j *job, t *task) {
	record := t.record
	n := c.nodes[record.Node]
	if n == nil || n.down {
		record.Running = false
		c.setback(j, t, wire.Blame(record.NodeName, wire.Faultf(wire.Fault_UNAVAILABLE, "it went down")))
		return
	}
	p := sched.Placement{Job: j.queueOf(t), Index: int(record.Index), Node: record.Node, Start: time.Unix(0, record.StartedNanos)}
	j.queue.Slice = int(record.Slice)
	c.sched.Occupy(p)
	track(j, t, n, p).stopping = j.over || j.isCancelled(t)
}
