package state

import (
	"bytes"
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Limits of one inode's extended attributes.
const (
	maxXattrValue = 64 << 10
	maxXattrs     = 128 << 10
)

func (c *change) setAttributes(op *wire.SetAttributes) error {
	at, err := c.lookup(string(op.Path), !op.NoFollow)
	if err != nil {
		return err
	}
	s := at.last()
	owners := &wire.Inode{Owner: cmp.Or(op.Owner, s.Owner), Group: cmp.Or(op.Group, s.Group)}
	switch {
	case op.Owner != "" && c.Account(op.Owner) == nil:
		return noSuch("user", op.Owner)
	case op.Group != "" && !c.hasGroup(op.Group):
		return noSuch("group", op.Group)
	case !c.owns(s.Inode) && (!isSideEffect(op, s.Mode) || !c.may(s.Inode, mayWrite)):
		return at.fault(wire.Fault_DENIED)
	case !c.user.Admin && (owners.Owner != s.Owner || owners.Group != s.Group && !slices.Contains(c.user.Groups, owners.Group)):
		return wire.Faultf(wire.Fault_DENIED, "%s: only an admin may give a file to another user, or to a group that its owner is not in", names.Quote(at.path))
	}
	if owners.Group != s.Group && !c.user.Admin {
		if err := c.checkQuotas(at.path, &wire.Inode{Group: owners.Group}, s.Size, 1); err != nil {
			return err
		}
	}
	if op.Owner != "" || op.Group != "" {
		c.charge(s.Inode, -1)
		s.Owner, s.Group, s.LocalOwner = owners.Owner, owners.Group, nil
		c.charge(s.Inode, +1)
	}
	if op.LocalOwner != nil {
		s.LocalOwner = c.signed(op.LocalOwner)
	}
	if op.Mode != nil && s.Target == nil {
		s.Mode = *op.Mode & wire.ModeBits
	}
	c.setTimes(s.Inode, op)
	c.save(s)
	return nil
}

// isSideEffect reports whether an op does only what a write might: bring the times up to date, and clear setuid and setgid.
func isSideEffect(op *wire.SetAttributes, mode uint32) bool {
	const setID = wire.ModeSetuid | wire.ModeSetgid
	clears := op.Mode != nil && *op.Mode != mode && *op.Mode&^mode == 0 && (*op.Mode^mode)&^setID == 0
	return (clears || op.Mode == nil && op.ModifiedNow) &&
		op.Owner == "" && op.Group == "" && op.LocalOwner == nil && op.ModifiedNanos == nil && op.AccessedNanos == nil
}

func (c *change) setTimes(inode *wire.Inode, op *wire.SetAttributes) {
	if op.AccessedNow {
		inode.AccessedNanos = new(c.TimeNanos)
	} else if op.AccessedNanos != nil {
		inode.AccessedNanos = op.AccessedNanos
	}
	if op.ModifiedNow {
		inode.ModifiedNanos = c.TimeNanos
	} else if op.ModifiedNanos != nil {
		inode.ModifiedNanos = *op.ModifiedNanos
	}
}

// signed returns a local owner as the user's own, or nil if it says nothing.
func (a *Access) signed(local *wire.LocalOwner) *wire.LocalOwner {
	if local == nil || local.Uid == nil && local.Gid == nil {
		return nil
	}
	return &wire.LocalOwner{User: a.user.Name, Uid: local.Uid, Gid: local.Gid}
}

func xattrsKey(number uint64) []byte { return key(tableXattrs, u64(number)) }

func (tx *Tx) xattrs(s step) *wire.Xattrs {
	all := &wire.Xattrs{}
	tx.get(xattrsKey(s.number), all)
	return all
}

// Xattrs returns the extended attributes of what is at a path.
func (a *Access) Xattrs(p string) (*wire.Xattrs, error) {
	s, err := a.lookupWith(p, mayRead)
	if err != nil {
		return nil, err
	}
	return a.xattrs(s), nil
}

func (c *change) setXattr(op *wire.SetXattr) error {
	p, name := string(op.Path), op.Xattr.GetName()
	s, err := c.lookupWith(p, mayWrite)
	if err != nil {
		return err
	}
	all := c.xattrs(s)
	i, found := slices.BinarySearchFunc(all.Xattrs, name, func(x *wire.Xattr, name []byte) int { return bytes.Compare(x.Name, name) })
	if found {
		all.Xattrs = slices.Delete(all.Xattrs, i, i+1)
	}
	if !op.Remove {
		all.Xattrs = slices.Insert(all.Xattrs, i, op.Xattr)
	}
	switch {
	case s.Mode&wire.ModeSticky != 0 && !c.owns(s.Inode):
		return pathFault(wire.Fault_DENIED, p)
	case len(name) == 0 || len(name) > names.MaxName || bytes.IndexByte(name, 0) >= 0:
		return wire.Faultf(wire.Fault_INVALID, "%s: an attribute's name must have 1 to %d bytes, none of them NUL", names.Quote(p), names.MaxName)
	case (op.Remove || op.GetExists()) && !found:
		return wire.Faultf(wire.Fault_NO_XATTR, "%s: no attribute %s", names.Quote(p), names.Quote(name))
	case op.Exists != nil && !*op.Exists && found:
		return wire.Faultf(wire.Fault_EXISTS, "%s: it has the attribute %s already", names.Quote(p), names.Quote(name))
	case len(op.Xattr.Value) > maxXattrValue || proto.Size(all) > maxXattrs:
		return wire.Faultf(wire.Fault_LIMIT, "%s: an attribute can hold %d KiB, and all of a file's %d KiB", names.Quote(p), maxXattrValue>>10, maxXattrs>>10)
	}
	c.saveXattrs(s, all)
	return nil
}

func (c *change) saveXattrs(s step, all *wire.Xattrs) {
	if s.HasXattrs = len(all.Xattrs) > 0; s.HasXattrs {
		c.put(xattrsKey(s.number), all)
	} else {
		c.delete(xattrsKey(s.number))
	}
	c.save(s)
}
