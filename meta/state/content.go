package state

import (
	"crypto/sha256"
	"iter"
	"slices"

	"gridfield/internal/wire"
)

// Fragment returns the catalogue's record, or nil.
func (tx *Tx) Fragment(id []byte) *wire.Fragment {
	return find[wire.Fragment](tx, key(tableFragments, id))
}

// Fragments returns count fragments of a content, from first on.
func (tx *Tx) Fragments(content []byte, first, count uint32) []*wire.Fragment {
	fragments := make([]*wire.Fragment, count)
	for i := range count {
		id, _ := tx.raw(key(tablePieces, content, u32(first+i)))
		fragments[i] = need[wire.Fragment](tx, key(tableFragments, id))
	}
	return fragments
}

// Staged returns a content whose fragments have all been staged, with no gap.
func (tx *Tx) Staged(id []byte) (*wire.Content, error) {
	content := find[wire.Content](tx, key(tableContents, id))
	if content == nil || content.Fragments == 0 || content.Fragments != content.Slots {
		return nil, wire.Faultf(wire.Fault_INVALID, "the content has not been written whole")
	}
	return content, nil
}

func (c *change) stage(op *wire.Stage) error {
	lease, err := c.Lease(wire.LeaseOf(op.Content))
	if err != nil {
		return err
	}
	if int(op.First)+len(op.Fragments) > wire.MaxFragments {
		return wire.Faultf(wire.Fault_LIMIT, "a file can have at most %d fragments", wire.MaxFragments)
	}
	content := find[wire.Content](c.Tx, key(tableContents, op.Content))
	if content == nil {
		// Until it is published, the lease's pin is all that keeps a content.
		content = &wire.Content{Refs: 1}
		c.addPin(lease, &wire.Entry{Inode: &wire.Inode{Content: op.Content}})
	} else if content.Published {
		return wire.Faultf(wire.Fault_INVALID, "a published content cannot change")
	}
	for i, fragment := range op.Fragments {
		if !WellFormed(fragment, lease.Id) || c.Fragment(fragment.Id) != nil {
			return wire.Faultf(wire.Fault_INVALID, "fragment %x is malformed, or was not written under this lease", fragment.Id)
		}
		index := op.First + uint32(i)
		c.dropPiece(op.Content, content, index)
		c.putRaw(key(tablePieces, op.Content, u32(index)), fragment.Id)
		fragment.Refs, fragment.Damaged = 1, nil
		c.saveFragment(fragment)
		content.Fragments++
		content.Slots = max(content.Slots, index+1)
		content.Size += fragment.Size
	}
	c.put(key(tableContents, op.Content), content)
	return nil
}

// WellFormed reports whether a writer with that lease could have made the fragment.
func WellFormed(f *wire.Fragment, lease []byte) bool {
	return wire.UnderLease(f.GetId(), lease) && f.Size >= 0 && f.Records >= 0 && len(f.Sha256) == sha256.Size &&
		f.Copies >= 1 && f.Copies <= wire.MaxCopies && len(f.Nodes) >= 1 && len(f.Nodes) <= wire.MaxCopies &&
		len(slices.Compact(slices.Sorted(slices.Values(f.Nodes)))) == len(f.Nodes)
}

// dropPiece takes a content's fragment at index away, if it has one. The caller saves the content.
func (c *change) dropPiece(id []byte, content *wire.Content, index uint32) {
	piece := key(tablePieces, id, u32(index))
	fragmentID, ok := c.raw(piece)
	if !ok {
		return
	}
	c.delete(piece)
	fragment := need[wire.Fragment](c.Tx, key(tableFragments, fragmentID))
	content.Fragments--
	content.Size -= fragment.Size
	c.countReplicas(fragment, -1)
	if fragment.Refs--; fragment.Refs > 0 {
		c.saveFragment(fragment)
		return
	}
	c.delete(key(tableFragments, fragmentID))
	c.result.Freed = append(c.result.Freed, fragment)
}

func (c *change) saveFragment(fragment *wire.Fragment) {
	c.countReplicas(fragment, +1)
	c.put(key(tableFragments, fragment.Id), fragment)
}

func (c *change) dropContent(id []byte) {
	content := need[wire.Content](c.Tx, key(tableContents, id))
	if content.Refs--; content.Refs > 0 {
		c.put(key(tableContents, id), content)
		return
	}
	c.delete(key(tableContents, id))
	c.discard(&wire.Garbage{What: &wire.Garbage_Content{Content: id}, Remaining: content.Slots})
}

func (c *change) markReplica(op *wire.MarkReplica) {
	fragment := c.Fragment(op.Fragment)
	if fragment == nil {
		return
	}
	from, to := &fragment.Damaged, &fragment.Nodes
	if op.Damaged {
		from, to = to, from
	}
	if i := slices.Index(*from, op.Node); i >= 0 {
		c.countReplicas(fragment, -1)
		*from, *to = slices.Delete(*from, i, i+1), append(*to, op.Node)
		c.saveFragment(fragment)
	}
}

// countReplicas keeps the tally from which the cluster's health is read without visiting every fragment.
func (c *change) countReplicas(fragment *wire.Fragment, delta int64) {
	set := &wire.ReplicaSet{}
	nodes := slices.Sorted(slices.Values(fragment.Nodes))
	at := key(tableReplicaSets, u32(fragment.Copies))
	for _, node := range nodes {
		at = append(at, u32(node)...)
	}
	c.get(at, set)
	set.Nodes, set.Copies = nodes, fragment.Copies
	if set.Fragments += delta; set.Fragments == 0 {
		c.delete(at)
	} else {
		c.put(at, set)
	}
}

// ReplicaSets yields the tally of fragments by where their good replicas are.
func (tx *Tx) ReplicaSets() iter.Seq[*wire.ReplicaSet] {
	return records[wire.ReplicaSet](tx, key(tableReplicaSets))
}
