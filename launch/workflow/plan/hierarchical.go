package plan

import (
	"cmp"
	"slices"
)

// Hierarchical splits the graph among the sites, cutting few bytes, and plans each site's part as Adaptive does.
// Parts wait for each other, so they are planned side by side, and a task leaves a site that would hold it up.
type Hierarchical struct{}

// Plan implements Planner.
func (Hierarchical) Plan(w *Workflow, p *Platform) (Schedule, error) {
	problem, err := newProblem(w, p)
	if err != nil {
		return nil, err
	}
	split := problem.splitAmongSites()
	return problem.improve(problem.newPass(split).run(), split), nil
}

const (
	// wanWeight is how many seconds a task with time to spare will wait to save one on the WAN, which all tasks share.
	wanWeight = 20
	// spareShare is how much of its spare time it will use for that. The rest is for the tasks that follow it.
	spareShare = 0.1
)

// siteSplit gives each task a home site.
type siteSplit struct {
	homes []int32
	// kept has the bytes of each task's heaviest edge to a child with the same home.
	kept []float64
	// tails are as the problem's, but allow for transfers, which a task away from its children makes likelier.
	tails []float64
}

// splitAmongSites returns nil if there is nothing to split.
func (pr *problem) splitAmongSites() *siteSplit {
	if len(pr.platform.Sites) == 1 || len(pr.seconds) == 0 {
		return nil
	}
	pr.survey()
	powers := make([]float64, len(pr.platform.Sites))
	for site, slots := range pr.platform.fastestSlots(pr.levels.widest) {
		powers[site] = float64(slots) * pr.platform.Sites[site].Speed
	}
	s := &siteSplit{homes: pr.partition(pr.levels, powers), kept: make([]float64, len(pr.seconds))}
	for task, home := range s.homes {
		for _, e := range pr.parents(int32(task)) {
			if s.homes[e.parent] == home {
				s.kept[e.parent] = later(s.kept[e.parent], e.bytes)
			}
		}
	}
	_, perByte := pr.platform.means()
	s.tails = pr.tailsAt(perByte)
	return s
}

// fastestSlots returns how many of the fastest slots, up to wanted, each site has.
func (p *Platform) fastestSlots(wanted int) []int {
	bySpeed, slots := make([]int, len(p.Sites)), make([]int, len(p.Sites))
	for site := range bySpeed {
		bySpeed[site] = site
	}
	slices.SortStableFunc(bySpeed, func(a, b int) int { return cmp.Compare(p.Sites[b].Speed, p.Sites[a].Speed) })
	for _, site := range bySpeed {
		slots[site] = min(wanted, p.Sites[site].Nodes*p.Sites[site].Slots)
		wanted -= slots[site]
	}
	return slots
}

// claim is the site that has the best claim on a task, and the bytes that would cross the WAN if it ran elsewhere.
type claim struct {
	site  int
	bytes float64
}

// claimOn returns a task's home, unless its heaviest input was made elsewhere after all and outweighs its ties there.
func (p *pass) claimOn(task int32) claim {
	home, other := claim{int(p.split.homes[task]), p.split.kept[task]}, claim{}
	for _, e := range p.parents(task) {
		if site := int(p.schedule[e.parent].Site); site == home.site {
			home.bytes += e.bytes
		} else if e.bytes > other.bytes {
			other = claim{site, e.bytes}
		}
	}
	if other.bytes > home.bytes {
		return claim{other.site, other.bytes - home.bytes}
	}
	return claim{home.site, home.bytes - other.bytes}
}

// loyalty returns how much sooner than at end another site must end a task, to take it from one that claims it. That
// grows with the bytes at stake, but is only a share of the time that the task has to spare.
func (p *pass) loyalty(task int32, c claim, end float64) float64 {
	spare := p.horizon - end - p.split.tails[task]
	if spare <= 0 {
		return 0
	}
	return sooner(wanWeight*c.bytes*p.wan, spareShare*spare)
}
