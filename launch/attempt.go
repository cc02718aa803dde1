package launch

import (
	"slices"
	"time"

	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/launch/sched"
	"gridfield/meta/state"
)

const (
	// A task that the cluster fails runs again after a pause that doubles, up to maxSetbacks times.
	maxSetbacks  = 6
	setbackPause = 50 * time.Millisecond
	// resultDelay gathers results that nothing waits on into one commit.
	resultDelay = 20 * time.Millisecond
	// maxHeadBytes caps the output that rides the tree for one job and is not printed yet.
	maxHeadBytes = 16 << 20
)

// attempt is a run of a task that holds slots on a node.
type attempt struct {
	key         wire.AttemptKey
	job         *job
	task        *task
	node        *node
	placement   sched.Placement
	incarnation uint64
	stopping    bool
	// children are the jobs that the task started. They borrow its slots, and end with it.
	children []*job
	// waits counts its calls that wait for a job. It is lending while it has those, or children.
	waits   int
	lending bool
}

func (j *job) key(t *task) wire.AttemptKey {
	return wire.AttemptKey{Job: j.record.Id, Index: t.record.Index, Attempt: t.record.Attempts}
}

// current returns the task whose latest attempt this is, or nil.
func (c *Coordinator) current(key wire.AttemptKey) (*job, *task) {
	if j := c.jobs[key.Job]; j != nil {
		if t := j.tasks[int(key.Index)]; t != nil && t.record.Attempts == key.Attempt {
			return j, t
		}
	}
	return nil, nil
}

func (c *Coordinator) running(key wire.AttemptKey) *attempt {
	if _, t := c.current(key); t != nil {
		return t.attempt
	}
	return nil
}

// start begins an attempt in slots that the scheduler has taken.
func (c *Coordinator) start(tx *state.Tx, j *job, p sched.Placement) {
	if j.over {
		c.sched.Release(p, p.Start)
		return
	}
	t, n := j.tasks[p.Index], c.nodes[p.Node]
	r := t.record
	r.Attempts++
	r.Node, r.NodeName, r.Incarnation = n.record.Id, n.record.Name, n.record.Incarnation
	r.Running, r.StartedNanos, r.EndedNanos, r.Placed = true, p.Start.UnixNano(), 0, t.placed(j, p.Node)
	if r.Slice = uint32(j.queue.Slice); j.layout.Subjobs != nil {
		r.Gate = wire.Task_PREPARING
	}
	if j.record.Style.GetLabel() == wire.Style_SOURCE && j.flow == nil {
		r.Source = t.source().file.GetPath()
	}
	c.save(j, t, 0)
	c.send(tx, track(j, t, n, p))
}

func track(j *job, t *task, n *node, p sched.Placement) *attempt {
	a := &attempt{key: j.key(t), job: j, task: t, node: n, placement: p, incarnation: t.record.Incarnation}
	if t.attempt, n.attempts[a.key], j.attempts[a] = a, a, true; t.record.Gate == wire.Task_PREPARING {
		j.unready++
	}
	return a
}

// send orders the node to start an attempt. Ordering it twice does no harm.
func (c *Coordinator) send(tx *state.Tx, a *attempt) {
	j, t, n := a.job, a.task, a.node
	start := &wire.Start{
		Id: a.key.ID(), Rank: t.record.Rank, FirstRecord: t.source().firstRecord,
		HoldOutput: t.record.Failures < j.plan.Spec.Retries, CopyInput: t.copyInput,
		Stdin: a.key.Index == 0 && j.layout.Stdin(), Token: c.authority.TaskToken(a.key, n.record.Name),
	}
	if start.Gated = j.layout.Subjobs != nil; j.layout.Together {
		start.InSite, start.OnNode = c.seatOf(j, t)
	}
	if j.layout.Outputs != nil || j.record.Detached {
		start.Node = n.record.Peer()
	}
	var err error
	for i, input := range t.inputs {
		page, missing := c.input(input.fragment(tx), n)
		if missing != nil {
			err = t.blame(i, missing)
		}
		start.Inputs = append(start.Inputs, &wire.Input{Source: input.file.Path, Page: page})
	}
	if j.flow != nil {
		start.Step, err = c.stepLaunch(tx, j, t, n)
	}
	if err == nil {
		err = c.inform(tx, j, n)
	}
	if err != nil {
		if c.detach(a); j.canOutwait(err) && !j.layout.Together {
			c.postpone(j, t, err)
		} else {
			c.abort(j, t.failure(err))
		}
		return
	}
	orders := c.order(n)
	orders.Starts = append(orders.Starts, start)
}

