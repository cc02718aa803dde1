package workflow

import (
	"bytes"
	"cmp"
	"slices"

	"gridfield/client/record"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// maxReads bounds the fragments that all tasks read, counted for each, since a plan has an edge for each.
const maxReads = 1 << 25

// Catalogue is what a run reads of the metadata.
type Catalogue interface {
	Fragments(content []byte, first, count uint32) []*wire.Fragment
	Piece(content []byte, index uint32) *wire.Fragment
	Published(content []byte) bool
	Estimate(kind uint64) *wire.Estimate
}

// Owner is the job that runs a workflow.
type Owner struct {
	Job   uint64
	User  string
	Lease []byte
	Spec  *wire.JobSpec
}

// Bind starts a run. Its pins are one for each of the graph's Paths, and then the unfinished outputs of earlier runs.
func (g *Graph) Bind(owner Owner, pins []*wire.Entry) (*Run, error) {
	r := &Run{Graph: g, Owner: owner, unfinished: map[string]bool{}}
	faults, inodes := map[uint32]error{}, make(map[uint64]*file, len(pins))
	for i := range g.files {
		f := &g.files[i]
		if f.Path == nil {
			f.stored = version{exists: true, executable: f.Executable, content: f.Shipped, fragments: 1}
			continue
		}
		if f.stored, faults[uint32(i)] = versionOf(pins[0]); faults[uint32(i)] == nil {
			delete(faults, uint32(i))
			if err := g.checkApart(inodes[pins[0].Number], f); err != nil {
				return nil, err
			}
			inodes[pins[0].Number] = f
		}
		pins = pins[1:]
	}
	for _, pin := range pins {
		lease := wire.LeaseOf(pin.Inode.Content)
		if r.unfinished[string(pin.Inode.Content)] = true; !slices.ContainsFunc(r.earlier, func(l []byte) bool { return bytes.Equal(l, lease) }) {
			r.earlier = append(r.earlier, lease)
		}
	}
	reads := 0
	for i := range g.steps {
		s := &g.steps[i]
		fragments, err := r.count(s, faults)
		if err != nil {
			return nil, s.blame(err)
		}
		if reads += fragments * s.tasks; len(r.tasks)+s.tasks > wire.MaxFragments || reads > maxReads {
			return nil, overLimit("a workflow can have at most %d tasks, which read at most %d fragments in all", wire.MaxFragments, maxReads)
		}
		r.addTasks(i)
	}
	return r, nil
}

// checkApart refuses an output that links have given a second name. What reads that would not wait for it, and get the old bytes.
func (g *Graph) checkApart(a, b *file) error {
	if a == nil || a.maker == none && b.maker == none {
		return nil
	} else if a.maker == none {
		a, b = b, a
	}
	return g.steps[a.maker].blame(invalid("its output %s is the same file as %s; use one name for it throughout", names.Quote(a.Path), names.Quote(b.Path)))
}

func versionOf(pin *wire.Entry) (version, error) {
	switch {
	case pin.Fault != nil:
		return version{}, pin.Fault
	case pin.Inode.Dir:
		return version{}, wire.Faultf(wire.Fault_IS_DIR, "%s: is a directory", names.Quote(pin.Path))
	default:
		return version{true, pin.Inode.Mode&0o111 != 0, pin.Inode.Content, int(pin.Inode.Fragments)}, nil
	}
}

// fragments returns how many a file has once it has been made.
func (g *Graph) fragments(input uint32) int {
	f := &g.files[input]
	if f.maker == none {
		return f.stored.fragments
	}
	return g.steps[f.maker].tasks
}

// count sets a step's number of tasks, and returns how many fragments each reads.
func (g *Graph) count(s *step, faults map[uint32]error) (reads int, err error) {
	for _, input := range s.reads() {
		if g.files[input].maker == none && faults[input] != nil {
			return 0, faults[input]
		}
	}
	for _, input := range s.SplitInputs {
		if s.tasks = cmp.Or(s.tasks, g.fragments(input)); s.tasks != g.fragments(input) {
			return 0, invalid("%s has %d fragments and %s has %d; store one with: gf put --like",
				names.Quote(g.files[s.SplitInputs[0]].Name), s.tasks, names.Quote(g.files[input].Name), g.fragments(input))
		}
	}
	s.tasks, reads = max(1, s.tasks), len(s.SplitInputs)
	for _, input := range s.Inputs {
		reads += g.fragments(input)
	}
	if reads > wire.MaxStepFragments {
		return 0, overLimit("a task can read at most %d fragments, and this would read %d", wire.MaxStepFragments, reads)
	}
	for _, output := range s.Outputs {
		if name := g.files[output].Name; s.tasks > 1 && s.OutHeader == nil && record.FormatOf(string(name)).IsTable() {
			return 0, invalid("%s is a table from several tasks; set OUT_HEADER to how many lines of header each writes, 0 or more", names.Quote(name))
		}
	}
	return reads, nil
}

// CheckPairs refuses stored inputs whose records would not line up in every task.
func (r *Run) CheckPairs(c Catalogue) error {
	for i := range r.steps {
		s := &r.steps[i]
		stored := slices.DeleteFunc(slices.Clone(s.SplitInputs), func(input uint32) bool { return r.files[input].maker != none })
		for index := 0; len(stored) > 1 && index < s.tasks; index++ {
			for _, other := range stored[1:] {
				if a, b := r.part(c, stored[0], index).Records, r.part(c, other, index).Records; a != b {
					return s.blame(invalid("%s has %d records and %s has %d; store one with: gf put --like",
						names.Fragment(r.files[stored[0]].Name, index), a, names.Fragment(r.files[other].Name, index), b))
				}
			}
		}
	}
	return nil
}
