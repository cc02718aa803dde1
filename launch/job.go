package launch

import (
	"slices"
	"time"

	"gridfield/client/record"
	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/launch/sched"
	"gridfield/launch/tree"
	"gridfield/launch/workflow"
	"gridfield/meta/state"
)

// stopPatience is how long the end of a job waits for a node to say that its tasks are gone.
const stopPatience = 4 * time.Second

// job is a job whose lease has not ended.
type job struct {
	record *wire.Job
	queue  *sched.Job
	// plan and layout are nil until it is loaded.
	plan   *wire.JobPlan
	layout *layout.Layout
	flow   *flow
	// submitted spares a workflow that is loaded at once a second reading of its graph.
	submitted *workflow.Run
	hosts     []uint32
	parent    *attempt
	// waiters counts the tasks that wait for it, and the jobs after it that have any. It is itself one of its forerunners'.
	waiters     int
	forerunners []*job

	// What a detached job waits for, before and after it is loaded.
	line                     *line
	inLine, inFront, binding bool
	held, early              bool
	awaited                  map[uint64]bool
	alarms                   []*time.Timer
	// starved is why no task can do its work, and deferral why the deferred ones cannot, until some node is back.
	starved, deferral error
	deferred          []*task

	cursor cursor
	// resumed is set if the ledger may know of tasks that the cursor has yet to come to.
	resumed bool
	// tasks are those expanded and not yet printed or, in a detached job, finished. due is the first of them.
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
	cancelled []*wire.Range
	// incomplete is set once a task has been cancelled by itself.
	incomplete bool

	launch        *tree.Attachment
	described     *wire.Launch
	launchVersion uint64
	// informed nodes have been sent a launch, and are told when the job is gone.
	informed map[*node]*tree.Attachment

	world world
	// seats are those of ranks that start together. unready counts those that have yet to come to their gate.
	seats   []seat
	unready int

	watch *Watch
	// Waiting for the next flush.
	staged          []*wire.Op
	unsaved, untold roll[*task]
	used            *wire.Use
	ending          *wire.EndJob

	// refused is why the ledger did not take the last flush.
	refused error

	// A job is over, then hushed when its tasks are gone or overdue, then released from its lease, and then gone.
	over, overdue, hushed, released, gone bool
	// blocked is set while the client cannot write the output.
	blocked bool
	// quiet is closed when the job is hushed.
	quiet chan struct{}

	// journal has the tasks in the order in which their ends were committed, since a reader first asked and it got its ID.
	journal   []uint32
	journalID uint64
}

func newJob(record *wire.Job) *job {
	return &job{
		record: record, over: record.Over(), held: record.Held, awaited: map[uint64]bool{}, quiet: make(chan struct{}),
		failure: record.Failure, cancelled: record.Cancelled, incomplete: record.TasksStopped > 0, queue: queueOf(record),
	}
}

func queueOf(record *wire.Job) *sched.Job {
	terms, needs := record.Terms, record.Needs
	queue := &sched.Job{
		ID: record.Id, User: record.User, Queue: terms.GetQueue(), Priority: int(terms.GetPriority()), Interactive: !record.Detached,
		CPUs: max(1, int(needs.GetCpus())), Memory: needs.GetMemory(), Resources: terms.GetResources(),
		Limit: time.Duration(needs.GetTimeLimitNanos()), MaxRunning: int(terms.GetMaxRunning()), Site: needs.GetSite(),
		Sliced: needs.GetGang(),
	}
	for _, sub := range needs.GetSubjobs() {
		queue.Subjobs = append(queue.Subjobs, sched.Subjob{Site: sub.Site, Size: int(sub.Ranks), PerNode: int(sub.RanksPerNode), Memory: sub.Memory})
	}
	if deadline := terms.GetDeadlineNanos(); deadline != 0 {
		queue.Deadline = time.Unix(0, deadline)
	}
	return queue
}

func (j *job) lay(plan *wire.JobPlan, l *layout.Layout) {
	j.plan, j.layout, j.cursor, j.queue.Nested = plan, l, cursor{layout: l}, plan.Parent != nil
	j.tasks, j.attempts, j.stalled = map[int]*task{}, map[*attempt]bool{}, map[*attempt]bool{}
	j.informed = map[*node]*tree.Attachment{}
}

