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

// maxHEFT bounds tasks times nodes for the planner that tries every pair.
const maxHEFT = 20_000_000

func readGraph(tx *state.Tx, lease []byte, spec *wire.JobSpec) (*workflow.Graph, error) {
	return workflow.ReadGraph(spec.Flow.Pages, func(index uint32) *wire.FlowPage { return tx.FlowPage(lease, index) })
}

// bindFlow reads a workflow's graph and its pins back from the ledger.
func bindFlow(tx *state.Tx, record *wire.Job, jobPlan *wire.JobPlan) (*workflow.Run, error) {
	graph, err := readGraph(tx, record.Lease, jobPlan.Spec)
	if err != nil {
		return nil, err
	}
	pins := make([]*wire.Entry, jobPlan.FlowPins)
	for i := range pins {
		pins[i] = tx.Pin(record.Lease, jobPlan.FirstFlowPin+uint32(i))
	}
	return graph.Bind(workflow.Owner{User: record.User, Lease: record.Lease, Spec: jobPlan.Spec}, pins)
}

// loadFlow comes to where the ledger has left a workflow, and plans the rest. It touches nothing of the coordinator's.
// run is the one that was checked at submission, or nil.
func (c *Coordinator) loadFlow(tx *state.Tx, record *wire.Job, jobPlan *wire.JobPlan, run *workflow.Run) (_ *flow, err error) {
	if run == nil {
		if run, err = bindFlow(tx, record, jobPlan); err != nil {
			return nil, err
		}
	}
	run.Job = record.Id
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
	run := j.submitted
	if j.submitted = nil; j.record.State != wire.Job_QUEUED || j.over {
		f, err := c.loadFlow(tx, j.record, plan, run)
		c.activateFlow(tx, j, plan, f, err)
		return
	}
	c.aside(j, func(record *wire.Job) func(*state.Tx) {
		f, err := state.Read(c.group.State, func(tx *state.Tx) (*flow, error) { return c.loadFlow(tx, record, plan, run) })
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