func (c *Coordinator) input(fragment *wire.Fragment, n *node) (*wire.Page, error) {
	switch {
	case fragment.Absent() || slices.Contains(fragment.Nodes, n.record.Id):
		return &wire.Page{Fragments: []*wire.Fragment{fragment}}, nil
	case c.roster.Holders(fragment) == nil:
		return nil, transfer.NoReplica(fragment)
	default:
		return c.roster.Page(session.AnyNode, []*wire.Fragment{fragment})
	}
}

func (c *Coordinator) stop(a *attempt) {
	a.stopping = true
	orders := c.order(a.node)
	orders.Stops = append(orders.Stops, a.key.ID())
}

// detach frees what an attempt held, and reports whether it was still its task's latest.
func (c *Coordinator) detach(a *attempt) bool {
	j, t := a.job, a.task
	for _, child := range slices.Clone(a.children) {
		c.abort(child, nil)
	}
	now := wallclock.Now()
	c.sched.Release(a.placement, now)
	j.used = j.used.Plus(&wire.Use{SlotMillis: max(0, now.Sub(a.placement.Start)*time.Duration(a.placement.Job.CPUs)).Round(time.Millisecond).Milliseconds()})
	delete(a.node.attempts, a.key)
	delete(j.attempts, a)
	delete(j.stalled, a)
	c.lend(a)
	c.touched[j] = true
	if j.over && len(j.attempts) == 0 {
		c.change(j, 0)
	}
	if t.attempt != a {
		return false
	}
	if t.record.Gate == wire.Task_PREPARING {
		j.unready--
	}
	t.attempt, t.record.Running, t.record.EndedNanos = nil, false, now.UnixNano()
	c.save(j, t, resultDelay)
	return true
}

// setback runs a task again after a fault that was not its own, if the job allows that.
func (c *Coordinator) setback(j *job, t *task, fault *wire.Fault) {
	t.setbacks++
	switch {
	case j.over:
		return
	case !j.layout.RetryLost && t.record.Failures < j.plan.Spec.Retries:
		t.record.Failures++
	case j.layout.RetryLost && t.setbacks <= maxSetbacks:
	case j.record.Detached && !j.layout.Together:
		// Nobody is there to see it at once, so the other tasks go on.
		c.giveUp(j, t, &wire.Outcome{ExitCode: wire.ExitFailure, Reason: fault.Message})
		return
	default:
		c.abort(j, t.failure(fault))
		return
	}
	c.retry(j, t, fault)
}

func (c *Coordinator) retry(j *job, t *task, fault *wire.Fault) {
	if j.coupled() {
		c.abort(j, t.failure(fault))
		return
	}
	t.avoid, t.copyInput = t.record.Node, t.copyInput || fault.Kind == wire.Fault_CORRUPT
	c.rerun(j, t, setbackPause<<min(t.setbacks-1, maxSetbacks))
}

// rerun disowns a task's latest attempt, whatever its state, and queues the task again.
func (c *Coordinator) rerun(j *job, t *task, pause time.Duration) {
	if t.attempt != nil {
		c.stop(t.attempt)
	} else if n := c.nodes[t.record.Node]; n != nil {
		c.forget(n, j.key(t))
	}
	if t.record.Outcome != nil {
		j.unfinished++
	}
	j.dropOutput(t)
	t.attempt, t.record.Running, t.record.Outcome = nil, false, nil
	c.save(j, t, resultDelay)
	c.after(pause, func() {
		c.view(j, func(tx *state.Tx) { c.enqueue(tx, j, t) })
		c.touched[j] = true
	})
}

func (j *job) dropOutput(t *task) {
	if t.mustPull {
		j.toPull--
	}
	j.headBytes -= len(t.streams[0].head) + len(t.streams[1].head)
	t.streams, t.mustPull = [2]stream{}, false
}

// view reads the state on behalf of a job that is not over.
func (c *Coordinator) view(j *job, read func(*state.Tx)) {
	if j.over {
		return
	}
	err := c.group.State.View(func(tx *state.Tx) error {
		read(tx)
		return nil
	})
	if err != nil {
		c.abort(j, err)
	}
}
