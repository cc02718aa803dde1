// Package workflow follows a graph of steps: what is up to date, what may run next, and what to publish.
// It is pure, and reads only what the job has pinned or made, so a new leader comes to the same decisions.
package workflow

import (
	"bytes"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const (
	// none is the maker of a file that no step makes.
	none            = -1
	maxSplitInputs  = 64
	maxLabel        = 1 << 10
	maxVariableSize = 100 << 10
)

// Graph is a workflow whose files have yet to be looked up.
type Graph struct {
	files []file
	steps []step
}

type file struct {
	*wire.FlowFile
	maker int
	// stored is the version that was at its path, or was shipped, when the job was submitted.
	stored version
	// digest stands for all of its bytes. It is worked out when first needed.
	digest []byte
}

type version struct {
	exists, executable bool
	content            []byte
	fragments          int
}

type step struct {
	*wire.Step
	// followers wait for all of its tasks. Task i of each of the pipelined waits for its task i.
	followers, pipelined []int
	first, tasks         int
	// awaited counts the steps that it waits for whole, and left its tasks that have not succeeded.
	awaited, left int
	// recipe stands for what all its tasks have in common. It is worked out when first needed.
	recipe []byte
	// What its tasks that ran under this leader have taken and written, in all.
	timed           int
	runNanos, bytes int64
}

func invalid(format string, args ...any) error {
	return wire.Faultf(wire.Fault_INVALID, format, args...)
}

func overLimit(format string, args ...any) error {
	return wire.Faultf(wire.Fault_LIMIT, format, args...)
}

// blame says which rule an error is about.
func (s *step) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", names.Quote(s.Place), err)
}

// ReadGraph checks what a client sent. It reads no page after the one that passes a limit.
func ReadGraph(pages uint32, read func(index uint32) *wire.FlowPage) (*Graph, error) {
	g, size, edges := &Graph{}, 0, 0
	for i := range pages {
		page := read(i)
		if page == nil {
			return nil, invalid("the workflow's graph was not stored whole under the job's lease")
		}
		for _, f := range page.Files {
			g.files = append(g.files, file{FlowFile: f, maker: none})
		}
		for _, s := range page.Steps {
			g.steps, edges = append(g.steps, step{Step: s}), edges+len(s.Inputs)+len(s.After)
		}
		switch size += proto.Size(page); {
		case size > wire.MaxFlowSize:
			return nil, overLimit("a workflow's commands and names can take at most %d MiB", wire.MaxFlowSize>>20)
		case len(g.steps) > wire.MaxFragments || len(g.files) > wire.MaxFlowFiles:
			return nil, overLimit("a workflow can have at most %d tasks and %d files", wire.MaxFragments, wire.MaxFlowFiles)
		case edges > maxReads:
			return nil, overLimit("a workflow's rules can have at most %d inputs in all", maxReads)
		}
	}
	if len(g.steps) == 0 {
		return nil, invalid("the workflow has nothing to do")
	}
	if err := g.checkFiles(); err != nil {
		return nil, err
	}
	// Backwards, so that an input which has a maker by then is one that a later step makes.
	for i := len(g.steps) - 1; i >= 0; i-- {
		if err := g.checkStep(i); err != nil {
			return nil, g.steps[i].blame(err)
		}
	}
	for i := range g.steps {
		g.link(i)
	}
	return g, nil
}

func (g *Graph) checkFiles() error {
	seen := make(map[uint64]bool, len(g.files))
	for _, f := range g.files {
		name := string(f.Name)
		if max(len(name), len(f.Path)) > names.MaxPath {
			return overLimit("%s...: a file's name and its path can each have at most %d bytes", names.Quote(name[:min(len(name), 40)]), names.MaxPath)
		} else if !filepath.IsLocal(name) || name != path.Clean(name) || name == "." || bytes.IndexByte(f.Name, 0) >= 0 {
			return invalid("%s cannot be the name of a file in a task's directory", names.Quote(name))
		}
		if f.Path == nil {
			continue
		}
		digest := wire.PathDigest(f.Path)
		if seen[digest] {
			return invalid("%s is listed twice", names.Quote(f.Path))
		}
		seen[digest] = true
	}
	return nil
}

