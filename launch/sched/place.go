package sched

import (
	"cmp"
	"time"
)

// outcome is what came of looking for nodes.
type outcome int

const (
	started outcome = iota
	noRoom
	// awaitingData has room, but not yet beside its data.
	awaitingData
)

// shape is a request that does not depend on whose it is.
type shape struct {
	task           room
	ranks, perNode int
	view           view
	site           string
}

func (p *planner) start(j *Job, v view) outcome {
	x := p.indexOf(j.Site)
	if x.slots[v]/j.need().slots < j.ranks() || !x.most[1][v].covers(j.need()) {
		return noRoom
	}
	wanted := shape{j.need(), j.ranks(), j.perNode(), v, j.Site}
	if p.unmet[wanted] && j.Subjobs == nil {
		return noRoom
	}
	if j.gang != nil {
		return p.startGang(j, wanted)
	}
	if p.startNear(j, v) {
		return started
	}
	if j.anywhere.peek() == nil && j.movable.peek() == nil {
		return noRoom
	}
	n := x.emptiest(j, v)
	if n == nil {
		return p.fail(j, wanted)
	}
	if w := j.anywhere.peek(); w != nil {
		j.idleSince = time.Time{}
		p.place(j, j.take(w), n)
		return started
	}
	return p.startFar(j, v, n)
}

// fail spares later jobs the same search, unless it failed for a reason of the job's own.
func (p *planner) fail(j *Job, wanted shape) outcome {
	if !j.resting && j.hosts() == nil && j.Subjobs == nil {
		if p.unmet == nil {
			p.unmet = map[shape]bool{}
		}
		p.unmet[wanted] = true
	}
	return noRoom
}

func (p *planner) place(j *Job, index int, n *node) {
	p.occupy(n, j, p.now)
	p.placements = append(p.placements, Placement{j, index, n.id, p.now})
}

func (p *planner) startNear(j *Job, v view) bool {
	t := &j.turn
	if t.begun != p.passes {
		t.begun, t.near = p.passes, p.nearWithRoom(j, v)
	}
	for len(t.near) > 0 {
		n := t.near[0]
		t.near = t.near[1:]
		if w := j.nextFor(n.id, len(p.nodes)); w != nil && n.roomFor(j, v).covers(j.need()) {
			t.near, j.idleSince = append(t.near, n), time.Time{}
			p.place(j, j.take(w), n)
			return true
		}
	}
	return false
}

// nearWithRoom returns the nodes that the job's tasks name and that have room, the emptiest first.
// It goes through whichever of the two sets is smaller.
func (s *Scheduler) nearWithRoom(j *Job, v view) []*node {
	var near []*node
	x := s.indexOf(j.Site)
	switch {
	case j.resting:
		// The index counts its own slots as free, so it would pile its tasks on one node.
		return x.emptiestFew(j, v, len(s.nodes))
	case len(j.near) == 0:
		return nil
	case len(j.near) < x.open[v]:
		for id := range j.near {
			if n := s.nodes[id]; n != nil && n.rooms[v].slots > 0 && j.mayUse(n) && j.isNear(n) {
				near = append(near, n)
			}
		}
	default:
		for n := range x.withRoom(j.need(), v) {
			if j.isNear(n) {
				near = append(near, n)
			}
		}
	}
	return byRoom(near, j, v)
}

func (p *planner) startFar(j *Job, v view, emptiest *node) outcome {
	if j.idleSince.IsZero() {
		j.idleSince = p.now
	}
	w := j.movable.peek()
	if due := j.idleSince.Add(min(p.LocalityWait, cmp.Or(w.patience, p.LocalityWait))); due.After(p.now) {
		p.planAgain(due)
		return awaitingData
	}
	n := p.closest(j, v, w.near, emptiest)
	p.place(j, j.take(w), n)
	return started
}
