package state

import (
	"encoding/binary"
	"iter"
	"path"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const (
	rootInode = 0
	dirMode   = 0o755
)

func pathFault(kind wire.Fault_Kind, p string) error {
	return wire.Faultf(kind, "%s: %s", names.Quote(p), map[wire.Fault_Kind]string{
		wire.Fault_NOT_FOUND: "no such file or directory",
		wire.Fault_EXISTS:    "already exists",
		wire.Fault_NOT_DIR:   "not a directory",
		wire.Fault_IS_DIR:    "is a directory",
	}[kind])
}

func (tx *Tx) inode(number uint64) *wire.Inode {
	if number != rootInode {
		return need[wire.Inode](tx, key(tableInodes, u64(number)))
	}
	if root := find[wire.Inode](tx, key(tableInodes, u64(number))); root != nil {
		return root
	}
	return &wire.Inode{Dir: true, Mode: dirMode}
}

func entryKey(dir uint64, name string) []byte { return key(tableEntries, u64(dir), []byte(name)) }

// place is as far along a path as the namespace goes.
type place struct {
	parent, number uint64
	inode          *wire.Inode
	// missing are the names that do not exist yet, beneath the inode.
	missing []string
}

func (tx *Tx) walk(p string) (place, error) {
	parts, err := names.Split(p)
	if err != nil {
		return place{}, err
	}
	at := place{inode: tx.inode(rootInode), missing: parts}
	for len(at.missing) > 0 {
		if !at.inode.Dir {
			return place{}, pathFault(wire.Fault_NOT_DIR, p)
		}
		value, ok := tx.raw(entryKey(at.number, at.missing[0]))
		if !ok {
			break
		}
		number := binary.BigEndian.Uint64(value)
		at = place{parent: at.number, number: number, inode: tx.inode(number), missing: at.missing[1:]}
	}
	return at, nil
}

func (tx *Tx) lookup(p string) (place, error) {
	at, err := tx.walk(p)
	if err == nil && len(at.missing) > 0 {
		err = pathFault(wire.Fault_NOT_FOUND, p)
	}
	return at, err
}

// Stat returns the entry at a path.
func (tx *Tx) Stat(p string) (*wire.Entry, error) {
	at, err := tx.lookup(p)
	if err != nil {
		return nil, err
	}
	return &wire.Entry{Path: []byte(p), Inode: at.inode}, nil
}

// List returns the entries of a directory whose names start with prefix, in name order.
func (tx *Tx) List(dir, prefix string) (iter.Seq[*wire.Entry], error) {
	at, err := tx.lookup(dir)
	if err != nil {
		return nil, err
	}
	if !at.inode.Dir {
		return nil, pathFault(wire.Fault_NOT_DIR, dir)
	}
	return func(yield func(*wire.Entry) bool) {
		for rest, value := range tx.scan(entryKey(at.number, prefix), nil) {
			if !yield(&wire.Entry{Path: []byte(path.Join(dir, prefix+string(rest))), Inode: tx.inode(binary.BigEndian.Uint64(value))}) {
				return
			}
		}
	}, nil
}

// CanPublish returns why a file cannot be given this path, if it cannot.
func (tx *Tx) CanPublish(p string, exclusive bool) error {
	at, err := tx.walk(p)
	switch {
	case err != nil || len(at.missing) > 0:
		return err
	case at.inode.Dir:
		return pathFault(wire.Fault_IS_DIR, p)
	case exclusive:
		return pathFault(wire.Fault_EXISTS, p)
	default:
		return nil
	}
}

// create makes the missing names of a place: directories, and then leaf.
func (c *change) create(at place, leaf *wire.Inode) {
	for i, name := range at.missing {
		at.inode.Children++
		c.saveInode(at.number, at.inode)
		c.next.LastInode++
		c.putRaw(entryKey(at.number, name), u64(c.next.LastInode))
		at.number, at.inode = c.next.LastInode, newDir(leaf.Owner)
		if i == len(at.missing)-1 {
			c.saveInode(at.number, leaf)
		}
	}
}

func newDir(owner string) *wire.Inode { return &wire.Inode{Dir: true, Mode: dirMode, Owner: owner} }

func (c *change) saveInode(number uint64, inode *wire.Inode) {
	inode.ModifiedNanos = c.TimeNanos
	c.put(key(tableInodes, u64(number)), inode)
}

func (c *change) mkdir(op *wire.Mkdir) error {
	p := string(op.Path)
	at, err := c.walk(p)
	switch {
	case err != nil:
		return err
	case len(at.missing) == 0 && (!op.Parents || !at.inode.Dir):
		return pathFault(wire.Fault_EXISTS, p)
	case len(at.missing) > 1 && !op.Parents:
		return pathFault(wire.Fault_NOT_FOUND, path.Dir(p))
	}
	c.create(at, newDir(c.User))
	return nil
}

func (c *change) remove(op *wire.Remove) error {
	p := string(op.Path)
	at, err := c.lookup(p)
	switch {
	case err != nil:
		return err
	case at.number == rootInode:
		return wire.Faultf(wire.Fault_INVALID, "/: the root cannot be removed")
	case at.inode.Dir && !op.Recursive:
		return pathFault(wire.Fault_IS_DIR, p)
	}
	parent := c.inode(at.parent)
	parent.Children--
	c.saveInode(at.parent, parent)
	c.unlink(at.parent, path.Base(p), at.number)
	return nil
}

// unlink removes one entry. What lay beneath a directory is left to the collector.
func (c *change) unlink(dir uint64, name string, number uint64) {
	inode := c.inode(number)
	c.delete(entryKey(dir, name))
	c.delete(key(tableInodes, u64(number)))
	if !inode.Dir {
		c.dropContent(inode.Content)
	} else if inode.Children > 0 {
		c.discard(&wire.Garbage{What: &wire.Garbage_Directory{Directory: number}})
	}
}

func (c *change) publish(op *wire.Publish, owner string) error {
	if _, err := c.Lease(wire.LeaseOf(op.Content)); err != nil {
		return err
	}
	if err := c.CanPublish(string(op.Path), op.Exclusive); err != nil {
		return err
	}
	content, err := c.Staged(op.Content)
	if err != nil {
		return err
	}
	if content.Fragments != op.Fragments {
		return wire.Faultf(wire.Fault_INVALID, "%s: %d of %d fragments were written", names.Quote(op.Path), content.Fragments, op.Fragments)
	}
	content.Refs++
	content.Published = true
	c.put(key(tableContents, op.Content), content)
	file := &wire.Inode{Mode: op.Mode & 0o777, Owner: owner, Content: op.Content, Size: content.Size, Fragments: content.Fragments}
	at, _ := c.walk(string(op.Path))
	if len(at.missing) > 0 {
		c.create(at, file)
		return nil
	}
	c.dropContent(at.inode.Content)
	c.saveInode(at.number, file)
	return nil
}
