package launch

import (
	"fmt"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/launch/workflow"
	"gridfield/meta/state"
)

// task is one unit of a job, across its attempts.
type task struct {
	record *wire.Task
	// inputs has a fragment of each of the job's inputs.
	inputs []part
	// near are the nodes where it would best run.
	near []uint32
	// recipe is set in a workflow.
	recipe workflow.Recipe

	attempt *attempt
	// setbacks counts attempts that the cluster failed; the next avoids the node of the last.
	setbacks  int
	avoid     uint32
	copyInput bool
	streams   [2]stream
	mustPull  bool
}

// part is one fragment of a file.
type part struct {
	file        *wire.Entry
	index       uint32
	firstRecord int64
}

func (p part) fragment(tx *state.Tx) *wire.Fragment {
	return tx.Fragments(p.file.Inode.Content, p.index, 1)[0]
}

func (p part) String() string { return names.Fragment(p.file.Path, int(p.index)) }

// source returns the input that stands for the task, which is empty if it has none.
func (t *task) source() part {
	if t.inputs == nil {
		return part{}
	}
	return t.inputs[0]
}

// stream is what the leader knows of a task's stdout or stderr.
type stream struct {
	size int64
	head []byte
	told int
}

// failure names the task in an error.
func (t *task) failure(cause error) error {
	if t.record.Place != "" {
		return fmt.Errorf("%s: %w", names.Step(t.record.Place, string(t.record.Source), t.record.Fragment), cause)
	}
	return fmt.Errorf("%s: %w", names.Task(int(t.record.Rank), string(t.source().file.GetPath()), int(t.source().index)), cause)
}

// blame names a paired input in an error. The first is named with its task.
func (t *task) blame(input int, cause error) error {
	if input == 0 {
		return cause
	}
	return fmt.Errorf("%s: %w", t.inputs[input], cause)
}

// cursor makes a job's tasks one by one, in rank order.
type cursor struct {
	layout *layout.Layout
	next   int
	places []inputCursor
}

func (c *cursor) advance(tx *state.Tx) *task {
	rank, fragment := c.layout.Rank(c.next), c.layout.Fragment(c.next)
	t := &task{record: &wire.Task{Index: uint32(c.next), Rank: uint32(rank)}}
	if c.next++; c.places == nil {
		c.places = make([]inputCursor, len(c.layout.Inputs))
	}
	for i, files := range c.layout.Inputs {
		t.inputs = append(t.inputs, c.places[i].seek(tx, files, fragment))
	}
	return t
}

// inputCursor is a place in one input: a file, the rank of that file's first fragment, and the records in
// the fragments counted so far.
type inputCursor struct {
	file, fileRank int
	counted        uint32
	records        int64
}

func (c *inputCursor) seek(tx *state.Tx, files []*wire.Entry, rank int) part {
	for rank >= c.fileRank+int(files[c.file].Inode.Fragments) {
		c.fileRank += int(files[c.file].Inode.Fragments)
		c.file, c.counted, c.records = c.file+1, 0, 0
	}
	index := uint32(rank - c.fileRank)
	for ; c.counted < index; c.counted++ {
		c.records += part{file: files[c.file], index: c.counted}.fragment(tx).Records
	}
	return part{files[c.file], index, c.records}
}

// checkPairs refuses inputs whose records would not line up in every task.
func checkPairs(tx *state.Tx, l *layout.Layout) error {
	for c := (cursor{layout: l}); len(l.Inputs) > 1 && c.next < l.Tasks(); {
		inputs := c.advance(tx).inputs
		for _, other := range inputs[1:] {
			if a, b := inputs[0].fragment(tx).Records, other.fragment(tx).Records; a != b {
				return wire.Faultf(wire.Fault_INVALID, "%s has %d records and %s has %d; store one with: gf put --like %s",
					inputs[0], a, other, b, names.Quote(inputs[0].file.Path))
			}
		}
	}
	return nil
}
