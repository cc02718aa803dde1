package state

import (
	"bytes"

	"gridfield/internal/wire"
)

// Mark returns where the history stands.
func (tx *Tx) Mark() *wire.Mark {
	counters := tx.counters()
	return &wire.Mark{Reign: counters.Reign, Index: counters.Applied}
}

// HasPassed reports whether the history went through a mark. If it did not, this state is another
// cluster's, or was put back from a copy, and fragments that it does not know may still be wanted.
func (tx *Tx) HasPassed(mark *wire.Mark) bool {
	end := tx.Mark()
	if len(mark.GetReign()) != wire.IDSize {
		return false
	} else if !bytes.Equal(mark.Reign, end.Reign) {
		end = find[wire.Mark](tx, key(tableReigns, mark.Reign))
	}
	return end != nil && mark.Index <= end.Index
}

func (c *change) beginReign(reign []byte) {
	if last := c.Mark(); last.Reign != nil {
		c.put(key(tableReigns, last.Reign), last)
	}
	c.next.Reign = reign
}

func (c *change) forgetReigns() {
	for reign := range c.scan(key(tableReigns), nil) {
		c.delete(key(tableReigns, reign))
	}
	c.next.Reign = nil
}
