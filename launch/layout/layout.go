// Package layout turns a job's plan into its tasks: which file is the input, how many tasks there are,
// and what each argument becomes. It is pure, so a new leader works out the same layout again.
package layout

import (
	"slices"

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

	// Input has the files whose fragments are the tasks, in rank order.
	Input        []*wire.Entry
	InputOnStdin bool
	Words        []*wire.Word
	Wholes       []Whole
	Outputs      []*wire.Output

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
	input, err := chooseInput(spec, sources)
	if err != nil {
		return nil, err
	}
	l := &Layout{Spec: spec, Outputs: Outputs(spec), Together: spec.Ranks > 0 || spec.Hosts != nil}
	l.Independent = input != "" || spec.Array != nil
	l.RetryLost = l.Independent || !l.Together && len(sources) > 0
	if input != "" {
		err = l.splitBy(sources[input])
	} else {
		err = l.count()
	}
	if err != nil {
		return nil, err
	}
	if l.Tasks() > wire.MaxFragments {
		return nil, wire.Faultf(wire.Fault_LIMIT, "the job has %d tasks, and the limit is %d", l.Tasks(), wire.MaxFragments)
	}
	return l, l.bind(input, sources)
}

// chooseInput returns the path whose fragments become tasks, or "". It never guesses between several.
func chooseInput(spec *wire.JobSpec, sources map[string]source) (string, error) {
	if spec.Input != nil {
		if sources[string(spec.Input)].Shape == wire.Source_INDEX {
			return "", wire.Faultf(wire.Fault_NOT_FOUND, "%s: no such file or directory", names.Quote(spec.Input))
		}
		return string(spec.Input), nil
	}
	if spec.Ranks > 0 || spec.Hosts != nil || spec.Array != nil {
		return "", nil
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
			return path, nil
		case most > 1 || total > 1 && !index:
			return "", invalid("%s has %d fragments, and gfrun does not guess what to split by: "+
				"name the input with -G, or give one task the whole of every file with -N 1", names.Quote(path), total)
		}
	}
	return "", nil
}

func (l *Layout) splitBy(input source) (err error) {
	l.Input = slices.DeleteFunc(slices.Clone(input.entries), func(e *wire.Entry) bool { return e.Inode.Dir })
	if l.Size, _ = input.fragments(); l.Size == 0 {
		return wire.Faultf(wire.Fault_NOT_FOUND, "%s: holds no files", names.Quote(input.Path))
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
	if l.Spec.Array != nil {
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

// Stdin reports whether rank 0 reads the caller's input.
func (l *Layout) Stdin() bool { return l.Spec.Stdin && !l.Independent }
