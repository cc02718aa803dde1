package sched

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gridfield/internal/names"
)

// firstHold is how long a site's idle slots are at first kept for a job that waits for another site.
const firstHold = 2 * time.Second

// Subjob is a run of a gang's ranks that has a site and a need of memory of its own. With no site, any will do.
// No node gets more than PerNode of them, if that is set.
type Subjob struct {
	Site          string
	Size, PerNode int
	Memory        int64
}

func (sub Subjob) mayUse(n *node) bool { return sub.Site == "" || sub.Site == n.site }

// needOn returns what a task takes on a node: the most of any subjob that may be there.
func (j *Job) needOn(n *node) room {
	need := j.need()
	for _, sub := range j.Subjobs {
		if sub.mayUse(n) {
			need.memory = max(need.memory, sub.Memory)
		}
	}
	return need
}

// dealSubjobs deals first to those that have the least choice: of site, and then of how their ranks are grouped.
func (d *dealer) dealSubjobs(subjobs []Subjob, nodes []*node) []*node {
	dealt, order := make([][]*node, len(subjobs)), make([]int, len(subjobs))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(subjobs[b].Site, subjobs[a].Site), subjobs[b].PerNode-subjobs[a].PerNode)
	})
	for _, i := range order {
		if dealt[i] = d.dealSubjob(subjobs[i], nodes); dealt[i] == nil {
			return nil
		}
	}
	return slices.Concat(dealt...)
}

// dealSubjob goes by the nodes' room and not their order, so that a job which was found to fit also starts.
func (d *dealer) dealSubjob(sub Subjob, nodes []*node) []*node {
	usable := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !sub.mayUse(n) })
	left := func(n *node) int { return d.holds(n) - d.taken[n] }
	if sub.PerNode == 0 {
		// Go on round the nodes from where the subjobs before it stopped.
		slices.SortStableFunc(usable, func(a, b *node) int { return cmp.Or(d.taken[a]-d.taken[b], left(b)-left(a), a.leaf-b.leaf) })
		return d.round(usable, sub.Size, 1)
	}
	// The tightest fit leaves the larger gaps to the subjobs after it.
	slices.SortStableFunc(usable, func(a, b *node) int { return cmp.Or(left(a)-left(b), a.leaf-b.leaf) })
	d.dealt = nil
	for _, n := range usable {
		if d.give(n, min(sub.PerNode, sub.Size-len(d.dealt))); len(d.dealt) == sub.Size {
			return d.dealt
		}
	}
	return nil
}

// fitsSubjobs refuses a job with a subjob that could not start even by itself.
func (s *Scheduler) fitsSubjobs(j *Job, size func(*node) room, which string) error {
	for i, sub := range j.Subjobs {
		alone := j.alone(sub)
		d := dealer{job: alone, holds: func(n *node) int { return size(n).holds(alone.need()) }, taken: map[*node]int{}}
		alone.gang.PerNode = 0
		err := s.fitsNodes(alone, size, which+alone.where())
		if err == nil && d.dealSubjob(sub, s.indexOf(sub.Site).nodes) == nil {
			err = overLimit("it needs %s%s with room for %s each; see: gf nodes",
				names.Count((sub.Size-1)/max(1, sub.PerNode)+1, "node"), alone.where(), names.Count(sub.PerNode, "rank"))
		}
		if err != nil {
			return fmt.Errorf("subjob %d: %w", i, err)
		}
	}
	return nil
}

// alone returns a subjob as a job of its own.
func (j *Job) alone(sub Subjob) *Job {
	return &Job{CPUs: j.CPUs, Memory: sub.Memory, Site: sub.Site, gang: &Gang{Size: sub.Size, PerNode: sub.PerNode}}
}

// truce keeps a site that cannot supply its share from idling the others. A site whose share has been free
// for longer than hold is given back. Once the awaited sites are free it is claimed again, for twice as long,
// so that in the end the job outlasts the tasks in its way.
type truce struct {
	hold      time.Duration
	freeSince map[string]time.Time
	yielded   map[string]bool
}

// parley keeps the truce of the reservation's job.
func (p *planner) parley(r *reservation) {
	t := &r.job.truce
	if t.hold == 0 {
		*t = truce{hold: firstHold, freeSince: map[string]time.Time{}, yielded: map[string]bool{}}
	}
	busy := map[string]bool{}
	for _, part := range r.parts {
		n := part.node
		busy[n.site] = busy[n.site] || n.free().holds(r.job.needOn(n)) < part.ranks
	}
	awaited := slices.ContainsFunc(r.parts, func(part part) bool { return busy[part.node.site] && !t.yielded[part.node.site] })
	if len(t.yielded) > 0 && (!awaited || r.sure) {
		t.hold *= 2
		clear(t.yielded)
		clear(t.freeSince)
	}
	for site, isBusy := range busy {
		if isBusy || r.sure {
			delete(t.freeSince, site)
			continue
		} else if t.freeSince[site].IsZero() {
			t.freeSince[site] = p.now
		}
		if due := t.freeSince[site].Add(t.hold); due.After(p.now) {
			p.planAgain(due)
		} else {
			t.yielded[site] = true
		}
	}
	p.setReservation(r)
}
