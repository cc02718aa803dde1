package plan

import (
	"math"
	"slices"
)

// guessWeight is what a byte that may have to move counts, beside one that must.
const guessWeight = 0.5

// place is a node of a site.
type place struct{ site, node int32 }

// thrift moves a pass's tasks to nodes where they cost fewer bytes.
type thrift struct {
	*pass
	homeNodes []place
	// limit returns how late a task may end that could end at end.
	limit func(task int32, end float64) float64
	// holders has the nodes that have each file, its writer's first.
	holders [][]place
	// costs has, by site and node, the seconds of moving files that the task at hand would cause there.
	costs [][]float64
}

func newThrift(p *pass, homes []place, limit func(task int32, end float64) float64) *thrift {
	t := &thrift{pass: p, homeNodes: homes, limit: limit, holders: make([][]place, len(p.files))}
	for _, site := range p.pools {
		t.costs = append(t.costs, make([]float64, site.nodes))
	}
	return t
}

// cheapest returns the opening that moves least among those that end soon enough after best.
func (t *thrift) cheapest(task int32, best choice) choice {
	t.price(task)
	limit := max(best.end, t.limit(task, best.end))
	least := t.costs[best.site][best.slot/t.pools[best.site].perNode]
	for site, costs := range t.costs {
		length := t.seconds[task] / t.pools[site].speed
		for node, cost := range costs {
			if cost >= least {
				continue
			}
			if o := t.pools[site].scanNode(int32(node), t.inputs.on(site, int32(node)), length); o.start+length <= limit {
				best, least = choice{o, site, o.start + length}, cost
			}
		}
	}
	t.hold(task, place{int32(best.site), best.slot / t.pools[best.site].perNode})
	return best
}

// price counts the inputs that a node lacks. For the outputs it can only guess: the further from the task's home,
// the likelier that their readers are elsewhere.
func (t *thrift) price(task int32) {
	home := t.homeNodes[task]
	for site, costs := range t.costs {
		lacking := 0.0
		for _, file := range t.workflow.Tasks[task].Inputs {
			lacking += t.fetch(file, int32(site))
		}
		for node := range costs {
			away := t.wan
			if distance := math.Abs(float64(int32(node) - home.node)); int32(site) == home.site {
				away = t.lan * distance / (distance + 1)
			}
			costs[node] = lacking + max(0, t.levels.shipped[task])*away*guessWeight
		}
	}
	for _, file := range t.workflow.Tasks[task].Inputs {
		for _, holder := range t.holders[file] {
			t.costs[holder.site][holder.node] -= t.fetch(file, holder.site)
		}
	}
}

// fetch returns the seconds that a file takes to reach a node of a site from its writer.
func (t *thrift) fetch(file, site int32) float64 {
	switch holders := t.holders[file]; {
	case len(holders) == 0:
		return 0
	case holders[0].site == site:
		return float64(t.workflow.Sizes[file]) * t.lan
	}
	return float64(t.workflow.Sizes[file]) * t.wan
}

func (t *thrift) hold(task int32, at place) {
	for _, file := range t.workflow.Tasks[task].Inputs {
		if holders := t.holders[file]; len(holders) > 0 && !slices.Contains(holders, at) {
			t.holders[file] = append(holders, at)
		}
	}
	for _, file := range t.workflow.Tasks[task].Outputs {
		t.holders[file] = []place{at}
	}
}
