package layout

import (
	"cmp"
	"slices"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Limits of one job.
const (
	MaxRanks          = 1 << 16
	MaxOutputs        = 64
	MaxInputs         = 64
	MaxWholeFragments = 100_000
	MaxRetries        = 1000
	maxCPUs           = 1 << 16
)

func invalid(format string, args ...any) error {
	return wire.Faultf(wire.Fault_INVALID, format, args...)
}

// Check refuses a spec that is wrong whatever the cluster holds.
func Check(spec *wire.JobSpec) error {
	modes := 0
	for _, given := range []bool{spec.GetInputs() != nil, spec.GetRanks() > 0, spec.GetHosts() != nil, spec.GetArray() != nil} {
		if given {
			modes++
		}
	}
	switch {
	case len(spec.GetArgs()) == 0:
		return invalid("the job names no program")
	case modes > 1:
		return invalid("give only one of -G, -N, -H and --array")
	case len(spec.Inputs) > MaxInputs:
		return wire.Faultf(wire.Fault_LIMIT, "a job can pair at most %d inputs", MaxInputs)
	case spec.RanksPerNode > 0 && spec.Ranks == 0:
		return invalid("--ppn needs -N")
	case max(int(spec.Ranks), len(spec.Hosts)) > MaxRanks:
		return wire.Faultf(wire.Fault_LIMIT, "a job can start at most %d ranks together", MaxRanks)
	case spec.Retries > MaxRetries || spec.Cpus > maxCPUs || spec.TimeLimitNanos < 0:
		return wire.Faultf(wire.Fault_LIMIT, "a task can have at most %d retries and %d CPUs, and no negative time", MaxRetries, maxCPUs)
	}
	return checkOutputs(spec)
}

// Outputs returns the files that the job writes, each once.
func Outputs(spec *wire.JobSpec) []*wire.Output {
	var outputs []*wire.Output
	for _, arg := range spec.Args {
		if arg.Kind == wire.Arg_OUT && outputIndex(outputs, arg.Path) < 0 && len(outputs) <= MaxOutputs {
			outputs = append(outputs, &wire.Output{Path: arg.Path, HeaderLines: spec.GetOutHeader()})
		}
	}
	if spec.StdoutPath != nil {
		outputs = append(outputs, &wire.Output{Path: spec.StdoutPath, Fd: 1, HeaderLines: spec.GetOutHeader()})
	}
	if spec.StderrPath != nil {
		outputs = append(outputs, &wire.Output{Path: spec.StderrPath, Fd: 2})
	}
	return outputs
}

func outputIndex(outputs []*wire.Output, path []byte) int {
	return slices.IndexFunc(outputs, func(o *wire.Output) bool { return string(o.Path) == string(path) })
}

func checkOutputs(spec *wire.JobSpec) error {
	outputs := Outputs(spec)
	if len(outputs) > MaxOutputs {
		return wire.Faultf(wire.Fault_LIMIT, "a job can have at most %d outputs", MaxOutputs)
	}
	for i, a := range outputs {
		for j, b := range outputs {
			if i != j && strings.HasPrefix(string(b.Path)+"/", string(a.Path)+"/") {
				return invalid("%s cannot be two outputs of one job, or both an output and its directory", names.Quote(a.Path))
			}
		}
	}
	return nil
}

// Sources returns the paths that the job reads, each once.
func Sources(spec *wire.JobSpec) []string {
	var paths []string
	for _, input := range spec.Inputs {
		paths = append(paths, string(input))
	}
	for _, arg := range spec.Args {
		if arg.Kind == wire.Arg_FILE || arg.Kind == wire.Arg_PARTS {
			paths = append(paths, string(arg.Path))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// ranks is a set of numbers, as sorted runs that do not touch.
type ranks struct {
	runs  []run
	count int
}

type run struct{ first, last, before int }

func newRanks(ranges []*wire.Range) (ranks, error) {
	var set ranks
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b *wire.Range) int { return cmp.Compare(a.First, b.First) }) {
		if r.Last < r.First {
			return set, invalid("the range %d-%d runs backwards", r.First, r.Last)
		}
		first := int(r.First)
		if len(set.runs) > 0 {
			first = max(first, set.last()+1)
		}
		if first <= int(r.Last) {
			set.runs = append(set.runs, run{first, int(r.Last), set.count})
			set.count += int(r.Last) - first + 1
		}
	}
	return set, nil
}

func upTo(count int) ranks { return ranks{[]run{{0, count - 1, 0}}, count} }

func (s ranks) last() int { return s.runs[len(s.runs)-1].last }

func (s ranks) at(index int) int {
	i, found := slices.BinarySearchFunc(s.runs, index, func(r run, index int) int { return r.before - index })
	if !found {
		i--
	}
	return s.runs[i].first + index - s.runs[i].before
}
