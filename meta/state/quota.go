package state

import (
	"math"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

func quotaKey(q *wire.Quota) []byte {
	if q.Group {
		return key(tableQuotas, []byte{'g'}, []byte(q.Name))
	}
	return key(tableQuotas, []byte{'u'}, []byte(q.Name))
}

func (tx *Tx) quota(name string, group bool) *wire.Quota {
	q := &wire.Quota{Name: name, Group: group}
	if stored := find[wire.Quota](tx, quotaKey(q)); stored != nil {
		return stored
	}
	return q
}

// quotas returns the two that an inode counts against.
func (tx *Tx) quotas(inode *wire.Inode) [2]*wire.Quota {
	return [2]*wire.Quota{tx.quota(inode.Owner, false), tx.quota(inode.Group, true)}
}

// room returns how many more bytes an inode's owner and group may both own.
func (tx *Tx) room(inode *wire.Inode) int64 {
	room := int64(math.MaxInt64 / 2)
	for _, q := range tx.quotas(inode) {
		if q.MaxBytes != nil {
			room = min(room, max(0, *q.MaxBytes-q.Bytes))
		}
	}
	return room
}

// checkQuotas lets anything shrink, even past a limit that has been lowered.
func (tx *Tx) checkQuotas(p string, inode *wire.Inode, bytes, files int64) error {
	for _, q := range tx.quotas(inode) {
		var used, limit int64
		var unit string
		switch {
		case bytes > 0 && q.MaxBytes != nil && q.Bytes+bytes > *q.MaxBytes:
			used, limit, unit = q.Bytes, *q.MaxBytes, "bytes"
		case files > 0 && q.MaxFiles != nil && q.Files+files > *q.MaxFiles:
			used, limit, unit = q.Files, *q.MaxFiles, "files"
		default:
			continue
		}
		who := map[bool]string{false: "user", true: "group"}[q.Group]
		return wire.Faultf(wire.Fault_QUOTA, "%s: %s: %s %s has %d of %d %s",
			names.Quote(p), wire.Reasons[wire.Fault_QUOTA], who, q.Name, used, limit, unit)
	}
	return nil
}

func (c *change) charge(inode *wire.Inode, sign int64) {
	for _, q := range c.quotas(inode) {
		q.Bytes, q.Files = q.Bytes+sign*inode.Size, q.Files+sign
		c.put(quotaKey(q), q)
	}
}

// setQuota changes the limits that are given. A negative one is no limit.
func (c *change) setQuota(op *wire.Quota) error {
	switch err := c.needAdmin("set quotas"); {
	case err != nil:
		return err
	case op.Group && !c.hasGroup(op.Name):
		return noSuch("group", op.Name)
	case !op.Group && c.Account(op.Name) == nil:
		return noSuch("user", op.Name)
	}
	limit := func(old, given *int64) *int64 {
		switch {
		case given == nil:
			return old
		case *given < 0:
			return nil
		default:
			return given
		}
	}
	q := c.quota(op.Name, op.Group)
	q.MaxBytes, q.MaxFiles = limit(q.MaxBytes, op.MaxBytes), limit(q.MaxFiles, op.MaxFiles)
	c.put(quotaKey(q), q)
	return nil
}
