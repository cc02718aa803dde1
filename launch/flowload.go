package launch

import (
	"cmp"
	"math"
	"slices"

	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/launch/sched"
	"gridfield/launch/workflow"
	"gridfield/launch/workflow/plan"
	"gridfield/meta/state"
)

const (
	// jobsSearched is how far back a user's jobs are searched for work that a workflow can go on from.
	jobsSearched = 1000
	maxClasses   = 1024
	// maxHEFT bounds tasks times nodes for the planner that tries every pair.
	maxHEFT = 20_000_000
)

func readGraph(tx *state.Tx, lease []byte, spec *wire.JobSpec) (*workflow.Graph, error) {
	return workflow.ReadGraph(spec.Flow.Pages, func(index uint32) *wire.FlowPage { return tx.FlowPage(lease, index) })
}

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

// loadFlow comes to where the ledger has left a workflow, and plans the rest. It touches nothing of the coordinator's.
func (c *Coordinator) loadFlow(tx *state.Tx, record *wire.Job, jobPlan *wire.JobPlan) (*flow, error) {
	graph, err := readGraph(tx, record.Lease, jobPlan.Spec)
	if err != nil {
		return nil, err
	}
	pins := make([]*wire.Entry, jobPlan.FlowPins)
	for i := range pins {
		pins[i] = tx.Pin(record.Lease, jobPlan.FirstFlowPin+uint32(i))
	}
	run, err := graph.Bind(workflow.Owner{Job: record.Id, User: record.User, Lease: record.Lease, Spec: jobPlan.Spec}, pins)
	if err != nil {
		return nil, err
	}
	f := newFlow(run)
	var stale []int
	for run.HasDue() {
		for _, index := range run.Settle(tx, math.MaxInt) {
			var saved *wire.Task
			if record.State != wire.Job_QUEUED {
				saved = tx.Task(record, uint32(index))
			}
			switch {
			case saved == nil:
				stale = append(stale, index)
			case saved.Outcome != nil && saved.Outcome.ExitCode == 0 && run.HasMade(tx, index):
				run.Succeed(index, 0, nil)
			default:
				f.inherited = append(f.inherited, saved)
			}
		}
	}
	platform, nodes := c.platform(jobPlan.Spec.Site)
	if f.guide, err = run.Plan(tx, plannerFor(jobPlan.Spec.Flow.Planner, run.Tasks(), nodes), platform, nodes); err != nil {
		return nil, err
	}
	f.add(stale)
	return f, nil
}

// What a plan assumes of the network, in bytes a second.
const (
	assumedLAN = 125e6
	assumedWAN = 12.5e6
)

// platform describes the nodes that a workflow may use. With none up, it has one that stands for whichever comes.
func (c *Coordinator) platform(only string) (platform *plan.Platform, nodes [][]uint32) {
	platform = &plan.Platform{LAN: assumedLAN, WAN: assumedWAN}
	places := map[string]int{}
	for _, n := range c.roster.Nodes() {
		if n.Node.Down || n.Draining || n.Node.Slots == 0 || cmp.Or(only, n.Node.Site) != n.Node.Site {
			continue
		}
		i, known := places[n.Node.Site]
		if !known {
			i, places[n.Node.Site] = len(nodes), len(nodes)
			platform.Sites, nodes = append(platform.Sites, plan.Site{Name: n.Node.Site, Speed: 1}), append(nodes, nil)
		}
		platform.Sites[i].Nodes++
		platform.Sites[i].Slots += int(n.Node.Slots)
		nodes[i] = append(nodes[i], n.Node.Id)
	}
	for i := range platform.Sites {
		platform.Sites[i].Slots /= platform.Sites[i].Nodes
	}
	if nodes == nil {
		platform.Sites, nodes = []plan.Site{{Nodes: 1, Slots: 1, Speed: 1}}, [][]sched.NodeID{{0}}
	}
	return platform, nodes
}

func plannerFor(choice wire.Flow_Planner, tasks int, sites [][]uint32) plan.Planner {
	switch {
	case choice == wire.Flow_HEFT && tasks*len(slices.Concat(sites...)) <= maxHEFT:
		return plan.HEFT{}
	case choice != wire.Flow_ADAPTIVE && len(sites) > 1:
		return plan.Hierarchical{}
	default:
		return plan.Adaptive{}
	}
}

// loadAside keeps a large workflow from holding up other jobs. One that has started cannot wait: its nodes may be about to report.
func (c *Coordinator) loadAside(tx *state.Tx, j *job, plan *wire.JobPlan) {
	if j.record.State != wire.Job_QUEUED || j.over {
		f, err := c.loadFlow(tx, j.record, plan)
		c.activateFlow(tx, j, plan, f, err)
		return
	}
	c.aside(j, func(record *wire.Job) func(*state.Tx) {
		f, err := state.Read(c.group.State, func(tx *state.Tx) (*flow, error) { return c.loadFlow(tx, record, plan) })
		return func(tx *state.Tx) { c.activateFlow(tx, j, plan, f, err) }
	})
}

func (c *Coordinator) activateFlow(tx *state.Tx, j *job, plan *wire.JobPlan, f *flow, err error) {
	var l *layout.Layout
	if j.flow = f; err == nil {
		l = layout.OfFlow(plan.Spec, f.Tasks())
	}
	c.activate(tx, j, plan, l, err)
}
