package state

import (
	"encoding/binary"

	"gridfield/internal/wire"
)

// discard queues something for collect, so that removing anything takes one small step.
func (c *change) discard(garbage *wire.Garbage) {
	c.put(key(tableGarbage, u64(c.next.GarbageTail)), garbage)
	c.next.GarbageTail++
}

// collect frees up to budget records from the head of the queue.
func (c *change) collect(budget int) {
	for budget > 0 && c.next.GarbageHead < c.next.GarbageTail {
		head := key(tableGarbage, u64(c.next.GarbageHead))
		garbage := need[wire.Garbage](c.Tx, head)
		if dir, ok := garbage.What.(*wire.Garbage_Directory); ok {
			budget -= c.collectEntries(dir.Directory, garbage, budget)
		} else {
			for ; budget > 0 && garbage.Remaining > 0; budget-- {
				garbage.Remaining--
				c.collectItem(garbage)
			}
		}
		if garbage.Remaining > 0 {
			c.put(head, garbage)
			return
		}
		c.delete(head)
		c.next.GarbageHead++
		budget--
	}
}

// collectItem frees the item numbered garbage.Remaining.
func (c *change) collectItem(garbage *wire.Garbage) {
	switch what := garbage.What.(type) {
	case *wire.Garbage_Content:
		c.dropPiece(what.Content, &wire.Content{}, garbage.Remaining)
	case *wire.Garbage_OldRule:
		if content := find[wire.Content](c.Tx, key(tableContents, what.OldRule)); content != nil {
			c.applyRule(what.OldRule, garbage.Remaining, content.Rule)
		}
	case *wire.Garbage_Job:
		c.delete(key(tableTasks, u64(what.Job), u32(garbage.Remaining)))
	case *wire.Garbage_Flow:
		c.delete(flowPageKey(what.Flow, garbage.Remaining))
	case *wire.Garbage_Lease:
		at := key(tablePins, what.Lease, u32(garbage.Remaining))
		// The lease of a job that was retried has lost its earlier pins already.
		c.dropContent(find[wire.Entry](c.Tx, at).GetInode().GetContent())
		c.delete(at)
	}
}

// collectEntries unlinks entries of a removed directory, and returns how many.
func (c *change) collectEntries(dir uint64, garbage *wire.Garbage, budget int) int {
	count := 0
	garbage.Remaining = 0
	for name, value := range c.scan(key(tableEntries, u64(dir)), garbage.After) {
		if count == budget {
			garbage.Remaining = 1
			break
		}
		child := c.step(string(name), binary.BigEndian.Uint64(value))
		c.detach(dir, child)
		c.dropName(child)
		garbage.After = name
		count++
	}
	return count
}
