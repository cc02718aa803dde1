package launch

import (
	"cmp"
	"slices"
	"time"

	"gridfield/internal/wire"
	"gridfield/launch/sched"
	"gridfield/meta/state"
)

// DryRun passes to emit where a job's tasks would run on an idle cluster, if all took equally long.
func (c *Coordinator) DryRun(r *Request, emit func(*wire.RunEvent) error) error {
	j, err := c.prepare(r)
	if err != nil {
		return err
	}
	// Only the nodes decide where tasks go.
	j.queue.Resources, j.queue.MaxRunning = nil, 0
	idle := &sched.Scheduler{LocalityWait: time.Hour}
	nodeNames := map[uint32]string{}
	for _, n := range c.roster.Nodes() {
		if !n.Node.Down && !n.Draining {
			idle.SetNode(offerOf(n.Node, sched.Ready))
			nodeNames[n.Node.Id] = n.Node.Name
		}
	}
	if err := idle.Fits(j.queue); err != nil {
		return err
	}
	idle.Add(j.queue)
	return c.group.State.View(func(tx *state.Tx) error {
		for j.cursor.next < j.layout.Tasks() {
			if err := c.dryExpand(tx, j); err != nil {
				return err
			}
			var events []*wire.TaskEvent
			for _, p := range placeAll(idle) {
				t := j.tasks[p.Index]
				t.record.NodeName = nodeNames[p.Node]
				t.record.Outcome = &wire.Outcome{Local: !slices.ContainsFunc(t.inputs, func(input part) bool {
					fragment := input.fragment(tx)
					return !fragment.Absent() && !slices.Contains(fragment.Nodes, p.Node)
				})}
				events = append(events, &wire.TaskEvent{Task: t.record, Source: t.source().file.GetPath(), FragmentIndex: t.source().index})
			}
			for batch := range slices.Chunk(events, wire.PageSize) {
				if err := emit(&wire.RunEvent{Tasks: batch}); err != nil {
					return err
				}
			}
			clear(j.tasks)
		}
		return nil
	})
}

func (c *Coordinator) dryExpand(tx *state.Tx, j *job) error {
	for j.cursor.next < j.layout.Tasks() && (len(j.tasks) < window || j.layout.Together) {
		t := j.cursor.advance(tx)
		j.tasks[int(t.record.Index)] = t
		wish, err := c.wish(tx, j, t)
		if err != nil {
			return t.failure(err)
		}
		if !j.queue.HasGang() {
			j.queue.Enqueue(wish)
		} else if t.inputs != nil {
			j.queue.Prefer(wish)
		}
	}
	return nil
}

// placeAll plans wave after wave, and returns the placements in rank order.
func placeAll(s *sched.Scheduler) (all []sched.Placement) {
	for now := time.Unix(0, 0); !now.IsZero(); {
		wave, again := s.Plan(now)
		for _, p := range wave {
			s.Release(p, now)
		}
		if all = append(all, wave...); wave == nil {
			now = again
		}
	}
	slices.SortFunc(all, func(a, b sched.Placement) int { return cmp.Compare(a.Index, b.Index) })
	return all
}
