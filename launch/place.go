package launch

import (
	"cmp"
	"maps"
	"slices"

	"gridfield/internal/transfer"
	"gridfield/launch/sched"
	"gridfield/meta/state"
)

// enqueue has a task wait for a slot, or fails the job if its fragment cannot be read.
func (c *Coordinator) enqueue(tx *state.Tx, j *job, t *task) {
	wish, err := c.wish(tx, j, t)
	if err != nil {
		c.abort(j, t.failure(err))
		return
	}
	j.queue.Enqueue(wish)
}

// wish says where a task would best run.
func (c *Coordinator) wish(tx *state.Tx, j *job, t *task) (sched.Task, error) {
	wish := sched.Task{Index: int(t.record.Index)}
	switch {
	case j.hosts != nil:
		wish.Near, wish.Only = []uint32{j.hosts[wish.Index]}, true
		_, err := c.roster.Named(j.plan.Spec.Hosts[wish.Index])
		return wish, err
	case t.inputs != nil:
		var err error
		if wish.Near, err = c.nearInputs(tx, t); err != nil {
			return wish, err
		}
	case j.layout.Tasks() == 1:
		wish.Near = c.nearWholes(tx, j)
	}
	wish.Near = slices.DeleteFunc(wish.Near, func(id uint32) bool { return c.nodes[id] != nil && c.roster.Draining(c.nodes[id].record.Name) })
	if t.avoid == 0 {
		return wish, nil
	}
	if wish.Near = slices.DeleteFunc(wish.Near, func(id uint32) bool { return id == t.avoid }); len(wish.Near) == 0 {
		for _, n := range c.roster.Nodes() {
			if n.Node.Id != t.avoid && n.Ready {
				wish.Near = append(wish.Near, n.Node.Id)
			}
		}
	}
	return wish, nil
}

// nearInputs returns the nodes that hold all of a task's fragments or, failing that, its first.
func (c *Coordinator) nearInputs(tx *state.Tx, t *task) (near []uint32, err error) {
	for i, input := range t.inputs {
		fragment := input.fragment(tx)
		holders := c.roster.Holders(fragment)
		shared := slices.DeleteFunc(slices.Clone(near), func(id uint32) bool { return !slices.Contains(holders, id) })
		switch {
		case holders == nil && !fragment.Absent():
			return nil, t.blame(i, transfer.NoReplica(fragment))
		case near == nil:
			near = holders
		case len(shared) > 0:
			near = shared
		}
	}
	return near, nil
}

// nearWholes returns the nodes that hold the most of the files that a lone task reads.
func (c *Coordinator) nearWholes(tx *state.Tx, j *job) []uint32 {
	held := map[uint32]int64{}
	var most int64
	for _, whole := range j.layout.Wholes {
		for _, fragment := range tx.Fragments(whole.Entry.Inode.Content, whole.First, whole.Count) {
			for _, id := range c.roster.Holders(fragment) {
				held[id] += fragment.Size
				most = max(most, held[id])
			}
		}
	}
	// A node with nearly as much is as good, and not worth waiting for another.
	maps.DeleteFunc(held, func(_ uint32, size int64) bool { return size < most-most/4 })
	return slices.SortedFunc(maps.Keys(held), func(a, b uint32) int { return cmp.Or(cmp.Compare(held[b], held[a]), cmp.Compare(a, b)) })
}
