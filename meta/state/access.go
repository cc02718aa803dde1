package state

import (
	"slices"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Access is the state as one user may see it. Every use of a path goes through it.
type Access struct {
	*Tx
	user *wire.User
}

// As returns a user's access. One who is unknown or removed has no rights; "" is the server itself.
func (tx *Tx) As(name string) *Access {
	if name == "" {
		return &Access{tx, &wire.User{Admin: true}}
	}
	if user := tx.Account(name); user != nil {
		return &Access{tx, user}
	}
	return &Access{tx, &wire.User{Removed: true}}
}

// The rights of a mode, as in Unix.
const (
	mayRead   = 4
	mayWrite  = 2
	maySearch = 1
)

func (a *Access) may(inode *wire.Inode, rights uint32) bool {
	granted := inode.Mode
	switch {
	case a.user.Admin || a.user.Removed:
		return !a.user.Removed
	case inode.Owner == a.user.Name:
		granted >>= 6
	case slices.Contains(a.user.Groups, inode.Group):
		granted >>= 3
	}
	return granted&rights == rights
}

func (a *Access) owns(inode *wire.Inode) bool {
	return !a.user.Removed && (a.user.Admin || inode.Owner == a.user.Name)
}

// mayUnlink reports whether the user may take child's name out of dir.
func (a *Access) mayUnlink(dir, child *wire.Inode) bool {
	return a.may(dir, mayWrite|maySearch) && (dir.Mode&wire.ModeSticky == 0 || a.owns(dir) || a.owns(child))
}

// CanRead returns why the user may not read an entry, if so.
func (a *Access) CanRead(entry *wire.Entry) error {
	return deniedUnless(a.may(entry.Inode, mayRead), entry)
}

// CanManage returns why the user may not say where an entry's copies go, if so.
func (a *Access) CanManage(entry *wire.Entry) error { return deniedUnless(a.owns(entry.Inode), entry) }

func deniedUnless(allowed bool, entry *wire.Entry) error {
	if allowed {
		return nil
	}
	return pathFault(wire.Fault_DENIED, string(entry.Path))
}

func (a *Access) needAdmin(to string) error {
	if !a.user.Admin {
		return wire.Faultf(wire.Fault_DENIED, "only an admin may %s", to)
	}
	return nil
}

func pathFault(kind wire.Fault_Kind, p string) error {
	return wire.Faultf(kind, "%s: %s", names.Quote(p), wire.Reasons[kind])
}

func notRegular(p string) error {
	return wire.Faultf(wire.Fault_INVALID, "%s: not a regular file", names.Quote(p))
}

// CanRemoveTree returns why the user may not remove all beneath a path, if so. It visits every entry
// there, which is why it is asked before the removal is committed and not as part of it.
func (a *Access) CanRemoveTree(p string) error {
	top, err := a.Stat(p, false)
	if err != nil || a.user.Admin {
		return err
	}
	return a.canEmpty(top)
}

func (a *Access) canEmpty(dir *wire.Entry) error {
	if dir.Inode.Children == 0 {
		return nil
	}
	if err := names.Check(string(dir.Path)); err != nil {
		return err
	}
	if !a.may(dir.Inode, mayRead|mayWrite|maySearch) {
		return pathFault(wire.Fault_DENIED, string(dir.Path))
	}
	for child := range a.children(dir.Number, string(dir.Path), "", "") {
		if !a.mayUnlink(dir.Inode, child.Inode) {
			return pathFault(wire.Fault_DENIED, string(child.Path))
		}
		if err := a.canEmpty(child); err != nil {
			return err
		}
	}
	return nil
}
