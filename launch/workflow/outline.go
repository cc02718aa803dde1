package workflow

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

// Outline returns the workflow's shape, or nil if that is too large to keep.
func (r *Run) Outline() *wire.Outline {
	// A step with no name and no edge takes about this many bytes.
	const leastStep = 8
	if len(r.steps) > wire.MaxOutlineSize/leastStep {
		return nil
	}
	outline, places := &wire.Outline{Steps: make([]*wire.StepOutline, len(r.steps))}, map[string]uint32{}
	label := func(text string) uint32 {
		if _, known := places[text]; !known {
			places[text], outline.Labels = uint32(len(outline.Labels)), append(outline.Labels, text)
		}
		return places[text]
	}
	for i := range r.steps {
		s := &r.steps[i]
		outline.Steps[i] = &wire.StepOutline{Place: label(s.Place), Kind: label(s.Kind), Tasks: uint32(s.tasks), Needs: r.needs(s)}
		if s.Outputs != nil {
			outline.Steps[i].Output = r.files[s.Outputs[0]].Name
		}
	}
	if proto.Size(outline) > wire.MaxOutlineSize {
		return nil
	}
	return outline
}

func (r *Run) needs(s *step) []uint32 {
	needs := slices.Clone(s.After)
	for _, input := range s.reads() {
		if maker := r.files[input].maker; maker != none {
			needs = append(needs, uint32(maker))
		}
	}
	slices.Sort(needs)
	return slices.Compact(needs)
}

// TakeFresh returns the tasks that have been found up to date since it was last called.
func (r *Run) TakeFresh() (tasks []*wire.Range) {
	slices.Sort(r.newlyFresh)
	for _, task := range r.newlyFresh {
		if last := len(tasks) - 1; last >= 0 && tasks[last].Last+1 == task {
			tasks[last].Last = task
		} else {
			tasks = append(tasks, &wire.Range{First: task, Last: task})
		}
	}
	r.newlyFresh = nil
	return tasks
}
