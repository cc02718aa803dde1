package state

import (
	"bytes"
	"cmp"
	"path"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// newInode returns an inode that the user is about to make in dir.
func (a *Access) newInode(dir *wire.Inode, inode *wire.Inode) *wire.Inode {
	inode.Owner, inode.Group = a.user.Name, a.user.Name
	if inode.Mode &= wire.ModeBits; dir.Mode&wire.ModeSetgid != 0 {
		inode.Group = dir.Group
		if inode.Dir {
			inode.Mode |= wire.ModeSetgid
		}
	}
	if !inode.Dir {
		inode.Links = 1
	}
	return inode
}

// canCreate returns why the user cannot make the missing names of a place, the last with that size.
func (a *Access) canCreate(at place, size int64) error {
	if !a.may(at.last().Inode, mayWrite|maySearch) {
		return at.fault(wire.Fault_DENIED)
	}
	return a.checkQuotas(at.path, a.newInode(at.last().Inode, &wire.Inode{}), size, int64(len(at.missing)))
}

// create makes the missing names of a place: directories, and then leaf.
func (c *change) create(at place, leaf *wire.Inode) step {
	dir := at.last()
	c.vacate(vacancy{dir: dir, occupant: at.displaced})
	for i, name := range at.missing {
		inode := &wire.Inode{Dir: true, Mode: dirMode, ModifiedNanos: c.TimeNanos}
		if i == len(at.missing)-1 {
			inode = leaf
		}
		c.next.LastInode++
		made := step{name, c.next.LastInode, c.newInode(dir.Inode, inode)}
		made.Key = c.newKey(dir, name)
		c.addEntry(dir, made)
		c.save(made)
		c.charge(inode, +1)
		dir = made
	}
	return dir
}

func (c *change) save(s step) {
	s.ChangedNanos = c.TimeNanos
	c.put(inodeKey(s.number), s.Inode)
}

func (c *change) addEntry(dir, child step) {
	c.attach(dir.number, child)
	if dir.Children++; child.Dir {
		dir.Links++
	}
	dir.ModifiedNanos = c.TimeNanos
	c.save(dir)
}

func (c *change) removeEntry(dir, child step) {
	c.detach(dir.number, child)
	if dir.Children--; child.Dir {
		dir.Links--
	}
	dir.ModifiedNanos = c.TimeNanos
	c.save(dir)
}

// dropName frees an inode that has lost its last name. What lay beneath a directory is left to the collector.
func (c *change) dropName(s step) {
	if !s.Dir && s.Links > 1 {
		s.Links--
		c.save(s)
		return
	}
	c.delete(inodeKey(s.number))
	c.charge(s.Inode, -1)
	c.useRule(s.Content, s.Rule, nil)
	c.dropContent(s.Content)
	if s.HasXattrs {
		c.delete(xattrsKey(s.number))
	}
	if s.Children > 0 {
		c.discard(&wire.Garbage{What: &wire.Garbage_Directory{Directory: s.number}})
	}
}

func (c *change) mkdir(op *wire.Mkdir) error {
	at, err := c.walk(string(op.Path), op.Parents)
	if op.ReplaceLink {
		at, err = c.walkOverLink(at.path)
	}
	switch {
	case err != nil:
		return err
	case at.exists() && (!op.Parents || !at.last().Dir):
		return at.fault(wire.Fault_EXISTS)
	case at.exists():
		return nil
	case len(at.missing) > 1 && !op.Parents:
		return pathFault(wire.Fault_NOT_FOUND, path.Dir(at.path))
	}
	if err := c.canCreate(at, 0); err != nil {
		return err
	}
	c.create(at, &wire.Inode{Dir: true, Mode: op.Mode, ModifiedNanos: c.TimeNanos})
	return nil
}

func (c *change) makeInode(op *wire.Make) error {
	at, _, err := c.vacancy(string(op.Path), false, true)
	if err != nil {
		return err
	}
	inode := &wire.Inode{Mode: op.Inode.GetMode(), ModifiedNanos: c.TimeNanos, AccessedNanos: new(c.TimeNanos), LocalOwner: c.signed(op.Inode.GetLocalOwner())}
	switch asked := op.Inode; {
	case asked.GetDir():
		inode.Dir = true
	case asked.GetTarget() != nil:
		inode.Mode, inode.Target, err = 0o777, asked.Target, checkTarget(op.Path, asked.Target)
	case asked.GetSpecial() != wire.Inode_NONE:
		inode.Special, inode.Device = asked.Special, asked.Device
	default:
		inode.Fragments = 1
		inode.Rule, inode.AskedCopies = c.ruleAt(at, 0)
	}
	if err = cmp.Or(err, c.canCreate(at, 0)); err == nil {
		c.create(at, inode)
	}
	return err
}

// removable looks up a name that the user may take away.
func (a *Access) removable(p string) (place, error) {
	at, err := a.lookup(p, false)
	switch {
	case err != nil:
		return at, err
	case at.last().number == rootInode:
		return at, wire.Faultf(wire.Fault_INVALID, "/: the root cannot be moved or removed")
	case at.last().name == "":
		return at, wire.Faultf(wire.Fault_INVALID, "%s: only a name can be moved or removed", names.Quote(p))
	case !a.mayUnlink(at.parent().Inode, at.last().Inode):
		return at, at.fault(wire.Fault_DENIED)
	default:
		return at, nil
	}
}

func (c *change) remove(op *wire.Remove) error {
	at, err := c.removable(string(op.Path))
	switch doomed := at.last(); {
	case err != nil:
		return err
	case op.Scope == wire.Remove_TREE:
	case op.Scope != wire.Remove_EMPTY_DIR && doomed.Dir:
		return at.fault(wire.Fault_IS_DIR)
	case op.Scope == wire.Remove_EMPTY_DIR && !doomed.Dir:
		return at.fault(wire.Fault_NOT_DIR)
	case doomed.Children > 0:
		return at.fault(wire.Fault_NOT_EMPTY)
	}
	c.removeEntry(at.parent(), at.last())
	c.dropName(at.last())
	return nil
}

// vacancy is a name that can be given to an inode, and what has it now, if anything does.
type vacancy struct {
	dir      step
	name     string
	occupant *step
}

func (a *Access) vacancy(p string, isDir, exclusive bool) (place, vacancy, error) {
	at, err := a.walk(p, false)
	switch old := at.last(); {
	case err != nil:
	case len(at.missing) > 1:
		err = pathFault(wire.Fault_NOT_FOUND, path.Dir(p))
	case !at.exists() && !a.may(old.Inode, mayWrite|maySearch):
		err = at.fault(wire.Fault_DENIED)
	case !at.exists():
		return at, vacancy{dir: old, name: at.missing[0]}, nil
	case exclusive || old.name == "":
		err = at.fault(wire.Fault_EXISTS)
	case !a.mayUnlink(at.parent().Inode, old.Inode):
		err = at.fault(wire.Fault_DENIED)
	case old.Dir && !isDir:
		err = at.fault(wire.Fault_IS_DIR)
	case !old.Dir && isDir:
		err = at.fault(wire.Fault_NOT_DIR)
	case old.Children > 0:
		err = at.fault(wire.Fault_NOT_EMPTY)
	default:
		return at, vacancy{at.parent(), old.name, &old}, nil
	}
	return at, vacancy{}, err
}

func (v vacancy) holds(s step) bool { return v.occupant != nil && v.occupant.number == s.number }

func (c *change) vacate(v vacancy) {
	if v.occupant != nil {
		c.removeEntry(v.dir, *v.occupant)
		c.dropName(*v.occupant)
	}
}

func sameFile(a, b []byte) error {
	return wire.Faultf(wire.Fault_INVALID, "%s and %s are the same file", names.Quote(a), names.Quote(b))
}

func (c *change) link(op *wire.Link) error {
	switch op.Kind {
	case wire.Link_COPY:
		return c.copyFile(op)
	case wire.Link_SYMBOLIC:
		return c.symlink(op)
	}
	from, err := c.lookup(string(op.From), false)
	linked := from.last()
	switch {
	case err != nil:
		return err
	case linked.Dir:
		return from.fault(wire.Fault_IS_DIR)
	case !c.owns(linked.Inode) && (linked.Target != nil || !c.may(linked.Inode, mayRead|mayWrite)):
		// Another user's link would keep the file, and its owner's quota, for ever.
		return from.fault(wire.Fault_DENIED)
	}
	_, v, err := c.vacancy(string(op.To), false, op.Exclusive)
	if err != nil || v.holds(linked) {
		return err
	}
	c.vacate(v)
	linked.name = v.name
	linked.Links++
	c.addEntry(v.dir, linked)
	c.save(linked)
	return nil
}

func checkTarget(link, target []byte) error {
	if len(target) == 0 || len(target) > names.MaxPath || bytes.IndexByte(target, 0) >= 0 {
		return wire.Faultf(wire.Fault_INVALID, "%s: a link's target must have 1 to %d bytes, none of them NUL", names.Quote(link), names.MaxPath)
	}
	return nil
}

func (c *change) symlink(op *wire.Link) error {
	if err := checkTarget(op.To, op.From); err != nil {
		return err
	}
	at, v, err := c.vacancy(string(op.To), false, op.Exclusive)
	if err != nil {
		return err
	}
	target := string(op.From)
	if !path.IsAbs(target) {
		target = path.Dir(at.path) + "/" + target
	}
	if c.leadsTo(path.Clean(target), v.occupant) {
		return sameFile(op.From, op.To)
	}
	at.trail, at.missing, at.displaced = []step{v.dir}, []string{v.name}, v.occupant
	if err := c.canCreate(at, 0); err != nil {
		return err
	}
	c.create(at, &wire.Inode{Mode: 0o777, Target: op.From, ModifiedNanos: c.TimeNanos})
	return nil
}
