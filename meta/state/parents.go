package state

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const (
	// maxDepth bounds the directories above an anchor. It is twice what the longest path can pass through.
	maxDepth = 4096
	// maxDetours bounds the other names by which a file is sought, if the user cannot reach the first.
	maxDetours = 64
)

func otherNameKey(dir uint64, child step) []byte {
	return key(tableOtherNames, u64(child.number), u64(dir), []byte(child.name))
}

// newKey is as hard to guess as the path at which an inode is made.
func (c *change) newKey(dir step, name string) uint64 {
	sum := sha256.Sum256(slices.Concat(u64(dir.Key), u64(uint64(c.TimeNanos)), []byte(name)))
	return binary.BigEndian.Uint64(sum[:])
}

// Made returns an inode that the user has just made, which needs no key.
func (a *Access) Made(number uint64) (*wire.Entry, error) {
	return a.Stat(names.Anchor{Number: number, Key: find[wire.Inode](a.Tx, inodeKey(number)).GetKey()}.Path(), false)
}

// attach gives an inode a name, and the way back from it. The caller saves the inode.
func (c *change) attach(dir uint64, child step) {
	c.putRaw(entryKey(dir, child.name), u64(child.number))
	if child.Parent == nil {
		child.Parent = &dir
	} else {
		c.putRaw(otherNameKey(dir, child), nil)
	}
}

// detach is the reverse of attach.
func (c *change) detach(dir uint64, child step) {
	c.delete(entryKey(dir, child.name))
	if child.Dir || child.Links == 1 {
		child.Parent = nil
		return
	}
	dropped := otherNameKey(dir, child)
	if _, isOther := c.raw(dropped); !isOther {
		child.Parent = nil
		for rest := range c.scan(key(tableOtherNames, u64(child.number)), nil) {
			child.Parent, dropped = new(binary.BigEndian.Uint64(rest)), key(tableOtherNames, u64(child.number), rest)
			break
		}
	}
	c.delete(dropped)
}

// start returns the place from which a path is walked. An anchor needs the same rights as a path to it.
func (a *Access) start(p string) (at place, err error) {
	given, rest, _ := names.CutAnchor(p)
	at = place{path: p, trail: []step{a.step("", rootInode)}}
	if at.missing, err = names.Split(rest); err != nil || given.Number == rootInode {
		return at, err
	}
	anchor := step{"", given.Number, find[wire.Inode](a.Tx, inodeKey(given.Number))}
	if anchor.Inode == nil || anchor.Key != given.Key || anchor.Parent == nil {
		return at, at.fault(wire.Fault_STALE)
	}
	if err = a.climb(&at, anchor, *anchor.Parent); err == nil || !anchor.Dir && a.climbOtherwise(&at, anchor) {
		return at, nil
	}
	return at, err
}

func (a *Access) climbOtherwise(at *place, anchor step) bool {
	detours := 0
	for rest := range a.scan(key(tableOtherNames, u64(anchor.number)), nil) {
		if a.climb(at, anchor, binary.BigEndian.Uint64(rest)) == nil {
			return true
		} else if detours++; detours == maxDetours {
			break
		}
	}
	return false
}

// climb extends a trail that has only the root, down to an anchor that is in dir.
func (a *Access) climb(at *place, anchor step, dir uint64) error {
	trail := []step{anchor}
	for dir != rootInode {
		inode := find[wire.Inode](a.Tx, inodeKey(dir))
		if inode == nil || inode.Parent == nil {
			// It is in a tree that has been removed, and is yet to be collected.
			return at.fault(wire.Fault_STALE)
		} else if len(trail) == maxDepth {
			return wire.Faultf(wire.Fault_LIMIT, "%s: it is more than %d directories deep", names.Quote(at.path), maxDepth)
		}
		trail, dir = append(trail, step{"", dir, inode}), *inode.Parent
	}
	trail = append(trail, at.trail[0])
	if slices.ContainsFunc(trail[1:], func(s step) bool { return !a.may(s.Inode, maySearch) }) {
		return at.fault(wire.Fault_DENIED)
	}
	slices.Reverse(trail)
	at.trail = trail
	return nil
}
