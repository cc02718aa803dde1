package launch

import (
	"encoding/binary"
	"slices"
	"time"

	"gridfield/client/record"
	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/launch/sched"
	"gridfield/launch/tree"
	"gridfield/meta/state"
)

const (
	// window is how many tasks a job has in memory: from the first that is not printed yet.
	window = 1 << 14
	// stopPatience is how long the end of a job waits for a node to say that its tasks are gone.
	stopPatience = 4 * time.Second
	outputMode   = 0o644
)

// job is a job whose lease has not ended.
type job struct {
	record *wire.Job
	plan   *wire.JobPlan
	layout *layout.Layout
	queue  *sched.Job
	hosts  []uint32
	parent *attempt

	cursor cursor
	// tasks are those expanded and not yet printed. due is the first of them.
	tasks      map[int]*task
	due        int
	unfinished int
	// toPull counts finished tasks whose output the client must fetch from a node. The job is not
	// over until it has, since output that is lost runs its task again.
	toPull    int
	headBytes int
	attempts  map[*attempt]bool
	stalled   map[*attempt]bool
	failure   *wire.Task

	launch        *tree.Attachment
	launchVersion uint64
	// informed nodes have been sent a launch, and are told when the job is gone.
	informed map[*node]*tree.Attachment

	watch *Watch
	// Waiting for the next flush.
	staged          []*wire.Op
	unsaved, untold map[*task]bool
	ending          *wire.EndJob

	// refused is why the ledger did not take the last flush.
	refused error

	over, overdue, released, hushed bool
	// blocked is set while the client cannot write the output.
	blocked bool
	// quiet is closed when the job is over and no task is left.
	quiet chan struct{}
}

func newJob(record *wire.Job, plan *wire.JobPlan, l *layout.Layout) *job {
	return &job{
		record: record, plan: plan, layout: l, cursor: cursor{layout: l}, over: record.Over(),
		queue: &sched.Job{ID: record.Id, CPUs: max(1, int(plan.Spec.Cpus)), Nested: plan.Parent != nil},
		tasks: map[int]*task{}, attempts: map[*attempt]bool{}, stalled: map[*attempt]bool{},
		informed: map[*node]*tree.Attachment{}, unsaved: map[*task]bool{}, untold: map[*task]bool{},
		quiet: make(chan struct{}),
	}
}

// gang looks up the job's hosts, and queues its ranks together.
func (c *Coordinator) gang(j *job) error {
	for _, name := range j.plan.Spec.Hosts {
		host, err := c.roster.Named(name)
		if err != nil {
			return err
		}
		if j.record.State == wire.Job_QUEUED && c.roster.Draining(name) {
			return wire.Faultf(wire.Fault_UNAVAILABLE, "node %s is being drained", name)
		}
		j.hosts = append(j.hosts, host.Id)
	}
	// One rank alone is an ordinary task, so that it can go to its data.
	if j.layout.Together && j.layout.Tasks() > 1 && j.record.State == wire.Job_QUEUED {
		j.queue.EnqueueGang(sched.Gang{Size: j.layout.Tasks(), PerNode: int(j.plan.Spec.RanksPerNode), Hosts: j.hosts})
	}
	return nil
}

func (c *Coordinator) admit(j *job) {
	c.jobs[j.record.Id], c.byLease[string(j.record.Lease)] = j, j
	c.touched[j] = true
	c.lendResting(j)
	if j.plan.Parent == nil || j.over {
		return
	}
	if j.parent = c.running(j.plan.Parent.Key()); j.parent == nil {
		c.abort(j, nil)
	} else if j.parent.children = append(j.parent.children, j); len(j.parent.children) == 1 {
		c.sched.Lend(j.parent.node.record.Id, j.parent.job.queue.CPUs)
	}
}

