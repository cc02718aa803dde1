package layout

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

// MaxSubjobs is the most that one job can have.
const MaxSubjobs = 256

func checkSubjobs(spec *wire.JobSpec) error {
	if len(spec.Subjobs) > MaxSubjobs {
		return wire.Faultf(wire.Fault_LIMIT, "a job can have at most %d subjobs", MaxSubjobs)
	}
	if sizeOfSubspecs(spec) > wire.MaxCallSize {
		return wire.Faultf(wire.Fault_LIMIT, "the subjobs' arguments and environments can have at most %d MiB in all", wire.MaxCallSize>>20)
	}
	ranks := 0
	for i, sub := range spec.Subspecs() {
		err := Check(sub)
		switch {
		case err != nil:
		case sub.Ranks == 0 || len(spec.Subjobs[i].Label) > MaxName:
			err = invalid("it needs at least one rank, and a label of at most %d bytes", MaxName)
		case spec.Site != "" && sub.Site != spec.Site:
			err = invalid("it is in site %s, and the job is kept to site %s", sub.Site, spec.Site)
		case slices.ContainsFunc(sub.Args, func(arg *wire.Arg) bool { return arg.Kind == wire.Arg_OUT }):
			err = invalid("gfout: needs a fragment from every rank of the job; use -o")
		}
		if err != nil {
			return fmt.Errorf("subjob %d: %w", i, err)
		}
		ranks += int(sub.Ranks)
	}
	switch {
	case ranks > MaxRanks:
		return errTooManyRanks
	case ranks != int(spec.Ranks) || spec.Args != nil || spec.Program != nil:
		return invalid("a job with subjobs has their ranks, and no program of its own")
	default:
		return nil
	}
}

// sizeOfSubspecs counts what the subjobs share once for each, as the nodes are sent it.
func sizeOfSubspecs(spec *wire.JobSpec) int {
	own := proto.Size(&wire.JobSpec{Subjobs: spec.Subjobs})
	return own + (proto.Size(spec)-own)*len(spec.Subjobs)
}

// laySubjobs binds the arguments of each subjob apart.
func (l *Layout) laySubjobs(sources map[string]source) error {
	first := 0
	for _, spec := range l.Spec.Subspecs() {
		sub := &Layout{Spec: spec, Size: l.Size, Together: true, Outputs: l.Outputs, FirstRank: first}
		if err := sub.bind(nil, sources); err != nil {
			return err
		}
		l.Subjobs, l.Wholes, first = append(l.Subjobs, sub), append(l.Wholes, sub.Wholes...), first+int(spec.Ranks)
	}
	return nil
}

// addSubjobNeeds leaves the job with the least memory of any subjob, and the longest time.
func addSubjobNeeds(needs *wire.Needs, spec *wire.JobSpec) {
	var memories, limits []int64
	for i, sub := range spec.Subspecs() {
		memories, limits = append(memories, sub.Memory), append(limits, sub.TimeLimitNanos)
		needs.Subjobs = append(needs.Subjobs, &wire.Subjob{
			Label: spec.Subjobs[i].Label, Site: sub.Site, Ranks: sub.Ranks, RanksPerNode: sub.RanksPerNode,
			Memory: sub.Memory, TimeLimitNanos: sub.TimeLimitNanos,
		})
	}
	if len(needs.Subjobs) == 1 {
		// A lone rank may run again as an ordinary task, which knows only the job's site.
		needs.Site = needs.Subjobs[0].Site
	}
	if needs.Memory, needs.TimeLimitNanos = slices.Min(memories), slices.Max(limits); slices.Contains(limits, 0) {
		needs.TimeLimitNanos = 0
	}
}
