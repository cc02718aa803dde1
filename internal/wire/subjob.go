package wire

import (
	"bytes"
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
)

// Subspecs returns each subjob as a whole spec or, if there are none, the job's own.
func (s *JobSpec) Subspecs() []*JobSpec {
	if len(s.GetSubjobs()) == 0 {
		return []*JobSpec{s}
	}
	shared := proto.CloneOf(s)
	shared.Subjobs = nil
	specs := make([]*JobSpec, len(s.Subjobs))
	for i, sub := range s.Subjobs {
		spec := proto.CloneOf(shared)
		spec.Env = Overlay(spec.Env, sub.Env)
		spec.Ranks, spec.RanksPerNode = sub.Ranks, sub.RanksPerNode
		spec.Args, spec.Program, spec.ProgramArchs = sub.Args, sub.Program, sub.ProgramArchs
		// Merging takes only what is set.
		proto.Merge(spec, &JobSpec{Dir: sub.Dir, StdinFile: sub.StdinFile, StdoutFile: sub.StdoutFile, StderrFile: sub.StderrFile})
		spec.Site, spec.Memory = cmp.Or(sub.Site, s.Site), cmp.Or(sub.Memory, s.Memory)
		spec.TimeLimitNanos = cmp.Or(sub.TimeLimitNanos, s.TimeLimitNanos)
		spec.NeedsDir = s.NeedsDir || len(sub.Dir) > 0
		specs[i] = spec
	}
	return specs
}

// Overlay joins two environments. Of two values for one name, the last counts.
func Overlay(env, more [][]byte) [][]byte {
	all, seen := slices.Concat(env, more), map[string]bool{}
	slices.Reverse(all)
	all = slices.DeleteFunc(all, func(variable []byte) bool {
		name, _, _ := bytes.Cut(variable, []byte("="))
		repeated := seen[string(name)]
		seen[string(name)] = true
		return repeated
	})
	slices.Reverse(all)
	return all
}

// SubjobOf returns the index of the subjob that a rank is in, and its launch. With no subjobs, that is the job's.
func (l *Launch) SubjobOf(rank uint32) (int, *Launch) {
	for i, sub := range slices.Backward(l.Subjobs) {
		if sub.FirstRank <= rank {
			return i, sub
		}
	}
	return 0, l
}
