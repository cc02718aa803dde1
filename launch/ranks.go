package launch

import (
	"gridfield/internal/wire"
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
	if j.over || !j.layout.Together {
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
	return pmi.Mapping(j.rankNodes())
}

func (j *job) rankNodes() []uint32 {
	// The first rank is sent before the others' records name their nodes.
	nodes := j.queue.Dealt()
	if nodes == nil {
		nodes = make([]uint32, j.layout.Tasks())
		for index, t := range j.tasks {
			nodes[index] = t.record.Node
		}
	}
	return nodes
}

// seat is a rank's place in its site and on its node.
type seat struct{ inSite, onNode *wire.Seat }

func (c *Coordinator) seatOf(j *job, t *task) (inSite, onNode *wire.Seat) {
	if j.seats == nil {
		nodes := j.rankNodes()
		sites := make([]string, len(nodes))
		for rank, id := range nodes {
			if n := c.nodes[id]; n != nil {
				sites[rank] = n.record.Site
			}
		}
		inSites, onNodes := seatsAmong(sites), seatsAmong(nodes)
		for rank := range nodes {
			j.seats = append(j.seats, seat{inSites[rank], onNodes[rank]})
		}
	}
	s := j.seats[t.record.Index]
	return s.inSite, s.onNode
}

// seatsAmong groups the ranks that have the same place.
func seatsAmong[Place comparable](places []Place) []*wire.Seat {
	seats, last := make([]*wire.Seat, len(places)), map[Place]*wire.Seat{}
	for rank, place := range places {
		seats[rank] = &wire.Seat{Group: uint32(len(last))}
		if before := last[place]; before != nil {
			seats[rank].Group, seats[rank].Rank = before.Group, before.Rank+1
		}
		last[place] = seats[rank]
	}
	for rank, place := range places {
		seats[rank].Size = last[place].Rank + 1
	}
	return seats
}

// checkIn notes that a rank waits at its gate, and admits all once the last has come.
func (c *Coordinator) checkIn(a *attempt) {
	j := a.job
	switch a.task.record.Gate {
	case wire.Task_OPEN:
		// Its admission was lost with a session.
		c.admitRank(a)
		return
	case wire.Task_PREPARING:
		j.unready, a.task.record.Gate = j.unready-1, wire.Task_READY
		c.save(j, a.task, resultDelay)
	}
	if j.unready == 0 && !j.over {
		for rank := range j.attempts {
			c.admitRank(rank)
		}
	}
}

func (c *Coordinator) admitRank(a *attempt) {
	a.task.record.Gate = wire.Task_OPEN
	c.save(a.job, a.task, 0)
	orders := c.order(a.node)
	orders.Admitted = append(orders.Admitted, a.key.ID())
}
