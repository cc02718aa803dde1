package state

import (
	"iter"

	"gridfield/internal/wire"
)

// ErrLapsed is the answer to any use of a lease that has ended.
var ErrLapsed = wire.Faultf(wire.Fault_LAPSED, "the cluster gave this work up while the client was out of touch; try again")

// Lease returns a lease that has not ended.
func (tx *Tx) Lease(id []byte) (*wire.Lease, error) {
	if lease := find[wire.Lease](tx, key(tableLeases, id)); lease != nil {
		return lease, nil
	}
	return nil, ErrLapsed
}

func (c *change) ownLease(id []byte) (*wire.Lease, error) {
	if lease, err := c.Lease(id); err == nil && lease.User == c.User {
		return lease, nil
	}
	return nil, ErrLapsed
}

// Leases yields every lease that has not ended.
func (tx *Tx) Leases() iter.Seq[*wire.Lease] { return records[wire.Lease](tx, key(tableLeases)) }

// Pin returns a lease's pin by number, or nil.
func (tx *Tx) Pin(lease []byte, index uint32) *wire.Entry {
	return find[wire.Entry](tx, key(tablePins, lease, u32(index)))
}

func (c *change) pin(op *wire.Pin) error {
	lease, err := c.ownLease(op.Lease)
	if err != nil {
		return err
	}
	if op.Number != nil {
		return c.pinNumbered(op)
	}
	c.result.FirstPin = lease.Pins
	for _, p := range op.Paths {
		entry, err := c.readable(string(p), !op.NoFollow)
		if err != nil && !op.Lenient {
			return err
		} else if err != nil {
			entry = &wire.Entry{Path: p, Fault: wire.AsFault(err)}
		}
		c.keepContent(entry.Inode.GetContent())
		c.addPin(lease, entry)
		c.result.Pins = append(c.result.Pins, entry)
	}
	for _, id := range op.KeptBy {
		for _, content := range c.Unfinished(c.Job(id)) {
			entry := &wire.Entry{Inode: &wire.Inode{Content: content}}
			c.keepContent(content)
			c.addPin(lease, entry)
			c.result.Pins = append(c.result.Pins, entry)
		}
	}
	return nil
}

func (c *change) addPin(lease *wire.Lease, entry *wire.Entry) {
	c.put(key(tablePins, lease.Id, u32(lease.Pins)), entry)
	lease.Pins++
	c.put(key(tableLeases, lease.Id), lease)
}

func (c *change) release(id []byte) {
	lease, err := c.Lease(id)
	if err != nil {
		return
	}
	c.delete(key(tableLeases, id))
	if lease.Pins > 0 {
		c.discard(&wire.Garbage{What: &wire.Garbage_Lease{Lease: id}, Remaining: lease.Pins})
	}
	if lease.FlowPages > 0 {
		c.discard(&wire.Garbage{What: &wire.Garbage_Flow{Flow: id}, Remaining: lease.FlowPages})
	}
	if lease.Job != 0 {
		c.retire(lease)
	}
}
