package launch

import (
	"gridfield/launch/layout"
	"gridfield/launch/pmi"
	"gridfield/meta/state"
)

// ranks returns how many tasks start together. Until its input is looked up, a job of --mpi has none.
func (j *job) ranks() int {
	if j.layout != nil && j.layout.Together {
		return j.layout.Tasks()
	}
	return max(int(j.plan.Spec.Ranks), len(j.plan.Spec.Hosts))
}

// checkLateGang ends a job whose input, now that it is looked up, has more fragments than can ever start together.
func (c *Coordinator) checkLateGang(j *job) {
	if j.over || !j.plan.Spec.Mpi {
		return
	}
	if err := c.sched.CouldFit(j.queue); err != nil {
		c.abort(j, err)
	}
}

// prefer tells the scheduler which nodes hold the fragments of a rank in a gang.
func (c *Coordinator) prefer(tx *state.Tx, j *job, t *task) {
	wish, err := c.wish(tx, j, t)
	if err != nil && !j.canOutwait(err) {
		c.abort(j, t.failure(err))
		return
	} else if err != nil {
		// The job is starved until one of them is back.
		wish.Near = t.source().fragment(tx).Nodes
	}
	t.near = wish.Near
	j.queue.Prefer(wish)
}

// inputsOfGang returns the inputs of ranks that start together, of which no fragment can wait for later.
func (j *job) inputsOfGang() (files []layout.Whole) {
	if !j.layout.Together {
		return nil
	}
	for _, input := range j.layout.Inputs {
		for _, file := range input {
			files = append(files, layout.Whole{Entry: file, Count: file.Inode.Fragments})
		}
	}
	return files
}

func (j *job) processMapping() string {
	if !j.layout.Together {
		return ""
	}
	// The launch is described for the first rank, before the others' records name their nodes.
	nodes := j.queue.Dealt()
	if nodes == nil {
		nodes = make([]uint32, j.layout.Tasks())
		for index, t := range j.tasks {
			nodes[index] = t.record.Node
		}
	}
	return pmi.Mapping(nodes)
}
