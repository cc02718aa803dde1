package plan

import (
	"cmp"
	"slices"
)

// Further passes look at every node for every task and input. They are made up to fewLooks of those, and up to
// manyLooks if moving every edge's bytes would take more than heavyShare of the work.
const (
	fewLooks   = 1 << 18
	manyLooks  = 1 << 22
	heavyShare = 0.01
)

// allowedStretch is how much longer than the shortest a schedule may be for moving fewer bytes.
const allowedStretch = 0.02

// waits are the shares of the makespan that a task may wait for a cheaper node, one for each pass.
var waits = []float64{0.005, 0.03, 0.15}

// grace is the share of its wait that even a task with no time to spare is allowed.
const grace = 0.02

// outcome is a schedule, with the seconds that its transfers add up to.
type outcome struct {
	schedule         Schedule
	makespan, moving float64
}

// improve makes more schedules, in which tasks wait more and more for nodes that have their inputs. Of those that are
// about as short as the shortest, it returns the one that spends least time moving files.
func (pr *problem) improve(first Schedule, split *siteSplit) Schedule {
	if !pr.worthImproving() {
		return first
	}
	pr.survey()
	var outcomes []outcome
	shortest := outcome{makespan: never}
	note := func(s Schedule) {
		near, far := s.traffic(pr.workflow)
		o := outcome{s, s.Makespan(), float64(near)*pr.lan + float64(far)*pr.wan}
		if outcomes = append(outcomes, o); o.makespan < shortest.makespan {
			shortest = o
		}
	}
	note(first)
	homes := pr.homeNodes()
	try := func(split *siteSplit, limit func(task int32, end float64) float64) {
		p := pr.newPass(split)
		p.thrift = newThrift(p, homes, limit)
		note(p.run())
	}
	try(nil, func(_ int32, end float64) float64 { return end })
	for _, wait := range waits {
		try(split, func(task int32, end float64) float64 {
			return max(end+grace*wait*shortest.makespan, min(end+wait*shortest.makespan, shortest.makespan-pr.tails[task]))
		})
	}
	// Where short tasks of one rank come in runs, only waiting for as long as their level lasts keeps each run together.
	// A margin of their own length is for long tasks, which would pack badly.
	ends := pr.levelEnds(shortest.schedule)
	for _, margin := range []float64{0, 1 / pr.fastest} {
		try(split, func(task int32, _ float64) float64 {
			return min(ends[task], shortest.makespan-pr.tails[task]) - margin*pr.seconds[task]
		})
	}
	outcomes = slices.DeleteFunc(outcomes, func(o outcome) bool { return o.makespan > shortest.makespan*(1+allowedStretch) })
	return slices.MinFunc(outcomes, func(a, b outcome) int {
		return cmp.Or(cmp.Compare(a.moving, b.moving), cmp.Compare(a.makespan, b.makespan))
	}).schedule
}

func (pr *problem) worthImproving() bool {
	nodes := 0
	for _, site := range pr.platform.Sites {
		nodes += min(site.Nodes, len(pr.seconds))
	}
	// However few the nodes are, a pass costs about as much as with 8.
	looks := max(nodes, 8) * (len(pr.seconds) + pr.mentions)
	if nodes < 2 || looks > manyLooks {
		return false
	}
	moving := 0.0
	for _, e := range pr.edges {
		moving += e.bytes * max(pr.lan, pr.wan)
	}
	return moving > 0 && (looks <= fewLooks || moving > heavyShare*pr.work/pr.fastest)
}

// levelEnds returns, for each task, when the last of its level ends.
func (pr *problem) levelEnds(s Schedule) []float64 {
	ends := make([]float64, len(s))
	for level := range pr.levels.all {
		last := 0.0
		for _, task := range level {
			last = later(last, s[task].End)
		}
		for _, task := range level {
			ends[task] = last
		}
	}
	return ends
}

// homeNodes splits the graph among as many of the fastest nodes as its widest level could use.
func (pr *problem) homeNodes() []place {
	var nodes []place
	var powers []float64
	for i, slots := range pr.platform.fastestSlots(pr.levels.widest) {
		site := pr.platform.Sites[i]
		for node := 0; node*site.Slots < slots; node++ {
			nodes, powers = append(nodes, place{int32(i), int32(node)}), append(powers, float64(min(site.Slots, slots-node*site.Slots))*site.Speed)
		}
	}
	homes := make([]place, len(pr.seconds))
	for task, part := range pr.partition(pr.levels, powers) {
		homes[task] = nodes[part]
	}
	return homes
}
