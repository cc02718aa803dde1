package state

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

func (c *change) rename(op *wire.Rename) error {
	from, err := c.removable(string(op.From))
	if err != nil {
		return err
	}
	if same, err := c.lookup(string(op.To), false); err == nil && same.last().number == from.last().number {
		return sameFile(op.From, op.To)
	} else if op.Exchange {
		return c.exchange(from, string(op.To))
	}
	to, v, err := c.vacancy(string(op.To), from.last().Dir, op.Exclusive)
	if err != nil {
		return err
	}
	// Like mv, a path refuses to put a link in the place of its target. Like renameat, an anchor does not.
	if _, _, anchored := names.CutAnchor(from.path); !anchored && c.leadsTo(from.path, v.occupant) {
		return sameFile(op.From, op.To)
	} else if err := c.canMove(from, to, v.dir); err != nil {
		return err
	}
	c.vacate(v)
	c.takeOut(from)
	c.putIn(from, to, v.dir, v.name)
	return nil
}

func (c *change) exchange(one place, p string) error {
	other, err := c.removable(p)
	if err != nil {
		return err
	} else if err := cmp.Or(c.canMove(one, other, other.parent()), c.canMove(other, one, one.parent())); err != nil {
		return err
	}
	c.takeOut(one)
	c.takeOut(other)
	c.putIn(one, other, other.parent(), other.last().name)
	c.putIn(other, one, one.parent(), one.last().name)
	return nil
}

func (a *Access) canMove(from, to place, dir step) error {
	switch moved := from.last(); {
	case slices.ContainsFunc(to.trail, func(s step) bool { return s.number == moved.number }):
		return wire.Faultf(wire.Fault_INVALID, "%s: a directory cannot be moved into itself", names.Quote(from.path))
	case moved.Dir && dir.number != from.parent().number && !a.may(moved.Inode, mayWrite):
		return from.fault(wire.Fault_DENIED)
	default:
		return nil
	}
}

// takeOut and putIn read their directories afresh, since the two may be one.
func (c *change) takeOut(from place) { c.removeEntry(c.step("", from.parent().number), from.last()) }

func (c *change) putIn(from, to place, dir step, name string) {
	moved := from.last()
	moved.name = name
	if above := to.ruleAbove(); above != nil && moved.IsFile() && !proto.Equal(above.Rule, from.ruleAbove().GetRule()) {
		// A file that is written elsewhere and moved in is as safe as one that is written here.
		c.giveRule(moved.Inode, moved.Rule.And(above.Rule), max(moved.AskedCopies, above.AskedCopies))
	}
	c.addEntry(c.step("", dir.number), moved)
	c.save(moved)
}
