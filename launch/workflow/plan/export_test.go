package plan

import "slices"

// HEFTWithCosts runs HEFT with each task's length at each site given. It also returns the ranks.
func HEFTWithCosts(w *Workflow, p *Platform, costs [][]float64) (Schedule, []float64, error) {
	g, err := prepare(w, p)
	if err != nil {
		return nil, nil, err
	}
	ranks := g.ranks(p.means())
	length := func(task int32, site int) float64 { return costs[task][site] }
	return heft(g, p, ranks, length, func(int) float64 { return slices.Min(slices.Concat(costs...)) }), ranks, nil
}

// HEFTOrder returns the order in which HEFT takes a sound workflow's tasks.
func HEFTOrder(w *Workflow, p *Platform) []int32 {
	g, _ := newGraph(w)
	return byExactRank(g.order, g.ranks(p.means()))
}

// OnePass plans as Adaptive does, or with Split as Hierarchical does, a workflow that is too large for further passes.
type OnePass struct{ Split bool }

func (o OnePass) Plan(w *Workflow, p *Platform) (Schedule, error) {
	problem, err := newProblem(w, p)
	if err != nil {
		return nil, err
	}
	if o.Split {
		return problem.newPass(problem.splitAmongSites()).run(), nil
	}
	return problem.newPass(nil).run(), nil
}
