package console

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gridfield/client"
)

func TestGraphHasEveryStepOnceAndStaysSmall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steps := make([]client.StepInfo, rapid.IntRange(1, 300).Draw(t, "steps"))
		reach, rules := rapid.IntRange(1, 300).Draw(t, "reach"), rapid.IntRange(1, 30).Draw(t, "rules")
		for i := range steps {
			steps[i] = client.StepInfo{Rule: fmt.Sprint(i % rules), Kind: fmt.Sprint(i % 13), Tally: client.Tally{Tasks: 2}}
			if i > 0 {
				steps[i].Needs = rapid.SliceOfN(rapid.IntRange(max(0, i-reach), i-1), reach%2, 3).Draw(t, "needs")
			}
		}
		g, homes, corners := graphOf(steps), map[int]*box{}, map[[2]int]bool{}
		for _, b := range g.Boxes {
			for _, step := range b.steps {
				homes[step] = b
			}
			if corners[[2]int{b.X, b.Y}] || b.Y < 0 || b.X+boxWidth > g.Width || b.Y+boxHeight > g.Height || b.Tasks != 2*len(b.steps) || !slices.IsSorted(b.steps) {
				t.Fatalf("%+v is misplaced or miscounted", b)
			}
			corners[[2]int{b.X, b.Y}] = true
		}
		if len(homes) != len(steps) || len(g.Boxes) > maxColumns*maxRows {
			t.Fatalf("%d boxes have %d of %d steps", len(g.Boxes), len(homes), len(steps))
		}
		for i, step := range steps {
			for _, need := range step.Needs {
				if homes[need].X > homes[i].X || homes[need].X < homes[i].X && !homes[i].needs[slices.Index(g.Boxes, homes[need])] {
					t.Fatalf("step %d does not follow step %d", i, need)
				}
			}
		}
	})
}

func manyRuns() map[string][]run {
	runs := map[string][]run{}
	for i := range 100_000 {
		node, start := fmt.Sprint("n", i%4), float64(i/8)
		runs[node] = append(runs[node], run{index: i, kind: "local", start: start, end: start + 1})
	}
	runs["n2"][777].kind = "failed"
	return runs
}

func TestTimelineSumsManyTasksAndHidesNoFailure(t *testing.T) {
	whole := timelineOf(place{query: url.Values{}}, manyRuns())
	for _, l := range whole.Lanes {
		failed := slices.ContainsFunc(l.Shapes, func(s shape) bool { return s.Class == "failed" })
		if l.Bars != nil || l.Tasks != 25_000 || l.Tracks != 2 || failed != (l.Node == "n2") {
			t.Errorf("lane %+v", l)
		}
	}
	zoomed := timelineOf(place{query: url.Values{"from": {"388100"}, "to": {"388900"}}}, manyRuns())
	if len(whole.Lanes) != 4 || zoomed.Summed || zoomed.Kinds["failed"] != 1 || zoomed.Kinds["local"] != 7 || len(zoomed.Lanes[2].Bars) != 2 {
		t.Errorf("zoomed in: %+v", zoomed)
	}
}

func TestMapOfManyFragmentsHidesNoneThatIsMissing(t *testing.T) {
	rows := make([]fragmentRow, 10_000)
	for i := range rows {
		rows[i].Nodes = []string{"n10", "n2"}[:1+i%2]
	}
	rows[40].Problem, rows[41].Problem, rows[9999].Problem = client.Missing, client.Short, client.Short
	m := mapOf(place{query: url.Values{}}, rows)
	const want = "[{done M0 0.5h1M2 0.5h247} {failed M1 0.5h1} {held M249 0.5h1}] [{n2 5000 [{stored half M0 0.5h250}]} {n10 10000 [{stored M0 0.5h250}]}]"
	if got := fmt.Sprint(m.Health, m.Nodes); got != want {
		t.Errorf("got %s", got)
	}
}

func TestLargeSiteListsOnlyTheNodesInTrouble(t *testing.T) {
	nodes := make([]client.Node, 1000)
	for i := range nodes {
		nodes[i] = client.Node{Name: fmt.Sprint("n", i), State: client.NodeUp, Slots: 2}
	}
	nodes[900].State, nodes[7].Disks = client.NodeDown, []client.Disk{{Trouble: "read-only"}}
	if s := sitesOf(nodes)[0]; len(s.Tiles) != 1000 || s.Slots != 1998 || len(s.Listed) != 2 || s.Listed[0].Name != "n7" || s.Listed[1].Name != "n900" {
		t.Errorf("%d tiles, %d slots, and listed: %+v", len(s.Tiles), s.Slots, s.Listed)
	}
}
