package launch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
	"gridfield/launch/sched"
	"gridfield/launch/workflow"
	"gridfield/meta/state"
)

// maxFetchers bounds the nodes that are remembered to have an input in their caches.
const maxFetchers = 16

func (f *flow) ignoresData() bool { return f.Spec.Flow.Planner == wire.Flow_NONE }

// flowWish follows the plan, unless the task's inputs have ended up elsewhere.
func (c *Coordinator) flowWish(tx *state.Tx, j *job, t *task) (sched.Task, error) {
	f, index := j.flow, int(t.record.Index)
	hint := f.guide.Hint(index)
	wish := sched.Task{Index: index, Order: hint.Order}
	spared := map[uint32]int64{}
	for _, input := range f.Inputs(tx, index) {
		for i, fragment := range input.Fragments {
			holders := c.roster.Holders(fragment)
			if holders == nil && !fragment.Absent() {
				return wish, noReplica(input, i)
			}
			holders = append(holders, f.fetched[input.Key]...)
			for _, id := range c.withinSite(j, holders) {
				spared[id] += fragment.Size
			}
			// The planned node fetches it once for all the tasks that are to read it there.
			if reads := f.Reads(f.guide, input.Key, i, hint.Node); reads > 1 && !slices.Contains(holders, hint.Node) {
				spared[hint.Node] += fragment.Size - fragment.Size/reads
			}
		}
	}
	if f.ignoresData() {
		return wish, nil
	}
	// Its outputs' readers were planned for its running there.
	spared[hint.Node] += hint.Bytes + 1
	maps.DeleteFunc(spared, func(id uint32, bytes int64) bool {
		_, session := c.roster.Up(id)
		return session == 0 || bytes == 0
	})
	if wish.Near = nearest(spared); wish.Near != nil {
		// To wait longer than the bytes take to move would lose more than it gains.
		wish.Patience = max(1, time.Duration(float64(spared[wish.Near[0]])/assumedLAN*float64(time.Second)))
	}
	return wish, nil
}

func noReplica(input workflow.Input, i int) error {
	return fmt.Errorf("%s: %w", names.Fragment(input.Name, max(i, int(input.Key.Fragment))), transfer.NoReplica(input.Fragments[i]))
}

// stepLaunch describes a task of a workflow to its node.
func (c *Coordinator) stepLaunch(tx *state.Tx, j *job, t *task, n *node) (*wire.StepLaunch, error) {
	f, index, spec := j.flow, int(t.record.Index), j.plan.Spec
	step := f.Step(index)
	needs := classOf(spec, step)
	launch := &wire.StepLaunch{
		Command: step.Command, Env: step.Env, Outputs: f.Outputs(index), Fragment: t.record.Fragment,
		Cpus: needs.cpus, LimitCpus: spec.LimitCpus && step.Cpus == 0, Memory: needs.memory, TimeLimitNanos: needs.limit,
	}
	if !f.ignoresData() {
		for i, wanted := range f.Wanted(f.guide, index) {
			launch.Outputs[i].WantedOn = wanted
		}
	}
	var fragments []*wire.Fragment
	for _, input := range f.Inputs(tx, index) {
		if i := slices.IndexFunc(input.Fragments, func(f *wire.Fragment) bool { return !f.Absent() && c.roster.Holders(f) == nil }); i >= 0 {
			return nil, noReplica(input, i)
		}
		launch.Files = append(launch.Files, &wire.StagedFile{
			Name: input.Name, Executable: input.Executable, FirstFragment: uint32(len(fragments)), Fragments: uint32(len(input.Fragments)),
			Source: input.Name, SourceFragment: uint32(max(0, input.Key.Fragment)), Part: input.Key.Fragment != workflow.Whole,
		})
		fragments = append(fragments, input.Fragments...)
		f.noteFetch(input, n.record.Id)
	}
	var err error
	launch.Pages, err = c.pages(fragments, nil)
	return launch, err
}

func (f *flow) noteFetch(input workflow.Input, node uint32) {
	fetchers := f.fetched[input.Key]
	held := slices.ContainsFunc(input.Fragments, func(f *wire.Fragment) bool { return f.Absent() || slices.Contains(f.Nodes, node) })
	if !held && len(fetchers) < maxFetchers && !slices.Contains(fetchers, node) {
		f.fetched[input.Key] = append(fetchers, node)
	}
}

// nearest returns the nodes that spare the most bytes from moving, the very best first.
// One that spares nearly as many is as good, and not worth waiting for another.
func nearest(spared map[uint32]int64) []uint32 {
	nodes := slices.SortedFunc(maps.Keys(spared), func(a, b uint32) int { return cmp.Or(cmp.Compare(spared[b], spared[a]), cmp.Compare(a, b)) })
	for i, id := range nodes {
		if most := spared[nodes[0]]; spared[id] < most-most/4 {
			return nodes[:i]
		}
	}
	return nodes
}
