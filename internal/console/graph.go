package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"gridfield/client"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// A graph has at most this many columns, and boxes in each. Beyond that, steps share a box.
const (
	maxColumns = 40
	maxRows    = 10
)

// The measures of a graph, in pixels.
const (
	boxWidth, boxHeight = 188, 62
	columnGap, rowGap   = 52, 14
	boxLabel            = 22
)

// box stands for some steps that are equally far from the start.
type box struct {
	client.Tally
	X, Y  int
	Label string
	// Rule is empty if its steps have several.
	Rule  string
	steps []int
	// needs has the numbers of the boxes that it waits for.
	needs map[int]bool
}

type graph struct {
	Place         place
	Boxes         []*box
	Edges         []string
	Width, Height int
	Steps         int
}

func (s *Server) graph(r *http.Request) (view, error) {
	j, err := s.jobOf(r)
	if err != nil {
		return view{}, err
	}
	steps, err := s.cluster.Steps(r.Context(), j.ID)
	g := graphOf(steps)
	g.Place = placeOf(r)
	return view{template: "graph", data: g, Every: whileActive(j)}, err
}

func (s *Server) stepsInBox(ctx context.Context, id client.JobID, number int) (label string, _ []int, _ error) {
	steps, err := s.cluster.Steps(ctx, id)
	boxes := graphOf(steps).Boxes
	if number >= len(boxes) {
		return "", nil, cmp.Or[error](err, wire.Faultf(wire.Fault_NOT_FOUND, "the graph has no such box"))
	}
	return boxes[number].Label, boxes[number].steps, nil
}

// columnsOf puts each step to the right of all that it needs. In a very deep graph, neighbouring columns are merged.
func columnsOf(steps []client.StepInfo) [][]int {
	depths, deepest := make([]int, len(steps)), -1
	for i, step := range steps {
		for _, need := range step.Needs {
			depths[i] = max(depths[i], depths[need]+1)
		}
		deepest = max(deepest, depths[i])
	}
	columns := make([][]int, min(deepest+1, maxColumns))
	for i, depth := range depths {
		column := depth * len(columns) / (deepest + 1)
		columns[column] = append(columns[column], i)
	}
	return columns
}

// groupsOf parts a column as finely as fits: by step, by rule, by kind, or not at all.
func groupsOf(steps []client.StepInfo, column []int) [][]int {
	for _, keyOf := range []func(int) string{strconv.Itoa, func(i int) string { return steps[i].Rule }, func(i int) string { return steps[i].Kind }} {
		var groups [][]int
		places := map[string]int{}
		for _, i := range column {
			key := keyOf(i)
			if _, known := places[key]; !known {
				if places[key], groups = len(groups), append(groups, nil); len(groups) > maxRows {
					break
				}
			}
			groups[places[key]] = append(groups[places[key]], i)
		}
		if len(groups) <= maxRows {
			return groups
		}
	}
	return [][]int{column}
}

func boxOf(steps []client.StepInfo, group []int) *box {
	first := steps[group[0]]
	b := &box{steps: group, needs: map[int]bool{}, Label: names.Quote(cmp.Or(first.Output, first.Rule)), Rule: names.Quote(first.Rule)}
	for _, i := range group {
		s := steps[i]
		b.Tasks, b.Running, b.Succeeded = b.Tasks+s.Tasks, b.Running+s.Running, b.Succeeded+s.Succeeded
		b.Failed, b.Stopped, b.UpToDate = b.Failed+s.Failed, b.Stopped+s.Stopped, b.UpToDate+s.UpToDate
		if s.Rule != first.Rule {
			b.Rule = ""
		}
	}
	if len(group) > 1 {
		more := " +" + number(len(group)-1)
		b.Label = shorten(b.Label, boxLabel-len(more)) + more
	}
	return b
}

