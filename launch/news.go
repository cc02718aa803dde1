package launch

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"gridfield/internal/wire"
)

// noteEnds adds the tasks whose ends have just been committed to the job's journal.
func (j *job) noteEnds() {
	if j.journalID == 0 {
		return
	}
	for t := range j.unsaved.all() {
		if t.record.Outcome != nil {
			j.journal = append(j.journal, t.record.Index)
		}
	}
}

// News returns, in order, a live job's tasks that have ended since a bookmark and those that run, and a later bookmark.
// Whoever follows a workflow thus reads each record once, in whatever order the tasks run. If it does not know the
// bookmark, the new one is fresh: it stands for all that has been committed by now.
func (c *Coordinator) News(id uint64, since *wire.Bookmark) ([]uint32, *wire.Bookmark, error) {
	var indexes []uint32
	var next *wire.Bookmark
	err := c.ask(func() error {
		j := c.jobs[id]
		if j == nil || j.record.Over() {
			return nil
		}
		j.journalID = cmp.Or(j.journalID, rand.Uint64()|1)
		next = &wire.Bookmark{Journal: j.journalID, Place: uint32(len(j.journal)), FirstOpen: j.record.FirstOpen}
		if next.Fresh = since.Journal != next.Journal || since.Place > next.Place; next.Fresh {
			return nil
		}
		if next.More = next.Place-since.Place > wire.PageSize; next.More {
			next.Place, next.FirstOpen = since.Place+wire.PageSize, since.FirstOpen
		}
		indexes = slices.Clone(j.journal[since.Place:next.Place])
		for a := range j.attempts {
			// The output of a short task is better read once it is stored.
			if !next.More && time.Since(a.placement.Start) > liveOutputDelay {
				indexes = append(indexes, a.task.record.Index)
			}
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	slices.Sort(indexes)
	return slices.Compact(indexes), next, nil
}

const liveOutputDelay = 200 * time.Millisecond
