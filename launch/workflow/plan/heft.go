package plan

import (
	"cmp"
	"slices"
)

// HEFT is Heterogeneous Earliest Finish Time (Topcuoglu, Hariri and Wu, 2002). It takes tasks by falling upward
// rank, and gives each the slot on which it ends first, between two earlier tasks if it fits there.
type HEFT struct{}

// Plan implements Planner.
func (HEFT) Plan(w *Workflow, p *Platform) (Schedule, error) {
	g, err := prepare(w, p)
	if err != nil {
		return nil, err
	}
	length := func(task int32, site int) float64 { return g.seconds[task] / p.Sites[site].Speed }
	shortest := func(site int) float64 { return g.shortest / p.Sites[site].Speed }
	return heft(g, p, g.ranks(p.means()), length, shortest), nil
}

func prepare(w *Workflow, p *Platform) (*graph, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	return newGraph(w)
}

// heft takes any costs: the length of each task at each site, and the least of those at each site.
func heft(g *graph, p *Platform, ranks []float64, length func(task int32, site int) float64, shortest func(site int) float64) Schedule {
	sites := make([]timelines, len(p.Sites))
	for i, site := range p.Sites {
		sites[i] = newTimelines(site, len(ranks), shortest(i))
	}
	schedule, inputs := make(Schedule, len(ranks)), newArrivals(p)
	for _, task := range byExactRank(g.order, ranks) {
		inputs.gather(g.parents(task), schedule)
		best := choice{end: never}
		for i := range sites {
			site, seconds := &sites[i], length(task, i)
			if host := inputs.host(i); host != nobody {
				best.consider(i, site.scanNode(host, inputs.on(i, host), seconds), seconds)
			}
			if ready := inputs.anywhere(i); ready+seconds < best.end {
				best.consider(i, site.scan(0, int32(len(site.free)), ready, seconds), seconds)
			}
		}
		sites[best.site].take(best.opening, best.end)
		schedule[task] = sites[best.site].booking(best.site, best.opening, best.end)
	}
	return schedule
}

// choice is an opening at a site, and when the task would end there.
type choice struct {
	opening
	site int
	end  float64
}

func (c *choice) consider(site int, o opening, length float64) {
	if end := o.start + length; end < c.end {
		*c = choice{o, site, end}
	}
}

// byExactRank keeps ties in order, since a parent that takes no time can tie with its child.
func byExactRank(order []int32, ranks []float64) []int32 {
	type entry struct {
		rank        float64
		place, task int32
	}
	entries := make([]entry, len(order))
	for i, task := range order {
		entries[i] = entry{ranks[task], int32(i), task}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(b.rank, a.rank), int(a.place-b.place)) })
	sorted := make([]int32, len(order))
	for i, e := range entries {
		sorted[i] = e.task
	}
	return sorted
}