func graphOf(steps []client.StepInfo) graph {
	g, homes := graph{Steps: len(steps)}, make([]int, len(steps))
	var columns [][]*box
	for _, column := range columnsOf(steps) {
		first := len(g.Boxes)
		for _, group := range groupsOf(steps, column) {
			for _, i := range group {
				homes[i] = len(g.Boxes)
			}
			g.Boxes = append(g.Boxes, boxOf(steps, group))
		}
		for _, i := range column {
			for _, need := range steps[i].Needs {
				if homes[need] < first {
					g.Boxes[homes[i]].needs[homes[need]] = true
				}
			}
		}
		columns = append(columns, slices.Clone(g.Boxes[first:]))
		g.Height = max(g.Height, (len(g.Boxes)-first)*(boxHeight+rowGap)-rowGap)
	}
	g.Width = len(columns)*(boxWidth+columnGap) - columnGap
	for x, column := range columns {
		g.arrange(x, column)
	}
	return g
}

// arrange puts each box of a column near those that it needs, so that few edges cross.
func (g *graph) arrange(x int, column []*box) {
	pull := func(b *box) (y int) {
		for need := range b.needs {
			y += g.Boxes[need].Y
		}
		return y / max(1, len(b.needs))
	}
	slices.SortStableFunc(column, func(a, b *box) int { return pull(a) - pull(b) })
	top := (g.Height + rowGap - len(column)*(boxHeight+rowGap)) / 2
	for y, b := range column {
		b.X, b.Y = x*(boxWidth+columnGap), top+y*(boxHeight+rowGap)
		// The nearest are enough to show the shape, and keep a dense graph's page small.
		needs := slices.Sorted(maps.Keys(b.needs))
		for _, need := range needs[max(0, len(needs)-2*maxRows):] {
			g.Edges = append(g.Edges, edge(g.Boxes[need], b))
		}
	}
}

func edge(from, to *box) string {
	x, y, endX, endY := from.X+boxWidth, from.Y+boxHeight/2, to.X, to.Y+boxHeight/2
	if endX-x == columnGap {
		return fmt.Sprintf("M%d %dC%d %[2]d %[3]d %[5]d %[4]d %[5]d", x, y, x+columnGap/2, endX, endY)
	}
	// One that passes over a column goes below its start, where it is not taken for an edge of that column's box.
	under := from.Y + boxHeight + rowGap/2
	return fmt.Sprintf("M%d %dC%d %[2]d %[3]d %[4]d %[5]d %[4]dH%[6]dC%[7]d %[4]d %[7]d %[9]d %[8]d %[9]d",
		x, y, x+columnGap/2, under, x+columnGap, endX-columnGap, endX-columnGap/2, endX, endY)
}

func (b *box) Short() string  { return shorten(b.Label, boxLabel) }
func (b *box) Bar() []segment { return tallyBar(b.Tally) }

// State is the class of the box.
func (b *box) State() string {
	switch {
	case b.Failed > 0:
		return "failed"
	case b.Running > 0:
		return "running"
	case b.UpToDate == b.Tasks:
		return "fresh"
	case b.UpToDate+b.Succeeded == b.Tasks:
		return "done"
	case b.Stopped > 0:
		return "stopped"
	}
	return "waiting"
}

// Summary counts the box's tasks by state.
func (b *box) Summary() string {
	var counts []string
	waiting := b.Tasks - b.Failed - b.Running - b.Stopped - b.Succeeded - b.UpToDate
	states := []string{"failed", "running", "stopped", "done", "up to date", "not started"}
	for i, n := range []int{b.Failed, b.Running, b.Stopped, b.Succeeded, b.UpToDate, waiting} {
		if n > 0 {
			counts = append(counts, number(n)+" "+states[i])
		}
	}
	return strings.Join(counts, ", ")
}

func (b *box) ShortSummary() string { return shorten(b.Summary(), boxLabel+6) }

func (*box) Width() int    { return boxWidth }
func (*box) Height() int   { return boxHeight }
func (*box) BarWidth() int { return boxWidth - 24 }
