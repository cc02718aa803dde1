package state

import (
	"encoding/binary"
	"iter"
	"path"
	"slices"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const (
	rootInode = 0
	dirMode   = 0o755
)

func entryKey(dir uint64, name string) []byte { return key(tableEntries, u64(dir), []byte(name)) }

func inodeKey(number uint64) []byte { return key(tableInodes, u64(number)) }

// step is one name along a path, and what it stands for.
type step struct {
	name   string
	number uint64
	*wire.Inode
}

func (tx *Tx) step(name string, number uint64) step {
	if number != rootInode {
		return step{name, number, need[wire.Inode](tx, inodeKey(number))}
	}
	root := &wire.Inode{Dir: true, Mode: dirMode}
	if stored := find[wire.Inode](tx, inodeKey(number)); stored != nil {
		root = stored
	}
	return step{name, number, root}
}

// place is as far along a path as the namespace goes.
type place struct {
	path string
	// trail leads from the root, with no link on the way. missing are the names that do not exist yet beneath its end.
	trail   []step
	missing []string
	// displaced is a link that has the one missing name now.
	displaced *step
}

func (at place) last() step   { return at.trail[len(at.trail)-1] }
func (at place) parent() step { return at.trail[max(0, len(at.trail)-2)] }
func (at place) exists() bool { return len(at.missing) == 0 }

func (at place) fault(kind wire.Fault_Kind) error { return pathFault(kind, at.path) }

// walk follows symbolic links, but one at the very end only if asked.
func (a *Access) walk(p string, follow bool) (place, error) {
	at, err := a.start(p)
	for links := 0; err == nil && !at.exists(); {
		dir, name := at.last(), at.missing[0]
		switch {
		case !dir.Dir:
			return at, at.fault(wire.Fault_NOT_DIR)
		case !a.may(dir.Inode, maySearch):
			return at, at.fault(wire.Fault_DENIED)
		case name == "..":
			at.trail, at.missing = at.trail[:max(1, len(at.trail)-1)], at.missing[1:]
			continue
		}
		value, found := a.raw(entryKey(dir.number, name))
		if !found {
			return at, at.checkMissing()
		}
		next := a.step(name, binary.BigEndian.Uint64(value))
		switch at.missing = at.missing[1:]; {
		case next.Target == nil || at.exists() && !follow:
			at.trail = append(at.trail, next)
		case links == names.MaxLinks:
			err = at.fault(wire.Fault_LOOP)
		case a.isPlanted(dir, next):
			err = at.fault(wire.Fault_DENIED)
		default:
			links++
			at.divert(string(next.Target))
		}
	}
	return at, err
}

// isPlanted reports whether a link is a stranger's, in a directory where anyone may put one. As in Linux, it is not followed.
func (a *Access) isPlanted(dir, link step) bool {
	const openToAll = wire.ModeSticky | mayWrite
	return dir.Mode&openToAll == openToAll && link.Owner != a.user.Name && link.Owner != dir.Owner
}

func (at *place) divert(target string) {
	if path.IsAbs(target) {
		at.trail = at.trail[:1]
	}
	parts := slices.DeleteFunc(strings.Split(target, "/"), func(name string) bool { return name == "" || name == "." })
	at.missing = append(parts, at.missing...)
}

// checkMissing refuses names, which came from a link's target, that could never be made.
func (at place) checkMissing() error {
	if slices.ContainsFunc(at.missing, func(name string) bool { return name == ".." || len(name) > names.MaxName }) {
		return at.fault(wire.Fault_NOT_FOUND)
	}
	return nil
}

func (a *Access) lookup(p string, follow bool) (place, error) {
	at, err := a.walk(p, follow)
	if err == nil && !at.exists() {
		err = at.fault(wire.Fault_NOT_FOUND)
	}
	return at, err
}

// lookupWith is lookup for what the user must have rights to.
func (a *Access) lookupWith(p string, rights uint32) (step, error) {
	at, err := a.lookup(p, true)
	if err == nil && !a.may(at.last().Inode, rights) {
		err = at.fault(wire.Fault_DENIED)
	}
	return at.last(), err
}

func (s step) entry(p string) *wire.Entry {
	return &wire.Entry{Path: []byte(p), Inode: s.Inode, Number: s.number}
}

// Stat returns the entry at a path. A directory has the rule that holds in it, even if that is not its own.
func (a *Access) Stat(p string, follow bool) (*wire.Entry, error) {
	at, err := a.lookup(p, follow)
	if err != nil {
		return nil, err
	}
	if dir, above := at.last(), at.ruleAbove(); dir.Dir && above != nil {
		dir.Rule, dir.AskedCopies = above.Rule, above.AskedCopies
	}
	return at.last().entry(p), nil
}

func (a *Access) readable(p string, follow bool) (*wire.Entry, error) {
	entry, err := a.Stat(p, follow)
	if err != nil {
		return nil, err
	} else if entry.Inode.Special != wire.Inode_NONE {
		return nil, notRegular(p)
	}
	return entry, a.CanRead(entry)
}

// walkOverLink is walk for what is to replace a link at the path, if there is one. The place is then as if that had gone.
func (a *Access) walkOverLink(p string) (place, error) {
	at, err := a.walk(p, false)
	if link := at.last(); err == nil && at.exists() && link.Target != nil {
		if !a.mayUnlink(at.parent().Inode, link.Inode) {
			return at, at.fault(wire.Fault_DENIED)
		}
		at.trail, at.missing, at.displaced = at.trail[:len(at.trail)-1], []string{link.name}, &link
	}
	return at, err
}

// leadsTo reports whether following a path ends at that inode.
func (a *Access) leadsTo(p string, inode *step) bool {
	at, err := a.lookup(p, true)
	return err == nil && inode != nil && at.last().number == inode.number
}

// List returns the entries of a directory whose names start with prefix, in name order.
func (a *Access) List(dir, prefix string) (iter.Seq[*wire.Entry], error) {
	return a.ListAfter(dir, prefix, "")
}

// ListAfter is List for the names that go on from prefix with something that sorts after rest.
func (a *Access) ListAfter(dir, prefix, rest string) (iter.Seq[*wire.Entry], error) {
	at, err := a.lookup(dir, true)
	switch {
	case err != nil:
		return nil, err
	case !at.last().Dir:
		return nil, at.fault(wire.Fault_NOT_DIR)
	case !a.may(at.last().Inode, mayRead|maySearch):
		return nil, at.fault(wire.Fault_DENIED)
	default:
		return a.children(at.last().number, dir, prefix, rest), nil
	}
}

func (tx *Tx) children(number uint64, dir, prefix, after string) iter.Seq[*wire.Entry] {
	dir = strings.TrimSuffix(dir, "/") + "/" + prefix
	return func(yield func(*wire.Entry) bool) {
		for rest, value := range tx.scan(entryKey(number, prefix), []byte(after)) {
			if !yield(tx.step("", binary.BigEndian.Uint64(value)).entry(dir + string(rest))) {
				return
			}
		}
	}
}
