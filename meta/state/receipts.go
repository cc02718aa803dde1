package state

import (
	"time"

	"gridfield/internal/wire"
)

// A receipt outlasts any client's retries, unless a great many newer ones push it out.
const (
	receiptLife = 10 * time.Minute
	maxReceipts = 1 << 20
	// expiriesPerCommand is above one, so that a backlog shrinks.
	expiriesPerCommand = 2
)

// Receipt returns what came of a request that has been applied, or nil.
func (tx *Tx) Receipt(request []byte) *wire.Receipt {
	return find[wire.Receipt](tx, key(tableReceipts, request))
}

// applyRequests applies the ops of each request that has not been applied before.
func (c *change) applyRequests() error {
	if len(c.Requests) == 0 {
		return c.applyOps(0, len(c.Ops))
	}
	c.age()
	bundle, size := &wire.ReceiptBundle{AgeNanos: c.next.AgeNanos}, len(c.Ops)/len(c.Requests)
	for i, request := range c.Requests {
		first := i * size
		if earlier := c.Receipt(request); earlier != nil {
			c.repeat(earlier, first, size)
			continue
		}
		if err := c.applyOps(first, size); err != nil {
			return err
		}
		if len(request) > 0 && size > 0 {
			c.put(key(tableReceipts, request), c.receipt(first, size))
			bundle.Requests = append(bundle.Requests, request)
		}
	}
	c.file(bundle)
	return nil
}

// age counts the time that has surely gone by. By the time of day, a step of the clock would expire receipts that are still needed.
func (c *change) age() {
	if last := c.next.Uptime; last == nil || last.Process != c.Uptime.GetProcess() {
		c.next.Uptime = c.Uptime
	} else if passed := c.Uptime.GetNanos() - last.Nanos; passed > 0 {
		c.next.AgeNanos, c.next.Uptime = c.next.AgeNanos+passed, c.Uptime
	}
}

func (c *change) applyOps(first, count int) error {
	for i := first; i < first+count; i++ {
		if err := c.apply(c.Ops[i]); err != nil && !c.Independent {
			return err
		} else if err != nil {
			c.refuse(i, wire.AsFault(err))
		} else if c.Ops[i].GetMake() != nil {
			c.noteMade(i, c.next.LastInode)
		}
	}
	return nil
}

func (c *change) noteMade(place int, inode uint64) {
	if c.result.Made == nil {
		c.result.Made = map[uint32]uint64{}
	}
	c.result.Made[uint32(place)] = inode
}

func (c *change) refuse(place int, fault *wire.Fault) {
	if c.result.Refusals == nil {
		c.result.Refusals = map[uint32]*wire.Fault{}
	}
	c.result.Refusals[uint32(place)] = fault
}

func (c *change) receipt(first, count int) *wire.Receipt {
	receipt := &wire.Receipt{Refusals: map[uint32]*wire.Fault{}, Made: c.result.Made[uint32(first)]}
	for i, op := range c.Ops[first : first+count] {
		if fault := c.result.Refusals[uint32(first+i)]; fault != nil {
			receipt.Refusals[uint32(i)] = fault
		} else if submit := op.GetSubmit(); submit != nil {
			receipt.Job = submit.Job.Id
		} else if user := op.GetAddUser(); user != nil {
			receipt.User = user
		}
	}
	return receipt
}

func (c *change) repeat(earlier *wire.Receipt, first, count int) {
	if c.result.Repeats == nil {
		c.result.Repeats = map[uint32]*wire.Receipt{}
	}
	c.result.Repeats[uint32(first)] = earlier
	if earlier.Made != 0 {
		c.noteMade(first, earlier.Made)
	}
	for place, fault := range earlier.Refusals {
		if int(place) < count {
			c.refuse(first+int(place), fault)
		}
	}
}

// file queues a command's receipts for expiry, and drops the oldest that are due.
func (c *change) file(bundle *wire.ReceiptBundle) {
	if len(bundle.Requests) == 0 {
		return
	}
	c.put(key(tableBundles, u64(c.next.BundleTail)), bundle)
	c.next.BundleTail++
	c.next.Receipts += uint64(len(bundle.Requests))
	for range expiriesPerCommand {
		head := key(tableBundles, u64(c.next.BundleHead))
		oldest := need[wire.ReceiptBundle](c.Tx, head)
		if c.next.Receipts <= maxReceipts && time.Duration(c.next.AgeNanos-oldest.AgeNanos) < receiptLife {
			return
		}
		for _, request := range oldest.Requests {
			c.delete(key(tableReceipts, request))
		}
		c.delete(head)
		c.next.BundleHead++
		c.next.Receipts -= uint64(len(oldest.Requests))
	}
}
