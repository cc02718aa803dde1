package workflow

import (
	"slices"

	"gridfield/client/record"
	"gridfield/internal/wire"
)

const (
	// originBudget is the bytes of command, and of inputs, in the origins of all of a step's outputs.
	originBudget     = 512 << 10
	maxOriginCommand = 16 << 10
	maxOriginInputs  = 64 << 10
	maxUnfinished    = 4096
)

// Publications returns the ops that publish the steps which have become complete. They come after their tasks' own.
func (r *Run) Publications(c Catalogue) (ops []*wire.Op) {
	for _, index := range r.complete {
		s := &r.steps[index]
		if r.isStored(s) || c.Published(r.content(&r.files[s.Outputs[0]], fromThisRun)) {
			continue
		}
		finish := &wire.FinishStep{Origin: r.origin(c, s)}
		if timed := int64(s.timed); timed > 0 {
			finish.Observed = &wire.Estimate{Kind: r.kind(s), RunNanos: s.runNanos / timed, Bytes: s.bytes / timed}
		}
		for _, output := range s.Outputs {
			f := &r.files[output]
			ops = append(ops, r.reuses(s, f)...)
			finish.Outputs = append(finish.Outputs, &wire.Publish{
				Content: r.content(f, fromThisRun), Path: f.Path, Mode: r.Spec.OutputMode(), Fragments: uint32(s.tasks),
				Records: &wire.Records{Format: []byte(record.FormatOf(string(f.Path)).String()), Header: s.GetOutHeader()},
			})
		}
		ops = append(ops, &wire.Op{Op: &wire.Op_FinishStep{FinishStep: finish}})
	}
	r.complete = nil
	return ops
}

// isStored reports whether a complete step's outputs are at their paths already.
func (r *Run) isStored(s *step) bool {
	return s.Outputs == nil ||
		!slices.ContainsFunc(r.tasks[s.first:s.first+s.tasks], func(t task) bool { return t.from != fromStored }) &&
			!slices.ContainsFunc(s.Outputs, func(output uint32) bool { return r.files[output].stored.fragments != s.tasks })
}

// reuses fills in the fragments that did not have to be made.
func (r *Run) reuses(s *step, f *file) (ops []*wire.Op) {
	open := map[source]*wire.Reuse{}
	for i, t := range r.tasks[s.first : s.first+s.tasks] {
		if t.from == fromThisRun {
			continue
		}
		if reuse := open[t.from]; reuse == nil || len(reuse.Indexes) == wire.PageSize {
			open[t.from] = &wire.Reuse{Content: r.content(f, fromThisRun), From: r.content(f, t.from)}
			ops = append(ops, &wire.Op{Op: &wire.Op_Reuse{Reuse: open[t.from]}})
		}
		open[t.from].Indexes = append(open[t.from].Indexes, uint32(i))
	}
	return ops
}

func (r *Run) origin(c Catalogue, s *step) *wire.Origin {
	share := originBudget / len(s.Outputs)
	origin := &wire.Origin{Job: r.Job, User: r.User, Place: s.Place, Command: s.Command[:min(len(s.Command), share, maxOriginCommand)]}
	room := min(share, maxOriginInputs)
	for _, input := range s.reads() {
		f := &r.files[input]
		if room -= len(f.Name) + len(f.Path) + recipeSize; room < 0 {
			origin.UnlistedInputs++
		} else {
			origin.Inputs = append(origin.Inputs, &wire.Origin_Input{Name: f.Name, Path: f.Path, Digest: short(r.digest(c, input))})
		}
	}
	return origin
}

// Unfinished returns contents that may hold work which has not been published, and so is worth keeping for the next run.
func (r *Run) Unfinished() (contents [][]byte) {
	add := func(s *step) {
		if slices.ContainsFunc(r.tasks[s.first:s.first+s.tasks], func(t task) bool { return t.from == fromThisRun }) {
			for _, output := range s.Outputs {
				contents = append(contents, r.content(&r.files[output], fromThisRun))
			}
		}
	}
	for _, index := range r.complete {
		add(&r.steps[index])
	}
	// The ledger may have refused a step that is complete.
	for _, complete := range []bool{false, true} {
		for i := range r.steps {
			if s := &r.steps[i]; s.tasks > 1 && (s.left == 0) == complete && !slices.Contains(r.complete, i) {
				add(s)
			}
		}
	}
	return contents[:min(len(contents), maxUnfinished)]
}
