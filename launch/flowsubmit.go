package launch

import (
	"slices"

	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/launch/workflow"
	"gridfield/meta/state"
)

const (
	// jobsSearched is how far back a user's jobs are searched for work that a workflow can go on from.
	jobsSearched = 1000
	maxClasses   = 1024
)

// prepareFlow checks a workflow, and pins its inputs and its outputs as they are now.
func (c *Coordinator) prepareFlow(r *Request, record *wire.Job, plan *wire.JobPlan) (*job, error) {
	if !r.Detached {
		return nil, wire.Faultf(wire.Fault_INVALID, "a workflow can only be submitted")
	}
	var earlier []uint64
	graph, err := state.Read(c.group.State, func(tx *state.Tx) (*workflow.Graph, error) {
		graph, err := readGraph(tx, r.Lease, r.Spec)
		if err != nil {
			return nil, err
		}
		earlier = earlierRuns(tx.As(r.User), r.User, graph)
		return graph, checkFlowWrites(tx.As(r.User), r.Lease, graph, plan)
	})
	if err != nil {
		return nil, err
	}
	var pinning []*wire.Pin
	for batch := range slices.Chunk(graph.Paths(), pinsPerCommand) {
		pinning = append(pinning, &wire.Pin{Paths: batch, Lenient: true})
	}
	if earlier != nil {
		pinning = append(pinning, &wire.Pin{KeptBy: earlier})
	}
	pins, first, err := c.pin(r, pinning)
	if err != nil {
		return nil, err
	}
	plan.FirstFlowPin, plan.FlowPins = first, uint32(len(pins))
	run, err := graph.Bind(workflow.Owner{User: r.User, Lease: r.Lease, Spec: r.Spec}, pins)
	if err != nil {
		return nil, err
	}
	record.Tasks = uint32(run.Tasks())
	j := newJob(record)
	j.flow = newFlow(run)
	j.lay(plan, layout.OfFlow(r.Spec, run.Tasks()))
	return j, c.group.State.View(func(tx *state.Tx) error { return run.CheckPairs(tx) })
}

// earlierRuns returns the user's workflows that have kept some part of this one's outputs.
func earlierRuns(a *state.Access, user string, graph *workflow.Graph) (jobs []uint64) {
	var outputs map[uint64]bool
	searched := 0
	for job := range a.RecentJobs(user) {
		if searched++; searched > jobsSearched || len(jobs) == workflow.MaxEarlierRuns {
			break
		}
		kept := a.Unfinished(job)
		if kept != nil && outputs == nil {
			outputs = map[uint64]bool{}
			for _, path := range graph.Paths() {
				outputs[wire.PathDigest(path)] = true
			}
		}
		if slices.ContainsFunc(kept, func(content []byte) bool { return outputs[wire.DigestOf(content)] }) {
			jobs = append(jobs, job.Id)
		}
	}
	return jobs
}

func checkFlowWrites(a *state.Access, lease []byte, graph *workflow.Graph, plan *wire.JobPlan) error {
	for _, content := range graph.Shipped() {
		if err := checkShipped(a.Tx, lease, content, 1); err != nil {
			return err
		}
	}
	return graph.EachOutput(func(path []byte) error {
		if _, err := a.CanPublish(string(path), false); err != nil {
			return err
		} else if plan.Rule = plan.Rule.And(a.RuleFor(string(path), 0)); !plan.Rule.Valid() {
			return wire.ErrTooManyCopies
		}
		return nil
	})
}

// flowCouldFit refuses a workflow with a step that no node could ever run.
func (c *Coordinator) flowCouldFit(j *job, queues []*wire.Queue) error {
	var queue *wire.Queue
	if i := slices.IndexFunc(queues, func(q *wire.Queue) bool { return q.Name == j.queue.Queue }); i >= 0 {
		queue = queues[i]
	}
	return j.flow.EachStep(func(step *wire.Step) error {
		if limit := queue.GetTimeLimitNanos(); limit > 0 && step.TimeLimitNanos > limit {
			return wire.Faultf(wire.Fault_LIMIT, "its time limit is longer than queue %s allows; see: gf queue", queue.Name)
		} else if j.flow.classes[classOf(j.plan.Spec, step)] != nil {
			return nil
		} else if len(j.flow.classes) == maxClasses {
			return wire.Faultf(wire.Fault_LIMIT, "a workflow's rules can ask for at most %d different mixes of CPUs, memory and time", maxClasses)
		}
		return c.sched.CouldFit(j.queueFor(step))
	})
}

// PreviewFlow says what a workflow would run.
func (c *Coordinator) PreviewFlow(r *Request) ([]*wire.StepPreview, error) {
	if r.Detached = true; r.Spec.GetFlow() == nil {
		return nil, wire.Faultf(wire.Fault_INVALID, "the job is not a workflow")
	}
	j, err := c.prepare(r)
	if err == nil {
		err = c.read(func(tx *state.Tx) error { return c.canTake(tx, j) })
	}
	if err != nil {
		return nil, err
	}
	return state.Read(c.group.State, func(tx *state.Tx) ([]*wire.StepPreview, error) { return j.flow.Preview(tx.As(r.User)), nil })
}
