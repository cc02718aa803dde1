package workflow

import (
	"cmp"
	"slices"
	"time"

	"gridfield/internal/wire"
	"gridfield/launch/workflow/plan"
)

// What is assumed of a task that nothing is known of.
const (
	unknownRun   = time.Second
	unknownBytes = 1 << 20
	// maxWanted is how many nodes are named for an output's further copies.
	maxWanted  = 3
	maxReaders = 16
)

// Guide is a plan, as the tasks that are left consult it.
type Guide struct {
	hints []Hint
	// readers has, for each fragment that is to be made, the nodes that are to read it most.
	readers [][]reader
	// firstPart numbers each file's fragments among all that are made.
	firstPart []int32
}

type reader struct{ node, reads uint32 }

// Hint is what the plan says of a task.
type Hint struct {
	// Order is its place among the tasks by their planned starts, from 1.
	Order int
	Node  uint32
	// Bytes is what it is expected to write.
	Bytes int64
}

// Hint returns a task's.
func (g *Guide) Hint(task int) Hint { return g.hints[task] }

// Wanted returns the nodes whose tasks will read a task's outputs, for each output.
func (r *Run) Wanted(g *Guide, task int) [][]uint32 {
	s, fragment := r.stepOf(task)
	wanted := make([][]uint32, len(s.Outputs))
	for i, output := range s.Outputs {
		readers := g.readers[int(g.firstPart[output])+fragment]
		for _, reader := range readers[:min(len(readers), maxWanted)] {
			wanted[i] = append(wanted[i], reader.node)
		}
	}
	return wanted
}

// Reads returns how many tasks are to read a fragment of an input on a node, if the workflow makes it and that is among the most.
func (r *Run) Reads(g *Guide, input InputKey, fragment int, node uint32) int64 {
	if r.files[input.File].maker == none {
		return 0
	}
	for _, reader := range g.readers[int(g.firstPart[input.File])+max(fragment, int(input.Fragment))] {
		if reader.node == node {
			return int64(reader.reads)
		}
	}
	return 0
}

func (r *Run) kind(s *step) uint64 {
	return short(newSummer().add([]byte(r.User), []byte(s.Kind)).Sum(nil))
}

// Plan plans the tasks that have not succeeded. nodes has the IDs of each of the platform's sites' nodes.
func (r *Run) Plan(c Catalogue, planner plan.Planner, platform *plan.Platform, nodes [][]uint32) (*Guide, error) {
	g := &Guide{hints: make([]Hint, len(r.tasks)), firstPart: make([]int32, len(r.files))}
	w, open := r.model(c, g)
	schedule, err := planner.Plan(w, platform)
	if err != nil {
		return nil, err
	}
	byStart := make([]int, len(open))
	readers := make([][]uint32, len(w.Sizes))
	for i, booking := range schedule {
		node := nodes[booking.Site][booking.Node]
		byStart[i], g.hints[open[i]].Node = i, node
		for _, input := range w.Tasks[i].Inputs {
			readers[input] = append(readers[input], node)
		}
	}
	slices.SortFunc(byStart, func(a, b int) int { return cmp.Or(cmp.Compare(schedule[a].Start, schedule[b].Start), a-b) })
	for order, i := range byStart {
		g.hints[open[i]].Order = order + 1
	}
	g.readers = make([][]reader, len(readers))
	for i, nodes := range readers {
		g.readers[i] = mostOften(nodes)
	}
	return g, nil
}

func mostOften(nodes []uint32) (readers []reader) {
	slices.Sort(nodes)
	for i, node := range nodes {
		if i == 0 || node != nodes[i-1] {
			readers = append(readers, reader{node: node})
		}
		readers[len(readers)-1].reads++
	}
	slices.SortStableFunc(readers, func(a, b reader) int { return cmp.Compare(b.reads, a.reads) })
	return slices.Clip(readers[:min(len(readers), maxReaders)])
}

// model returns the tasks that are left, with a file for each fragment that the workflow makes, and their numbers in the run.
func (r *Run) model(c Catalogue, g *Guide) (w *plan.Workflow, open []int) {
	w = &plan.Workflow{}
	// last is each step's last task in the model, which stands for the step where only order matters.
	last := make([]int32, len(r.steps))
	estimates := map[string]*wire.Estimate{}
	for i := range r.steps {
		s := &r.steps[i]
		for _, output := range s.Outputs {
			g.firstPart[output], w.Sizes = int32(len(w.Sizes)), append(w.Sizes, make([]int64, s.tasks)...)
		}
		if _, known := estimates[s.Kind]; !known && s.left > 0 {
			estimates[s.Kind] = c.Estimate(r.kind(s))
		}
		for fragment := range s.tasks {
			if r.tasks[s.first+fragment].from != nowhere {
				continue
			}
			t := plan.Task{Inputs: r.madeParts(g, s, fragment)}
			for _, earlier := range s.After {
				if r.steps[earlier].left > 0 {
					t.After = append(t.After, last[earlier])
				}
			}
			hint := &g.hints[s.first+fragment]
			took := r.expect(c, s, fragment, estimates[s.Kind], func(output uint32, size int64) {
				part := g.firstPart[output] + int32(fragment)
				t.Outputs, w.Sizes[part], hint.Bytes = append(t.Outputs, part), size, hint.Bytes+size
			})
			t.Seconds = took.Seconds()
			last[i], w.Tasks, open = int32(len(w.Tasks)), append(w.Tasks, t), append(open, s.first+fragment)
		}
	}
	return w, open
}

func (r *Run) madeParts(g *Guide, s *step, fragment int) (parts []int32) {
	for i, input := range s.reads() {
		switch {
		case r.files[input].maker == none:
		case i < len(s.SplitInputs):
			parts = append(parts, g.firstPart[input]+int32(fragment))
		default:
			for part := range int32(r.fragments(input)) {
				parts = append(parts, g.firstPart[input]+part)
			}
		}
	}
	return parts
}

// expect returns how long a task will take, and tells how large its outputs will be. It goes by the client's hints,
// by the task's last run, or by its kind.
func (r *Run) expect(c Catalogue, s *step, fragment int, kind *wire.Estimate, size func(output uint32, bytes int64)) time.Duration {
	var last int64
	for _, output := range s.Outputs {
		f := &r.files[output]
		var before *wire.Fragment
		if f.stored.content != nil {
			before = c.Piece(f.stored.content, uint32(fragment))
		}
		last = max(last, before.GetMaking().GetRunNanos())
		switch {
		case f.SizeHint > 0:
			size(output, min(f.SizeHint, wire.MaxFragmentSize))
		case before != nil:
			size(output, before.Size)
		case kind != nil:
			size(output, kind.Bytes/int64(len(s.Outputs)))
		default:
			size(output, unknownBytes)
		}
	}
	return time.Duration(cmp.Or(max(0, s.RunNanosHint), last, max(0, kind.GetRunNanos()), int64(unknownRun)))
}
