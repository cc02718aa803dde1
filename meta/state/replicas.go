package state

import (
	"hash/fnv"
	"iter"
	"slices"

	"gridfield/internal/wire"
)

func (c *change) upkeep(op *wire.Upkeep) error {
	switch op := op.Op.(type) {
	case *wire.Upkeep_MarkReplica:
		return c.markReplica(op.MarkReplica)
	case *wire.Upkeep_Drain:
		return c.drain(op.Drain)
	case *wire.Upkeep_RemoveNode:
		return c.removeNode(op.RemoveNode)
	case *wire.Upkeep_Scrubbed:
		c.put(key(tableScrub), op.Scrubbed)
	case *wire.Upkeep_BeginReign:
		c.beginReign(op.BeginReign)
	case *wire.Upkeep_ForgetReigns:
		c.forgetReigns()
	}
	return nil
}

func (c *change) markReplica(op *wire.MarkReplica) error {
	f := c.Fragment(op.Fragment)
	if f == nil {
		return nil
	}
	good, damaged := slices.Contains(f.Nodes, op.Node), slices.Contains(f.Damaged, op.Node)
	switch {
	case op.State == wire.MarkReplica_GOOD && good, op.State == wire.MarkReplica_DAMAGED && !good, op.State == wire.MarkReplica_FOUND && (good || damaged):
		return nil
	case slices.ContainsFunc(op.Keeping, func(id uint32) bool { return id == op.Node || !slices.Contains(f.Nodes, id) }):
		return wire.Faultf(wire.Fault_CORRUPT, "a copy that was to be kept has been damaged")
	}
	c.countReplicas(f, -1)
	isNode := func(id uint32) bool { return id == op.Node }
	f.Nodes, f.Damaged = slices.DeleteFunc(f.Nodes, isNode), slices.DeleteFunc(f.Damaged, isNode)
	if op.State == wire.MarkReplica_GOOD {
		f.Nodes = append(f.Nodes, op.Node)
	} else if op.State != wire.MarkReplica_DROPPED {
		f.Damaged = append(f.Damaged, op.Node)
	}
	c.saveFragment(f)
	return nil
}

func setKey(set *wire.ReplicaSet) []byte {
	at := key(tableReplicaSets)
	for _, list := range [][]uint32{{set.Rule.GetCopies()}, set.Nodes, set.Damaged} {
		at = append(at, u32(uint32(len(list)))...)
		for _, n := range list {
			at = append(at, u32(n)...)
		}
	}
	for _, s := range set.Rule.GetSites() {
		at = slices.Concat(at, []byte{byte(len(s.Site))}, []byte(s.Site), u32(s.Copies))
	}
	return at
}

// membersKey is short, since every fragment has one. Sets whose hashes collide only share an index.
func membersKey(setKey []byte) []byte {
	sum := fnv.New64a()
	sum.Write(setKey)
	return sum.Sum(key(tableSetMembers))
}

// countReplicas keeps the tally and the index by which health is read, and repair finds its work, without visiting every fragment.
func (c *change) countReplicas(f *wire.Fragment, delta int64) {
	set := &wire.ReplicaSet{Nodes: slices.Sorted(slices.Values(f.Nodes)), Damaged: slices.Sorted(slices.Values(f.Damaged)), Rule: f.Rule}
	at := setKey(set)
	if stored := find[wire.ReplicaSet](c.Tx, at); stored != nil {
		set = stored
	}
	set.Bytes, set.Digest = set.Bytes+delta*f.Size, set.Digest^wire.DigestOf(f.Id)
	if set.Fragments += delta; set.Fragments == 0 {
		c.delete(at)
	} else {
		c.put(at, set)
	}
	if member := append(membersKey(at), f.Id...); delta > 0 {
		c.putRaw(member, nil)
	} else {
		c.delete(member)
	}
}

// ReplicaSets yields the tally of fragments by their rules and where their replicas are.
func (tx *Tx) ReplicaSets() iter.Seq[*wire.ReplicaSet] {
	return records[wire.ReplicaSet](tx, key(tableReplicaSets))
}

// Members yields the fragments of a set whose IDs sort after after.
func (tx *Tx) Members(set *wire.ReplicaSet, after []byte) iter.Seq[*wire.Fragment] {
	return tx.indexed(membersKey(setKey(set)), after)
}

// AllFragments yields those whose IDs sort after after.
func (tx *Tx) AllFragments(after []byte) iter.Seq[*wire.Fragment] {
	return tx.indexed(key(tableFragments), after)
}

func (tx *Tx) indexed(prefix, after []byte) iter.Seq[*wire.Fragment] {
	return func(yield func(*wire.Fragment) bool) {
		for id := range tx.scan(prefix, after) {
			if !yield(need[wire.Fragment](tx, key(tableFragments, id))) {
				return
			}
		}
	}
}

// Bonded returns a fragment, and then those whose copies stay beside its own. It returns nil if the fragment has gone.
func (tx *Tx) Bonded(id []byte) []*wire.Fragment {
	first := tx.Fragment(id)
	if first == nil {
		return nil
	}
	group := []*wire.Fragment{first}
	if first.Bond != nil {
		if anchor := tx.Fragment(first.Bond); anchor != nil && anchor.Bond == nil {
			group = append(group, anchor)
		}
	}
	for f := range tx.indexed(key(tableBonds, first.Anchor()), nil) {
		if !slices.Equal(f.Id, id) {
			group = append(group, f)
		}
	}
	return group
}

// Scrub returns how far the background check has come, or nil if it has never run.
func (tx *Tx) Scrub() *wire.Scrub { return find[wire.Scrub](tx, key(tableScrub)) }
