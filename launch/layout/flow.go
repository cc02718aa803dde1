package layout

import (
	"slices"

	"gridfield/internal/wire"
)

// OfFlow lays out a workflow, whose tasks have their own commands and files.
func OfFlow(spec *wire.JobSpec, tasks int) *Layout {
	return &Layout{Spec: spec, Size: tasks, RetryLost: !spec.NoRerun, ranks: upTo(tasks)}
}

func checkFlow(spec *wire.JobSpec) error {
	terms := spec.Terms
	switch {
	case together(spec) || spec.Subjobs != nil || spec.Array != nil || spec.Only != nil || Sources(spec) != nil || Outputs(spec) != nil ||
		spec.Shipped != nil || spec.Program != nil || slices.ContainsFunc(spec.Args, func(arg *wire.Arg) bool { return arg.Kind != wire.Arg_TEXT }):
		return invalid("a workflow's tasks and files come from its rules alone")
	case terms.GetAfter() != nil || terms.GetAfterAny() != nil || terms.GetMaxRunning() > 0:
		return invalid("a workflow cannot follow another job, or limit how many of its tasks run at once")
	case spec.Flow.Pages > wire.MaxFlowPages:
		return wire.Faultf(wire.Fault_LIMIT, "a workflow's graph can have at most %d pages", wire.MaxFlowPages)
	default:
		return nil
	}
}
