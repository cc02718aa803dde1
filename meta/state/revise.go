package state

import (
	"bytes"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// vacantPin returns the lease in which a client may put a pin of that number.
func (c *change) vacantPin(id []byte, number uint32) (*wire.Lease, error) {
	lease, err := c.ownLease(id)
	if err == nil && (lease.Job != 0 || number >= wire.MaxNumberedPins || c.Pin(id, number) != nil) {
		err = wire.Faultf(wire.Fault_INVALID, "the lease cannot take a pin numbered %d", number)
	}
	return lease, err
}

func (c *change) setPin(lease *wire.Lease, number uint32, entry *wire.Entry) {
	c.keepContent(entry.Inode.Content)
	c.put(key(tablePins, lease.Id, u32(number)), entry)
	lease.Pins = max(lease.Pins, number+1)
	c.put(key(tableLeases, lease.Id), lease)
}

// pinNumbered gives the same answer if it is repeated.
func (c *change) pinNumbered(op *wire.Pin) error {
	if len(op.Paths) != 1 {
		return wire.Faultf(wire.Fault_INVALID, "a numbered pin is for one path")
	}
	entry := c.Pin(op.Lease, *op.Number)
	if !bytes.Equal(entry.GetPath(), op.Paths[0]) || entry.GetPath() == nil {
		lease, err := c.vacantPin(op.Lease, *op.Number)
		if err != nil {
			return err
		}
		if entry, err = c.readable(string(op.Paths[0]), !op.NoFollow); err != nil {
			return err
		}
		c.setPin(lease, *op.Number, entry)
	}
	c.result.FirstPin, c.result.Pins = *op.Number, []*wire.Entry{entry}
	return nil
}

func (c *change) unpin(op *wire.Unpin) error {
	lease, err := c.ownLease(op.Lease)
	if err != nil {
		return err
	} else if lease.Job != 0 || len(op.Pins) > wire.MaxBatch {
		return wire.Faultf(wire.Fault_INVALID, "up to %d pins can be dropped at a time, and none of a job's", wire.MaxBatch)
	}
	for _, number := range op.Pins {
		// A pin with no path is all that keeps a content which is being written.
		if entry := c.Pin(op.Lease, number); entry.GetPath() != nil {
			c.dropContent(entry.Inode.GetContent())
			c.delete(key(tablePins, op.Lease, u32(number)))
		}
	}
	return nil
}

// share takes the pin as proof that the user may read the fragments.
func (c *change) share(op *wire.Share) error {
	lease, err := c.ownLease(wire.LeaseOf(op.Content))
	if err == nil {
		_, err = c.ownLease(op.Lease)
	}
	if err != nil {
		return err
	}
	from := c.Pin(op.Lease, op.Pin).GetInode()
	if from.GetContent() == nil || uint64(op.From)+uint64(op.Count) > uint64(from.Fragments) {
		return wire.Faultf(wire.Fault_INVALID, "only the fragments of a file that is open can be shared")
	}
	content := find[wire.Content](c.Tx, key(tableContents, op.Content))
	if err := c.checkSlots(op.Content, content, op.First, int(op.Count)); err != nil {
		return err
	}
	for i := range op.Count {
		if c.Piece(op.Content, op.First+i) != nil {
			return wire.Faultf(wire.Fault_INVALID, "fragment %d has been staged already", op.First+i)
		}
	}
	content = c.ensureContent(lease, op.Content, content)
	for i := range op.Count {
		fragment, withHeader := c.piece(from.Content, op.From+i)
		fragment.Refs++
		c.put(key(tableFragments, fragment.Id), fragment)
		// The published version has settled whose header is kept.
		fragment.HeaderSha256 = nil
		if c.setPiece(op.Content, content, op.First+i, fragment); withHeader {
			c.putRaw(pieceKey(op.Content, op.First+i), append(fragment.Id, keepsHeader))
			content.Size += fragment.Skip
		}
	}
	c.put(key(tableContents, op.Content), content)
	return nil
}

// prepareRevision checks that an edit still applies, and gives the new version the file's rule. pin keeps that version for its writer.
func (c *change) prepareRevision(op *wire.Revision, at place, file *wire.Inode) (pin func(step), err error) {
	old := at.last()
	switch {
	case op == nil:
		return func(step) {}, nil
	case !at.exists() || !old.IsFile():
		return nil, at.fault(wire.Fault_NOT_FOUND)
	case !op.Unrelated && !bytes.Equal(op.Base, old.Content):
		return nil, wire.Faultf(wire.Fault_OUTDATED, "%s: it was changed elsewhere while it was being edited", names.Quote(at.path))
	case old.Rule != nil:
		file.Rule, file.AskedCopies = old.Rule, old.AskedCopies
	}
	lease, err := c.vacantPin(op.Lease, op.Pin)
	return func(made step) { c.setPin(lease, op.Pin, made.entry(at.path)) }, err
}
