package workflow

import (
	"bytes"
	"math"

	"gridfield/internal/wire"
)

// History is the catalogue as the workflow's user sees it, with what made each file.
type History interface {
	Catalogue
	Origin(content []byte) *wire.Origin
}

// Preview says what each step would do if nothing else were to change. It uses the run up.
func (r *Run) Preview(c History) []*wire.StepPreview {
	r.Settle(c, math.MaxInt)
	previews := make([]*wire.StepPreview, len(r.steps))
	for i := range r.steps {
		s := &r.steps[i]
		previews[i] = &wire.StepPreview{Step: uint32(i), Tasks: uint32(s.tasks), Stale: uint32(s.left)}
		for task := s.first; s.left > 0 && previews[i].Why == nil; task++ {
			if r.tasks[task].from == nowhere {
				previews[i].Why = r.explain(c, task)
			}
		}
	}
	return previews
}

func because(reason wire.Staleness_Reason, file uint32) *wire.Staleness {
	return &wire.Staleness{Reason: reason, File: &file}
}

func (r *Run) explain(c History, task int) *wire.Staleness {
	s, fragment := r.stepOf(task)
	switch {
	case r.Spec.Flow.Force:
		return &wire.Staleness{Reason: wire.Staleness_FORCED}
	case s.Outputs == nil:
		return &wire.Staleness{Reason: wire.Staleness_NO_OUTPUTS}
	}
	for _, output := range s.Outputs {
		stored := r.files[output].stored
		piece := r.piece(c, output, fromStored, min(fragment, stored.fragments-1))
		switch making := piece.GetMaking(); {
		case !stored.exists || isLost(piece):
			return because(wire.Staleness_MISSING, output)
		case making == nil:
			return because(wire.Staleness_FOREIGN, output)
		case making.Command != short(s.command()):
			return because(wire.Staleness_COMMAND_CHANGED, output)
		}
	}
	return r.explainInputs(c, task)
}

// explainInputs prefers an input that is known to have changed to one that may.
func (r *Run) explainInputs(c History, task int) *wire.Staleness {
	s, _ := r.stepOf(task)
	origin := c.Origin(r.files[s.Outputs[0]].stored.content)
	before := origin.GetInputs()
	why := &wire.Staleness{Reason: wire.Staleness_INPUT_CHANGED}
	if !r.isDue(task) {
		why.Reason = wire.Staleness_INPUT_PENDING
	}
	for i, input := range s.reads() {
		f := &r.files[input]
		switch {
		case f.maker != none && r.steps[f.maker].left > 0:
			if why.File == nil {
				why.File = &input
			}
		case i >= len(before) && (origin.GetUnlistedInputs() > 0 || origin.GetPlace() == ""):
			// The origin does not say.
		case i >= len(before) || !bytes.Equal(before[i].Name, f.Name) || before[i].Digest != short(r.digest(c, input)):
			return because(wire.Staleness_INPUT_CHANGED, input)
		}
	}
	return why
}
