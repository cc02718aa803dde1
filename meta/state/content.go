package state

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

// Fragment returns the catalogue's record, or nil.
func (tx *Tx) Fragment(id []byte) *wire.Fragment {
	return find[wire.Fragment](tx, key(tableFragments, id))
}

// Fragments returns count fragments of a content, from first on. No content has one, which is absent.
func (tx *Tx) Fragments(content []byte, first, count uint32) []*wire.Fragment {
	fragments := make([]*wire.Fragment, count)
	for i := range count {
		if content == nil {
			fragments[i] = &wire.Fragment{Sha256: sha256.New().Sum(nil)}
			continue
		}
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
	lease, err := c.ownLease(wire.LeaseOf(op.Content))
	if err != nil {
		return err
	}
	content := find[wire.Content](c.Tx, key(tableContents, op.Content))
	if err := c.checkStage(op, content); err != nil {
		return err
	}
	if content == nil {
		// Until it is published, the lease's pin is all that keeps a content.
		content = &wire.Content{Refs: 1}
		c.addPin(lease, &wire.Entry{Inode: &wire.Inode{Content: op.Content}})
	}
	c.addPieces(op, content)
	return nil
}

// checkStage takes a nil content for a new one.
func (tx *Tx) checkStage(op *wire.Stage, content *wire.Content) error {
	_, hasPiece := tx.raw(key(tablePieces, op.Content, u32(0)))
	switch {
	case len(op.Fragments) > wire.PageSize || int(op.First)+len(op.Fragments) > wire.MaxFragments:
		return wire.Faultf(wire.Fault_LIMIT, "a file can have at most %d fragments, staged %d at a time", wire.MaxFragments, wire.PageSize)
	case content.GetPublished():
		return wire.Faultf(wire.Fault_INVALID, "a published content cannot change")
	case content == nil && hasPiece:
		// A small file's content can go while its lease lasts. The collector would take the new fragment with the old.
		return wire.Faultf(wire.Fault_INVALID, "the content's ID has been used before")
	}
	header, seen := content.GetHeaderSha256(), map[string]bool{}
	for i, f := range op.Fragments {
		if !WellFormed(f, wire.LeaseOf(op.Content)) || seen[string(f.Id)] || tx.Fragment(f.Id) != nil {
			return wire.Faultf(wire.Fault_INVALID, "fragment %x is malformed, or was not written under this lease", f.GetId())
		}
		if tx.outlived(f) {
			return wire.Faultf(wire.Fault_UNAVAILABLE, "a node was removed or wiped while it held part of this write; write it again")
		}
		if seen[string(f.Id)] = true; header == nil {
			header = f.HeaderSha256
		} else if f.HeaderSha256 != nil && !bytes.Equal(header, f.HeaderSha256) {
			return wire.Faultf(wire.Fault_INVALID, "the outputs' headers differ, first in fragment %d; check --out-header", int(op.First)+i)
		}
	}
	return nil
}

func (c *change) addPieces(op *wire.Stage, content *wire.Content) {
	for i, fragment := range op.Fragments {
		index := op.First + uint32(i)
		c.dropPiece(op.Content, content, index)
		c.putRaw(key(tablePieces, op.Content, u32(index)), fragment.Id)
		if fragment.HeaderSha256 != nil {
			content.HeaderSha256 = fragment.HeaderSha256
		}
		if content.Rule == nil {
			content.Rule = fragment.Rule
		} else if !proto.Equal(content.Rule, fragment.Rule) {
			// No file has this rule, so publishing gives every fragment the right one.
			content.Rule = &wire.Rule{}
		}
		if fragment.Bond != nil {
			c.putRaw(key(tableBonds, fragment.Bond, fragment.Id), nil)
		}
		fragment.Refs, fragment.Damaged, fragment.HeaderSha256 = 1, nil, nil
		c.saveFragment(fragment)
		content.Fragments++
		content.Slots = max(content.Slots, index+1)
		content.Size += fragment.Size - fragment.Skip
	}
	c.put(key(tableContents, op.Content), content)
}

// firstHeader returns the fragment whose header is to be kept, if they are all still skipped.
func (tx *Tx) firstHeader(id []byte, content *wire.Content) *wire.Fragment {
	for index := uint32(0); content.HeaderSha256 != nil && index < content.Fragments; index++ {
		if fragment := tx.Fragments(id, index, 1)[0]; fragment.Skip > 0 {
			return fragment
		}
	}
	return nil
}

func (c *change) keepContent(id []byte) {
	if id != nil {
		content := need[wire.Content](c.Tx, key(tableContents, id))
		content.Refs++
		c.put(key(tableContents, id), content)
	}
}

// WellFormed reports whether a writer with that lease could have made the fragment.
func WellFormed(f *wire.Fragment, lease []byte) bool {
	return wire.UnderLease(f.GetId(), lease) && f.Skip >= 0 && f.Size >= f.Skip && f.Size <= wire.MaxFragmentSize && f.Records >= 0 &&
		len(f.Sha256) == sha256.Size && f.Rule.Valid() && (f.Bond == nil || len(f.Bond) == wire.IDSize) &&
		len(f.Nodes) >= 1 && len(f.Nodes) <= wire.MaxCopies+1 &&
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
	content.Size -= fragment.Size - fragment.Skip
	c.countReplicas(fragment, -1)
	if fragment.Refs--; fragment.Refs > 0 {
		c.saveFragment(fragment)
		return
	}
	c.delete(key(tableFragments, fragmentID))
	if fragment.Bond != nil {
		c.delete(key(tableBonds, fragment.Bond, fragmentID))
	}
	c.result.Freed = append(c.result.Freed, fragment)
}

func (c *change) saveFragment(fragment *wire.Fragment) {
	c.countReplicas(fragment, +1)
	c.result.Replicas = true
	c.put(key(tableFragments, fragment.Id), fragment)
}

func (c *change) dropContent(id []byte) {
	if id == nil {
		return
	}
	content := need[wire.Content](c.Tx, key(tableContents, id))
	if content.Refs--; content.Refs > 0 {
		c.put(key(tableContents, id), content)
		return
	}
	c.delete(key(tableContents, id))
	c.discard(&wire.Garbage{What: &wire.Garbage_Content{Content: id}, Remaining: content.Slots})
}
