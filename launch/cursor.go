package launch

import (
	"fmt"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/meta/state"
)

// task is one unit of a job, across its attempts.
type task struct {
	record *wire.Task
	// The fragment that it reads, if any.
	file          *wire.Entry
	fragmentIndex uint32
	firstRecord   int64

	attempt *attempt
	// setbacks counts attempts that the cluster failed; the next avoids the node of the last.
	setbacks  int
	avoid     uint32
	copyInput bool
	streams   [2]stream
	mustPull  bool
}

// stream is what the leader knows of a task's stdout or stderr.
type stream struct {
	size int64
	head []byte
	told int
}

// failure names the task in an error.
func (t *task) failure(cause error) error {
	return fmt.Errorf("%s: %w", names.Task(int(t.record.Rank), string(t.file.GetPath()), int(t.fragmentIndex)), cause)
}

func (t *task) fragment(tx *state.Tx) *wire.Fragment {
	return tx.Fragments(t.file.Inode.Content, t.fragmentIndex, 1)[0]
}

// cursor makes a job's tasks one by one, in rank order.
type cursor struct {
	layout *layout.Layout
	next   int
	// Its place in the input: a file, the rank of that file's first fragment, and the records in
	// the fragments counted so far.
	file, fileRank int
	counted        uint32
	records        int64
}

func (c *cursor) advance(tx *state.Tx) *task {
	rank := c.layout.Rank(c.next)
	t := &task{record: &wire.Task{Index: uint32(c.next), Rank: uint32(rank)}}
	c.next++
	if c.layout.Input == nil {
		return t
	}
	for rank >= c.fileRank+int(c.layout.Input[c.file].Inode.Fragments) {
		c.fileRank += int(c.layout.Input[c.file].Inode.Fragments)
		c.file, c.counted, c.records = c.file+1, 0, 0
	}
	t.file, t.fragmentIndex = c.layout.Input[c.file], uint32(rank-c.fileRank)
	for ; c.counted < t.fragmentIndex; c.counted++ {
		c.records += tx.Fragments(t.file.Inode.Content, c.counted, 1)[0].Records
	}
	t.firstRecord = c.records
	return t
}