// gang looks up the job's hosts, and queues its ranks together. A detached job can wait for a host that is down or draining.
func (c *Coordinator) gang(j *job) error {
	spec := j.plan.Spec
	for _, name := range spec.Hosts {
		host, err := c.roster.Known(name)
		if err == nil && !j.record.Detached && j.record.State == wire.Job_QUEUED {
			err = c.roster.CanWork(name)
		}
		// A rank that has started may well be done with its node.
		if err != nil && j.record.State == wire.Job_QUEUED {
			return err
		}
		j.hosts = append(j.hosts, host.GetId())
	}
	// One rank alone is an ordinary task, so that it can go to its data.
	if size := j.ranks(); (size > 1 || size == 1 && (spec.Gang || spec.Subjobs != nil)) && j.record.State == wire.Job_QUEUED {
		j.queue.EnqueueGang(sched.Gang{Size: size, PerNode: int(spec.RanksPerNode), Hosts: j.hosts})
	}
	return nil
}

func (c *Coordinator) admit(tx *state.Tx, j *job) {
	c.jobs[j.record.Id], c.byLease[string(j.record.Lease)] = j, j
	c.live[j.record.User]++
	c.watchDeadline(j)
	if j.record.Round > 0 {
		c.hurryEnd(j.record.Id)
	}
	if j.record.Detached {
		c.park(tx, j)
	}
}

// hurryEnd sends the news of a job's last end by itself, since among the orders of its retry it would end those too.
func (c *Coordinator) hurryEnd(id uint64) {
	for _, n := range c.mail {
		if i := slices.Index(n.orders.GetEndedJobs(), id); i >= 0 {
			n.orders.EndedJobs = slices.Delete(n.orders.EndedJobs, i, i+1)
			c.roster.Tree.Send(tree.Delivery{Session: n.session, Orders: &wire.Orders{EndedJobs: []uint64{id}}})
		}
	}
}

func (j *job) outputs() []*wire.Publish {
	var outputs []*wire.Publish
	for i, output := range j.layout.Outputs {
		outputs = append(outputs, &wire.Publish{
			Content: wire.OutputContent(j.record.Lease, i), Path: output.Path, Mode: j.plan.Spec.OutputMode(),
			Records:   &wire.Records{Format: []byte(record.FormatOf(string(output.Path)).String()), Header: output.HeaderLines},
			Fragments: uint32(j.layout.Tasks()), Exclusive: j.plan.Spec.Only != nil,
		})
	}
	return outputs
}

func (j *job) isOver() bool { return j.over }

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
	if ending.Job = j.record.Id; j.flow != nil && ending.State != wire.Job_DONE {
		ending.Unfinished = j.flow.Unfinished()
	}
	j.over, j.ending = true, ending
	for _, alarm := range j.alarms {
		alarm.Stop()
	}
	c.review(j)
	c.lendResting(j)
	for a := range j.attempts {
		c.stop(a)
	}
	c.outwait(j)
	if p := j.parent; p != nil {
		p.children = slices.DeleteFunc(p.children, func(child *job) bool { return child == j })
		c.lend(p)
	}
}

// outwait has a job that is over hushed when its tasks are gone, or their nodes have had their time.
func (c *Coordinator) outwait(j *job) {
	if c.change(j, 0); len(j.attempts) > 0 {
		c.after(stopPatience, func() {
			j.overdue = true
			c.change(j, 0)
		})
	}
}

// drop forgets a job whose lease has ended. Tasks that are still dying keep their slots.
func (c *Coordinator) drop(j *job) {
	j.gone = true
	delete(c.jobs, j.record.Id)
	delete(c.byLease, string(j.record.Lease))
	delete(c.loaded, j)
	c.live[j.record.User]--
	if j.line != nil {
		c.leaveLine(j)
	}
	for n := range j.informed {
		orders := c.tidy(n)
		orders.EndedJobs = append(orders.EndedJobs, j.record.Id)
	}
}
