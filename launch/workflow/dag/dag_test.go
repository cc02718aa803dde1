package dag_test

import (
	"slices"
	"strings"
	"testing"

	"gridfield/launch/workflow/dag"
)

func TestOrderAndKnots(t *testing.T) {
	edges := [][]int{{2, 1}, {2}, {}, {4}, {5}, {0, 4}}
	needs := func(node int) []int { return edges[node] }
	if order, cycle := dag.Order(len(edges), []int{0, 1}, needs); cycle != nil || !slices.Equal(order, []int{2, 1, 0}) {
		t.Errorf("order %v, cycle %v", order, cycle)
	}
	if _, cycle := dag.Order(len(edges), []int{3}, needs); !slices.Equal(cycle, []int{4, 5}) {
		t.Errorf("cycle %v", cycle)
	}
	if knots := dag.Knots(len(edges), needs); knots[4] != knots[5] || len(slices.Compact(slices.Sorted(slices.Values(knots)))) != 5 {
		t.Errorf("knots %v", knots)
	}
}

func TestDOTKeepsNamesAsText(t *testing.T) {
	g := dag.Graph{
		Files: []dag.File{{Name: `a"];\N&lt;`, Local: "a"}, {Name: "out", Path: "/out"}},
		Steps: []dag.Step{{Kind: "wc", Place: "F:1", SplitInputs: []int{0}, Outputs: []int{1}}, {Place: "F:3", Inputs: []int{1}, After: []int{0}}},
	}
	var got strings.Builder
	if err := g.WriteDOT(&got); err != nil || got.String() != `digraph workflow {
  f0 [label="a\"];\\N&amp;lt;", style=dashed];
  f1 [label="out"];
  s0 [shape=box, label="wc\nF:1"];
  f0 -> s0 [style=bold, label="each"];
  s0 -> f1;
  s1 [shape=box, label="task\nF:3"];
  f1 -> s1;
  s0 -> s1 [style=dotted];
}
` {
		t.Errorf("%v\n%s", err, &got)
	}
}
