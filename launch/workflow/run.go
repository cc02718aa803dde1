package workflow

import (
	"bytes"

	"gridfield/internal/wire"
)

// Run is the progress of one job through its graph. Tasks are numbered step by step, so each comes after those it waits for.
type Run struct {
	*Graph
	Owner
	// unfinished has the contents that earlier runs began, and earlier the leases of those runs.
	unfinished map[string]bool
	earlier    [][]byte

	tasks []task
	// due tasks wait for nothing, and have yet to be judged.
	due []int
	// complete steps have yet to be published.
	complete         []int
	firstOpen, fresh int
	// newlyFresh waits for TakeFresh.
	newlyFresh []uint32
}

type task struct {
	step int32
	// awaited counts the tasks that it waits for by themselves.
	awaited uint8
	from    source
}

// source says where the outputs of a task that has succeeded are. Those from fromEarlier on are the runs in earlier.
type source uint8

const (
	nowhere source = iota
	fromThisRun
	fromStored
	fromEarlier
)

// MaxEarlierRuns bounds the runs whose unfinished outputs are used.
const MaxEarlierRuns = 16

func (r *Run) addTasks(index int) {
	s := &r.steps[index]
	s.first, s.left = len(r.tasks), s.tasks
	t := task{step: int32(index)}
	for _, input := range s.SplitInputs {
		if r.files[input].maker != none {
			t.awaited++
		}
	}
	for range s.tasks {
		r.tasks = append(r.tasks, t)
		r.release(len(r.tasks) - 1)
	}
}

func (r *Run) stepOf(task int) (s *step, fragment int) {
	s = &r.steps[r.tasks[task].step]
	return s, task - s.first
}

func (r *Run) isDue(task int) bool {
	s, _ := r.stepOf(task)
	return s.awaited == 0 && r.tasks[task].awaited == 0
}

func (r *Run) release(task int) {
	if r.isDue(task) {
		r.due = append(r.due, task)
	}
}

// Tasks returns how many tasks the workflow has.
func (r *Run) Tasks() int { return len(r.tasks) }

// Fresh returns how many tasks have been found up to date.
func (r *Run) Fresh() int { return r.fresh }

// HasDue reports whether Settle has anything to do.
func (r *Run) HasDue() bool { return len(r.due) > 0 }

// FirstOpen returns the first task that has not succeeded.
func (r *Run) FirstOpen() int {
	for r.firstOpen < len(r.tasks) && r.tasks[r.firstOpen].from != nowhere {
		r.firstOpen++
	}
	return r.firstOpen
}

// Settle judges up to budget tasks that wait for nothing, and returns those that must run. Each is returned once.
// The catalogue must have the outputs of every task that has succeeded.
func (r *Run) Settle(c Catalogue, budget int) (stale []int) {
	for ; budget > 0 && len(r.due) > 0; budget-- {
		task := r.due[0]
		r.due = r.due[1:]
		if from := r.judge(c, task); from == nowhere {
			stale = append(stale, task)
		} else {
			r.fresh, r.newlyFresh = r.fresh+1, append(r.newlyFresh, uint32(task))
			r.succeed(task, from)
		}
	}
	return stale
}

// Succeed takes note of a task that has run. made is nil if that was under an earlier leader.
func (r *Run) Succeed(task int, runNanos int64, made []*wire.Fragment) {
	if s, _ := r.stepOf(task); made != nil {
		s.timed, s.runNanos = s.timed+1, s.runNanos+runNanos
		for _, fragment := range made {
			s.bytes += fragment.Size
		}
	}
	r.succeed(task, fromThisRun)
}

func (r *Run) succeed(task int, from source) {
	s, fragment := r.stepOf(task)
	r.tasks[task].from = from
	for _, later := range s.pipelined {
		next := r.steps[later].first + fragment
		r.tasks[next].awaited--
		r.release(next)
	}
	if s.left--; s.left > 0 {
		return
	}
	r.complete = append(r.complete, int(r.tasks[task].step))
	for _, later := range s.followers {
		next := &r.steps[later]
		if next.awaited--; next.awaited == 0 {
			for i := range next.tasks {
				r.release(next.first + i)
			}
		}
	}
}

// content returns where one source has a file, or nil if it has none of it.
func (r *Run) content(f *file, from source) []byte {
	switch from {
	case fromThisRun:
		return wire.FlowContent(r.Lease, f.Path)
	case fromStored:
		return f.stored.content
	}
	if content := wire.FlowContent(r.earlier[from-fromEarlier], f.Path); r.unfinished[string(content)] {
		return content
	}
	return nil
}

// part returns one fragment of an input, which must have been made by now.
func (r *Run) part(c Catalogue, input uint32, index int) *wire.Fragment {
	f := &r.files[input]
	if f.maker == none {
		return c.Fragments(f.stored.content, uint32(index), 1)[0]
	}
	return c.Piece(r.content(f, r.tasks[r.steps[f.maker].first+index].from), uint32(index))
}

// whole returns an input's fragments as they are joined: only the first header counts.
func (r *Run) whole(c Catalogue, input uint32) []*wire.Fragment {
	fragments := make([]*wire.Fragment, r.fragments(input))
	headed := r.files[input].maker == none
	for i := range fragments {
		if fragments[i] = r.part(c, input, i); !headed && fragments[i].Skip > 0 {
			fragments[i].Skip, headed = 0, true
		}
	}
	return fragments
}

// Input is a file as one task reads it.
type Input struct {
	// Key is the same for tasks that read the same.
	Key        InputKey
	Name, Path []byte
	Executable bool
	Fragments  []*wire.Fragment
}

// InputKey is a file, and one of its fragments or Whole.
type InputKey struct{ File, Fragment int32 }

// Whole stands for all of a file's fragments.
const Whole = -1

// Inputs returns what a task that waits for nothing reads.
func (r *Run) Inputs(c Catalogue, task int) []Input {
	s, fragment := r.stepOf(task)
	inputs := make([]Input, 0, len(s.SplitInputs)+len(s.Inputs))
	for i, number := range s.reads() {
		f := &r.files[number]
		input := Input{Key: InputKey{int32(number), Whole}, Name: f.Name, Path: f.Path, Executable: f.stored.executable}
		if i < len(s.SplitInputs) {
			input.Key.Fragment, input.Fragments = int32(fragment), []*wire.Fragment{r.part(c, number, fragment)}
		} else {
			input.Fragments = r.whole(c, number)
		}
		if f.maker != none {
			input.Executable = input.Fragments[0].Making.GetExecutable()
		}
		inputs = append(inputs, input)
	}
	return inputs
}

// Step returns the step that a task belongs to.
func (r *Run) Step(task int) *wire.Step { return r.steps[r.tasks[task].step].Step }

// Record returns the ledger's record of a task that has not started.
func (r *Run) Record(task int) *wire.Task {
	s, fragment := r.stepOf(task)
	record := &wire.Task{Index: uint32(task), Rank: uint32(task), Step: uint32(r.tasks[task].step), Place: s.Place}
	if s.Outputs != nil {
		record.Source = bytes.Clone(r.files[s.Outputs[0]].Name)
	}
	if s.SplitInputs != nil {
		record.Fragment = new(uint32(fragment))
	}
	return record
}

// Outputs returns what a task is to leave.
func (r *Run) Outputs(task int) []*wire.Output {
	s, _ := r.stepOf(task)
	outputs := make([]*wire.Output, len(s.Outputs))
	for i, output := range s.Outputs {
		outputs[i] = &wire.Output{Path: r.files[output].Path, Name: r.files[output].Name, HeaderLines: s.GetOutHeader()}
	}
	return outputs
}
