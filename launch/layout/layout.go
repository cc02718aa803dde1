// Package layout turns a job's plan into its tasks: which file is the input, how many tasks there are,
// and what each argument becomes. It is pure, so a new leader works out the same layout again.
package layout

import (
	"cmp"
	"slices"

	"gridfield/client/record"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Layout is the shape of a job.
type Layout struct {
	Spec *wire.JobSpec
	// Size is what tasks see as GF_SIZE.
	Size int
	// Together is set when the ranks start at once, rather than as slots come free.
	Together bool
	// Independent tasks print in rank order, and have no use for the caller's stdin.
	Independent bool
	// RetryLost is set when a task may run again after a fault of the cluster.
	RetryLost bool

	// Inputs each have the files whose fragments go to the tasks, in rank order.
	Inputs [][]*wire.Entry
	// InputOnStdin is the one that is not among the arguments, if one is not.
	InputOnStdin *uint32
	Words        []*wire.Word
	Wholes       []Whole
	Outputs      []*wire.Output
	// Beside is the staged name of what the job runs beside, if that is among the Wholes.
	Beside []byte

	// Subjobs, if there are any, have the Words. Each starts at its FirstRank.
	Subjobs   []*Layout
	FirstRank int

	ranks ranks
}

// source is a path of the job with what it matched.
type source struct {
	*wire.Source
	entries []*wire.Entry
}

func (s source) fragments() (total, most int) {
	for _, entry := range s.entries {
		total, most = total+int(entry.Inode.Fragments), max(most, int(entry.Inode.Fragments))
	}
	return total, most
}

func (s source) files() []*wire.Entry {
	return slices.DeleteFunc(slices.Clone(s.entries), func(e *wire.Entry) bool { return e.Inode.Dir })
}

// New lays out a plan. pin returns the entries that the plan's sources refer to.
func New(plan *wire.JobPlan, pin func(index uint32) *wire.Entry) (*Layout, error) {
	spec := plan.Spec
	sources := map[string]source{}
	for _, s := range plan.Sources {
		entries := make([]*wire.Entry, s.Pins)
		for i := range s.Pins {
			entries[i] = pin(s.FirstPin + i)
		}
		sources[string(s.Path)] = source{s, entries}
	}
	inputs, err := chooseInputs(spec, sources)
	if err != nil {
		return nil, err
	}
	l := &Layout{Spec: spec, Outputs: Outputs(spec), Together: together(spec)}
	l.Independent = !l.Together && (inputs != nil || spec.Array != nil)
	if inputs != nil {
		err = l.splitBy(inputs, sources)
	} else {
		err = l.count()
	}
	if err != nil {
		return nil, err
	}
	l.RetryLost = !spec.NoRerun && (l.Independent || !l.Together && len(sources) > 0 || l.Tasks() == 1 && plan.Detached)
	if err := l.checkCount(); err != nil {
		return nil, err
	}
	if spec.Subjobs != nil {
		return l, cmp.Or(l.checkHeaders(), l.laySubjobs(sources))
	}
	return l, cmp.Or(l.checkHeaders(), l.bind(inputs, sources), l.placeBeside(sources))
}

// Count returns how many tasks a job has, or 0 if only its inputs can tell.
func Count(spec *wire.JobSpec) (int, error) {
	if spec.Array == nil && spec.Ranks == 0 && spec.Hosts == nil {
		return 0, nil
	}
	l := &Layout{Spec: spec, Outputs: Outputs(spec)}
	if err := l.count(); err != nil {
		return 0, err
	}
	return l.Tasks(), cmp.Or(l.checkCount(), l.checkHeaders())
}

func (l *Layout) checkCount() error {
	if l.Together && l.Tasks() > MaxRanks {
		return errTooManyRanks
	}
	if l.Tasks() > wire.MaxFragments {
		return wire.Faultf(wire.Fault_LIMIT, "the job has %d tasks, and the limit is %d", l.Tasks(), wire.MaxFragments)
	}
	return nil
}

func (l *Layout) placeBeside(sources map[string]source) error {
	s, given := sources[string(l.Spec.Beside)]
	if !given {
		return nil
	}
	switch fragments, _ := s.fragments(); {
	case s.Shape != wire.Source_EXACT && l.Spec.Array == nil:
		return invalid("%s: one task can only run beside one file or directory", names.Quote(s.Path))
	case l.Spec.Array == nil && fragments > MaxWholeFragments:
		return errTooManyWholes
	case l.Spec.Array == nil:
		l.Beside = []byte(l.stage("beside", wire.Arg_FILE, s)[0])
	case l.Rank(0) < 1 || l.Rank(l.Tasks()-1) > fragments:
		return invalid("%s has %s, so the tasks beside it can be numbered from 1 to %d", names.Quote(s.Path), names.Count(fragments, "fragment"), fragments)
	default:
		l.Inputs = [][]*wire.Entry{s.files()}
	}
	return nil
}

// Fragment returns which of the input's fragments goes to the task at index.
func (l *Layout) Fragment(index int) int {
	if l.Spec.Beside != nil {
		return l.Rank(index) - 1
	}
	return l.Rank(index)
}

// chooseInputs returns the paths whose fragments become tasks, if any. It never guesses between several.
func chooseInputs(spec *wire.JobSpec, sources map[string]source) (inputs []string, err error) {
	for _, input := range spec.Inputs {
		if sources[string(input)].Shape == wire.Source_INDEX {
			return nil, wire.Faultf(wire.Fault_NOT_FOUND, "%s: no such file or directory", names.Quote(input))
		}
		if !slices.Contains(inputs, string(input)) {
			inputs = append(inputs, string(input))
		}
	}
	if inputs != nil || spec.Ranks > 0 || spec.Hosts != nil || spec.Array != nil || spec.Beside != nil {
		return inputs, nil
	}
	var paths []string
	for _, arg := range spec.Args[1:] {
		if arg.Kind == wire.Arg_FILE {
			paths = append(paths, string(arg.Path))
		}
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	for _, path := range paths {
		total, most := sources[path].fragments()
		switch index := sources[path].Shape == wire.Source_INDEX; {
		case len(paths) == 1 && !index:
			return paths, nil
		case most > 1 || total > 1 && !index:
			return nil, invalid("%s has %d fragments, and gfrun does not guess what to split by: "+
				"name the input with -G, or give one task the whole of every file with -N 1", names.Quote(path), total)
		}
	}
	return nil, nil
}

// checkHeaders refuses to join tables in a way that would leave headers among the rows.
func (l *Layout) checkHeaders() error {
	for _, output := range l.Outputs {
		if l.Tasks() > 1 && l.Spec.OutHeader == nil && output.Fd != 2 && record.FormatOf(string(output.Path)).IsTable() {
			return invalid("%s is a table from several tasks; say how many lines of header each writes with --out-header, 0 or more", names.Quote(output.Path))
		}
	}
	return nil
}

func (l *Layout) splitBy(inputs []string, sources map[string]source) (err error) {
	input := sources[inputs[0]]
	l.Size, _ = input.fragments()
	for _, path := range inputs {
		switch size, _ := sources[path].fragments(); size {
		case 0:
			return wire.Faultf(wire.Fault_NOT_FOUND, "%s: holds no files", names.Quote(path))
		case l.Size:
			l.Inputs = append(l.Inputs, sources[path].files())
		default:
			return invalid("%s has %d fragments and %s has %d; store one with: gf put --like %[1]s", names.Quote(input.Path), l.Size, names.Quote(path), size)
		}
	}
	if l.Spec.Only == nil {
		l.ranks = upTo(l.Size)
		return nil
	}
	if l.ranks, err = newRanks(l.Spec.Only); err == nil && l.ranks.last() >= l.Size {
		return invalid("%s has no fragment %d; its last is %d", names.Quote(input.Path), l.ranks.last(), l.Size-1)
	}
	return err
}

func (l *Layout) count() (err error) {
	if l.Spec.Only != nil {
		return invalid("-I picks fragments of the input, and this job has no input")
	}
	if first := l.Spec.Array; l.Spec.ArrayStep > 1 {
		l.ranks = ranks{step: int(l.Spec.ArrayStep), runs: []run{{int(first[0].First), int(first[0].Last), 0}}}
		l.ranks.count = int(first[0].Last-first[0].First)/l.ranks.step + 1
	} else if l.Spec.Array != nil {
		l.ranks, err = newRanks(l.Spec.Array)
	} else {
		l.ranks = upTo(max(1, int(l.Spec.Ranks), len(l.Spec.Hosts)))
	}
	l.Size = l.ranks.count
	return err
}

// Tasks returns how many tasks run.
func (l *Layout) Tasks() int { return l.ranks.count }

// Rank returns the rank of the task at index.
func (l *Layout) Rank(index int) int { return l.ranks.at(index) }

// Ordered reports whether output is printed task by task.
func (l *Layout) Ordered() bool { return l.Independent && !l.Spec.Stream }

// Needs sums the layout up for the job's record.
func (l *Layout) Needs() *wire.Needs {
	needs := Needs(l.Spec)
	needs.Ordered = l.Ordered()
	return needs
}

// Stdin reports whether rank 0 reads the caller's input.
func (l *Layout) Stdin() bool { return l.Spec.Stdin && !l.Independent && l.InputOnStdin == nil }
