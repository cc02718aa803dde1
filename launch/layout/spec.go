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
	MaxRanks          = 1 << 18
	MaxOutputs        = 64
	MaxInputs         = 64
	MaxWholeFragments = 100_000
	MaxRetries        = 1000
	MaxName           = 512
	maxAwaited        = 10_000
	maxExtras         = 64
	maxSignal         = 64
	maxExitCodes      = 256
	maxTemplate       = 16 << 10
)

var errTooManyRanks = wire.Faultf(wire.Fault_LIMIT, "a job can start at most %d ranks together", MaxRanks)

func together(spec *wire.JobSpec) bool {
	return spec.Ranks > 0 || spec.Hosts != nil || spec.Mpi || spec.Gang
}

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
	case spec.GetFlow() != nil && checkFlow(spec) != nil:
		return checkFlow(spec)
	case spec.GetSubjobs() != nil && spec.Beside == nil:
		return checkSubjobs(spec)
	case len(spec.GetArgs()) == 0 || spec.Subjobs != nil:
		return invalid("the job names no program")
	case modes > 1:
		return invalid("give only one of -G, -N, -H and --array")
	case spec.Beside != nil && spec.Inputs != nil:
		return invalid("a job that has an input cannot run beside another")
	case len(spec.Inputs) > MaxInputs:
		return wire.Faultf(wire.Fault_LIMIT, "a job can pair at most %d inputs", MaxInputs)
	case spec.RanksPerNode > 0 && spec.Ranks == 0:
		return invalid("--ppn needs -N")
	case max(int(spec.Ranks), len(spec.Hosts)) > MaxRanks:
		return errTooManyRanks
	case (spec.Mpi || spec.Gang) && (spec.Array != nil || spec.Only != nil):
		return invalid("--mpi and --gang need every rank from 0 on, so they do not go with --array or -I")
	case spec.Retries > MaxRetries || spec.Cpus > wire.MaxCPUs || spec.TimeLimitNanos < 0:
		return wire.Faultf(wire.Fault_LIMIT, "a task can have at most %d retries and %d CPUs, and no negative time", MaxRetries, wire.MaxCPUs)
	}
	return cmp.Or(checkOutputs(spec), checkSetup(spec), checkSizes(spec), checkTerms(spec.Terms))
}

func checkSetup(spec *wire.JobSpec) error {
	badWarning := func(w *wire.Warning) bool { return w.Signal < 1 || w.Signal > maxSignal || w.LeadNanos < 0 }
	badName := func(d *wire.Derived) bool { return d.Name == "" || strings.ContainsAny(d.Name, "=\x00") }
	hasScript := slices.ContainsFunc(spec.Args, func(arg *wire.Arg) bool { return arg.Kind == wire.Arg_SCRIPT })
	switch {
	case spec.ArrayStep > 1 && (len(spec.Array) != 1 || spec.Array[0].Last < spec.Array[0].First):
		return invalid("an array with a step must be one range, from its first rank up to its last")
	case spec.Memory < 0 || slices.ContainsFunc(spec.Warnings, badWarning) || slices.ContainsFunc(spec.Derived, badName):
		return invalid("a memory limit, a warning or a variable's name is malformed")
	case hasScript && len(spec.Script) == 0:
		return invalid("the script is empty")
	case len(spec.Script) > wire.MaxScript:
		return wire.Faultf(wire.Fault_LIMIT, "a script can have at most %d KiB; ship a larger program", wire.MaxScript>>10)
	case max(len(spec.Warnings), len(spec.Derived)) > maxExtras:
		return wire.Faultf(wire.Fault_LIMIT, "a job can have at most %d warnings, and as many variables that differ by task", maxExtras)
	default:
		return nil
	}
}

// checkSizes bounds what each task goes through.
func checkSizes(spec *wire.JobSpec) error {
	longest := max(len(spec.StdinFile), len(spec.StdoutFile), len(spec.StderrFile))
	for _, d := range spec.Derived {
		longest = max(longest, len(d.Name), len(d.Template))
	}
	switch {
	case longest > maxTemplate:
		return wire.Faultf(wire.Fault_LIMIT, "the template of a variable, or of a stream's file, can have at most %d KiB", maxTemplate>>10)
	case len(spec.Dir) > names.MaxPath:
		return wire.Faultf(wire.Fault_LIMIT, "a job's directory can have at most %d bytes", names.MaxPath)
	case len(spec.OkExits) > maxExitCodes:
		return wire.Faultf(wire.Fault_LIMIT, "at most %d exit codes can count as success", maxExitCodes)
	case len(spec.ProgramArchs) > maxExtras:
		return wire.Faultf(wire.Fault_LIMIT, "a program can be shipped for at most %d architectures", maxExtras)
	default:
		return nil
	}
}

func checkTerms(terms *wire.Terms) error {
	switch {
	case len(terms.GetName()) > MaxName:
		return wire.Faultf(wire.Fault_LIMIT, "a job's name can have at most %d bytes", MaxName)
	case len(terms.GetAfter())+len(terms.GetAfterAny()) > maxAwaited || len(terms.GetResources()) > maxExtras:
		return wire.Faultf(wire.Fault_LIMIT, "a job can wait for at most %d others, and need at most %d resources", maxAwaited, maxExtras)
	}
	for i, r := range terms.GetResources() {
		if len(r.Name) > MaxName {
			return wire.Faultf(wire.Fault_LIMIT, "a resource's name can have at most %d bytes", MaxName)
		} else if slices.ContainsFunc(terms.Resources[:i], func(other *wire.Resource) bool { return other.Name == r.Name }) {
			return invalid("the resource %s is asked for twice", names.Quote(r.Name))
		}
	}
	return nil
}

// Needs returns what can be told of a job's tasks without looking at its inputs.
func Needs(spec *wire.JobSpec) *wire.Needs {
	needs := &wire.Needs{Cpus: max(1, spec.Cpus), Memory: spec.Memory, TimeLimitNanos: spec.TimeLimitNanos, Together: together(spec), Flow: spec.Flow != nil}
	if len(spec.Array) == 1 {
		needs.Array, needs.ArrayStep = spec.Array[0], spec.ArrayStep
	}
	if spec.Hosts != nil {
		needs.Host = spec.Hosts[0]
	}
	if needs.Site, needs.Gang = spec.Site, spec.Gang; spec.Subjobs != nil {
		addSubjobNeeds(needs, spec)
	}
	return needs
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
	if spec.Beside != nil {
		paths = append(paths, string(spec.Beside))
	}
	for _, input := range spec.Inputs {
		paths = append(paths, string(input))
	}
	args := slices.Clip(spec.Args)
	for _, sub := range spec.Subjobs {
		args = append(args, sub.Args...)
	}
	for _, arg := range args {
		if arg.Kind == wire.Arg_FILE || arg.Kind == wire.Arg_PARTS {
			paths = append(paths, string(arg.Path))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
