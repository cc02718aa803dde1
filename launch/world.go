package launch

import (
	"gridfield/internal/wire"
	"gridfield/launch/pmi"
	"gridfield/launch/tree"
	"gridfield/meta/state"
)

// world is what the leader knows of a job's use of PMI. A new leader learns it from the nodes, and from the records of finished ranks.
type world struct {
	spoken   bool
	barriers pmi.Barriers
	// release is the last barrier that was complete, for a node that lost it with its session.
	release *tree.Attachment
}

var (
	errRankRestarted = wire.Faultf(wire.Fault_UNAVAILABLE, "it failed as the job began, and a rank of an MPI job cannot start again alone")
	errPutsLost      = wire.Faultf(wire.Fault_UNAVAILABLE, "it was lost along with the leader, and other ranks wait for what it put into PMI")
)

// coupled reports whether the ranks depend on each other, so that none can fail or run again by itself.
func (j *job) coupled() bool {
	return (j.world.spoken || j.plan.Spec.Mpi || j.layout.Subjobs != nil) && j.layout.Tasks() > 1
}

func (c *Coordinator) hearWorlds(n *node, worlds map[uint64]*wire.World) {
	for id, news := range worlds {
		if j := c.jobs[id]; c.loaded[j] && !j.over && news.GetRound() == j.record.Round {
			c.hearWorld(n, j, news)
		}
	}
}

func (c *Coordinator) hearWorld(n *node, j *job, news *wire.World) {
	w := &j.world
	if news.GetSpoken() && !w.spoken {
		w.spoken = true
		c.reviewEarlyFailures(j)
		c.recallRanks(j)
	}
	complete := w.barriers.Hear(n.record.Id, news, j.layout.Tasks())
	switch rank, deserted := w.barriers.Deserter(); {
	case news.GetAbortCode() != 0:
		c.end(j, &wire.EndJob{State: wire.Job_FAILED, ExitCode: news.AbortCode})
	case deserted:
		c.abort(j, wire.Faultf(wire.Fault_INVALID, "rank %d exited while the others wait for it in MPI", rank))
	case complete != nil:
		c.release(j, complete)
	case w.barriers.Missed(news):
		c.roster.Tree.Send(w.releaseTo(n))
	}
	c.checkOwedPuts(j)
}

func (c *Coordinator) recallRanks(j *job) {
	if !j.resumed {
		return
	}
	c.view(j, func(tx *state.Tx) {
		for rank := range tx.Tasks(j.record, 0) {
			j.world.barriers.Recall(rank)
		}
	})
}

// checkWorlds is for when a node may have lost what it knew.
func (c *Coordinator) checkWorlds() {
	for j := range c.loaded {
		c.checkOwedPuts(j)
	}
}

// checkOwedPuts ends a job that waits for puts of which no copy is left.
func (c *Coordinator) checkOwedPuts(j *job) {
	for _, rank := range j.world.barriers.Owed() {
		if n := c.nodes[rank.Node]; n == nil || n.down || n.record.Incarnation != rank.Incarnation {
			c.abort(j, wire.Blame(rank.NodeName, errPutsLost))
		}
	}
}

// reviewEarlyFailures ends a job that had lost a rank by the time that it turned out to use MPI.
func (c *Coordinator) reviewEarlyFailures(j *job) {
	if !j.coupled() {
		return
	}
	if j.failure != nil {
		c.end(j, &wire.EndJob{State: wire.Job_FAILED, ExitCode: j.failure.Outcome.ExitCode})
	}
	for _, t := range j.tasks {
		if t.setbacks > 0 || t.record.Failures > 0 {
			c.abort(j, t.failure(errRankRestarted))
		}
	}
}

// release does not wait for a flush, since it rests on nothing that is committed.
func (c *Coordinator) release(j *job, barrier *wire.Barrier) {
	var err error
	if j.world.release, err = tree.AttachOrders(&wire.Orders{Releases: map[uint64]*wire.Barrier{j.record.Id: barrier}}); err != nil {
		c.abort(j, err)
		return
	}
	deliveries := make([]tree.Delivery, 0, len(j.informed))
	for n := range j.informed {
		deliveries = append(deliveries, j.world.releaseTo(n))
	}
	c.roster.Tree.Send(deliveries...)
}

func (w *world) releaseTo(n *node) tree.Delivery {
	return tree.Delivery{Session: n.session, Attachments: []*tree.Attachment{w.release}}
}