func (g *Graph) checkStep(index int) error {
	s := &g.steps[index]
	if err := checkCommand(s.Step); err != nil {
		return err
	}
	all := slices.Concat(s.Inputs, s.SplitInputs, s.Outputs)
	slices.Sort(all)
	switch {
	case len(s.Outputs) > wire.MaxStepOutputs || len(s.SplitInputs) > maxSplitInputs:
		return overLimit("a rule can have at most %d outputs, and be split by %d inputs", wire.MaxStepOutputs, maxSplitInputs)
	case len(all) > 0 && int(all[len(all)-1]) >= len(g.files) || len(slices.Compact(all)) != len(s.Inputs)+len(s.SplitInputs)+len(s.Outputs):
		return invalid("it names a file twice, or one that is not listed")
	case slices.ContainsFunc(s.After, func(earlier uint32) bool { return int(earlier) >= index }),
		slices.ContainsFunc(s.reads(), func(input uint32) bool { return g.files[input].maker != none }):
		return invalid("it comes before a step that it depends on")
	}
	for _, output := range s.Outputs {
		f := &g.files[output]
		if f.maker != none || f.Path == nil {
			return invalid("%s is made twice, or is not in the cluster", names.Quote(f.Name))
		}
		f.maker = index
	}
	return nil
}

func checkCommand(s *wire.Step) error {
	size := len(s.Command)
	for _, variable := range s.Env {
		if size += len(variable); bytes.IndexByte(variable, '=') < 1 || bytes.IndexByte(variable, 0) >= 0 || len(variable) > maxVariableSize {
			return invalid("a variable is malformed, or longer than %d KiB", maxVariableSize>>10)
		}
	}
	switch {
	case bytes.IndexByte(s.Command, 0) >= 0:
		return invalid("the command has a NUL byte")
	case size > wire.MaxStepCommand:
		return overLimit("a command with its variables can have at most %d MiB", wire.MaxStepCommand>>20)
	case s.Cpus > wire.MaxCPUs || s.Memory < 0 || s.TimeLimitNanos < 0 || s.GetOutHeader() > wire.MaxHeaderLines || max(len(s.Place), len(s.Kind)) > maxLabel:
		return invalid("its CPUs, memory, time limit, header or name are out of range")
	default:
		return nil
	}
}

// reads returns all of a step's inputs, the split ones first.
func (s *step) reads() []uint32 {
	if s.SplitInputs == nil {
		return s.Inputs
	}
	return slices.Concat(s.SplitInputs, s.Inputs)
}

func (g *Graph) link(index int) {
	s := &g.steps[index]
	follow := func(earlier int) {
		if earlier != none {
			g.steps[earlier].followers = append(g.steps[earlier].followers, index)
			s.awaited++
		}
	}
	for _, input := range s.Inputs {
		follow(g.files[input].maker)
	}
	for _, earlier := range s.After {
		follow(int(earlier))
	}
	for _, input := range s.SplitInputs {
		if maker := g.files[input].maker; maker != none {
			g.steps[maker].pipelined = append(g.steps[maker].pipelined, index)
		}
	}
}

// Paths returns the files in the cluster, which are to be pinned in this order.
func (g *Graph) Paths() (paths [][]byte) {
	for _, f := range g.files {
		if f.Path != nil {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

// EachOutput visits the paths that the workflow writes. An error is given the place of its rule.
func (g *Graph) EachOutput(visit func(path []byte) error) error {
	for _, f := range g.files {
		if f.maker == none {
			continue
		}
		if err := visit(f.Path); err != nil {
			return g.steps[f.maker].blame(err)
		}
	}
	return nil
}

// Shipped returns the contents that came with the workflow.
func (g *Graph) Shipped() (contents [][]byte) {
	for _, f := range g.files {
		if f.Path == nil && f.Shipped != nil {
			contents = append(contents, f.Shipped)
		}
	}
	return contents
}

// EachStep visits the steps in order. An error is given the place of its rule.
func (g *Graph) EachStep(visit func(*wire.Step) error) error {
	for i := range g.steps {
		if err := visit(g.steps[i].Step); err != nil {
			return g.steps[i].blame(err)
		}
	}
	return nil
}