// advance expands the window, and ends the job when nothing is left to do.
func (c *Coordinator) advance(tx *state.Tx, j *job) {
	for !j.over && j.hasRoom() {
		t := j.expand(tx)
		if !j.queue.HasGang() {
			c.enqueue(tx, j, t)
		}
	}
	for ; j.due < j.cursor.next && j.tasks[j.due] == nil; j.due++ {
		continue
	}
	switch {
	case j.over:
	case j.cursor.next < j.layout.Tasks() || j.unfinished+j.toPull > 0:
		c.unblock(tx, j)
	case j.failure != nil:
		c.end(j, &wire.EndJob{State: wire.Job_FAILED, ExitCode: j.failure.Outcome.ExitCode})
	case j.watch != nil:
		// A client that has gone may have been interrupted, and its user counts on the old outputs.
		c.end(j, &wire.EndJob{State: wire.Job_DONE, Outputs: j.outputs()})
	}
}

func (j *job) hasRoom() bool {
	return j.cursor.next < j.layout.Tasks() && (len(j.tasks) < window || j.layout.Together)
}

func (j *job) expand(tx *state.Tx) *task {
	t := j.cursor.advance(tx)
	j.tasks[int(t.record.Index)] = t
	j.unfinished++
	return t
}

// unblock starts the task that is due beside one that cannot go on until it has been printed.
func (c *Coordinator) unblock(tx *state.Tx, j *job) {
	for a := range j.stalled {
		if a.node.session != 0 && j.queue.Withdraw(j.due) {
			p := sched.Placement{Job: j.queue, Index: j.due, Node: a.node.record.Id, Start: time.Now()}
			c.sched.Occupy(p)
			c.start(tx, j, p)
		}
	}
}

// outputContent is derived from the lease, so that a new leader goes on staging the same content.
func (j *job) outputContent(output int) []byte {
	return binary.BigEndian.AppendUint64(slices.Clone(j.record.Lease), uint64(output))
}

func (j *job) outputs() []*wire.Publish {
	var outputs []*wire.Publish
	for i, output := range j.layout.Outputs {
		outputs = append(outputs, &wire.Publish{
			Content: j.outputContent(i), Path: output.Path, Mode: outputMode &^ j.plan.Spec.Umask,
			Records:   &wire.Records{Format: []byte(record.FormatOf(string(output.Path)).String()), Header: output.HeaderLines},
			Fragments: uint32(j.layout.Tasks()), Exclusive: j.plan.Spec.Only != nil,
		})
	}
	return outputs
}

// abort ends a job early: as failed because of cause or, with none, as cancelled.
func (c *Coordinator) abort(j *job, cause error) {
	if cause == nil {
		c.end(j, &wire.EndJob{State: wire.Job_CANCELLED, ExitCode: wire.ExitCancelled})
		return
	}
	c.end(j, &wire.EndJob{State: wire.Job_FAILED, ExitCode: wire.ExitFailure, Fault: wire.AsFault(cause)})
}

func (c *Coordinator) end(j *job, ending *wire.EndJob) {
	if j.over {
		return
	}
	ending.Job = j.record.Id
	j.over, j.ending = true, ending
	c.sched.Remove(j.queue)
	c.lendResting(j)
	c.change(j, 0)
	for a := range j.attempts {
		c.stop(a)
	}
	if len(j.attempts) > 0 {
		c.after(stopPatience, func() {
			j.overdue = true
			c.change(j, 0)
		})
	}
	if p := j.parent; p != nil {
		if p.children = slices.DeleteFunc(p.children, func(child *job) bool { return child == j }); len(p.children) == 0 {
			c.sched.Lend(p.node.record.Id, -p.job.queue.CPUs)
		}
	}
}

// drop forgets a job whose lease has ended. Tasks that are still dying keep their slots.
func (c *Coordinator) drop(j *job) {
	delete(c.jobs, j.record.Id)
	delete(c.byLease, string(j.record.Lease))
	for n := range j.informed {
		orders := c.tidy(n)
		orders.EndedJobs = append(orders.EndedJobs, j.record.Id)
	}
}
