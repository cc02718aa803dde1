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

// keepsHeader marks the piece whose header starts the file. It is not in the fragment, which other contents may share.
const keepsHeader = 'h'

func pieceKey(content []byte, index uint32) []byte { return key(tablePieces, content, u32(index)) }

// Piece returns the fragment that has been staged at a place in a content, with its header skipped, or nil.
func (tx *Tx) Piece(content []byte, index uint32) *wire.Fragment {
	fragment, _ := tx.piece(content, index)
	return fragment
}

func (tx *Tx) piece(content []byte, index uint32) (fragment *wire.Fragment, withHeader bool) {
	value, found := tx.raw(pieceKey(content, index))
	if !found {
		return nil, false
	}
	return need[wire.Fragment](tx, key(tableFragments, value[:wire.IDSize])), len(value) > wire.IDSize
}

// Fragments returns count fragments of a content, from first on. No content has one, which is absent.
func (tx *Tx) Fragments(content []byte, first, count uint32) []*wire.Fragment {
	fragments := make([]*wire.Fragment, count)
	for i := range count {
		if content == nil {
			fragments[i] = &wire.Fragment{Sha256: sha256.New().Sum(nil)}
			continue
		}
		fragment, withHeader := tx.piece(content, first+i)
		if fragment == nil {
			fragment = need[wire.Fragment](tx, pieceKey(content, first+i))
		} else if withHeader {
			fragment.Skip = 0
		}
		fragment.HeaderSha256, fragment.Making = nil, nil
		fragments[i] = fragment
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
	// A leader may have been lost between staging a task's output and saving its record.
	if len(op.Fragments) == 1 && c.hasPiece(op.Content, op.First, op.Fragments[0].GetId()) {
		return nil
	}
	content := find[wire.Content](c.Tx, key(tableContents, op.Content))
	if err := c.checkStage(op, content); err != nil {
		return err
	}
	c.addPieces(op, c.ensureContent(lease, op.Content, content))
	return nil
}

func (tx *Tx) hasPiece(content []byte, index uint32, fragment []byte) bool {
	value, found := tx.raw(pieceKey(content, index))
	return found && bytes.Equal(value[:wire.IDSize], fragment)
}

// ensureContent returns content or, if that is nil, a new one. Until it is published, the lease's pin is all that keeps it.
func (c *change) ensureContent(lease *wire.Lease, id []byte, content *wire.Content) *wire.Content {
	if content != nil {
		return content
	}
	c.addPin(lease, &wire.Entry{Inode: &wire.Inode{Content: id}})
	return &wire.Content{Refs: 1}
}

func errHeadersDiffer(index uint32) error {
	return wire.Faultf(wire.Fault_INVALID, "the outputs' headers differ, first in fragment %d; check --out-header", index)
}

// checkSlots returns why a content cannot take count fragments from first on. It takes a nil content for a new one.
func (tx *Tx) checkSlots(id []byte, content *wire.Content, first uint32, count int) error {
	_, hasPiece := tx.raw(pieceKey(id, 0))
	switch {
	case count > wire.PageSize || int(first)+count > wire.MaxFragments:
		return wire.Faultf(wire.Fault_LIMIT, "a file can have at most %d fragments, staged %d at a time", wire.MaxFragments, wire.PageSize)
	case content.GetPublished():
		return wire.Faultf(wire.Fault_INVALID, "a published content cannot change")
	case content == nil && hasPiece:
		// A small file's content can go while its lease lasts. The collector would take the new fragment with the old.
		return wire.Faultf(wire.Fault_INVALID, "the content's ID has been used before")
	default:
		return nil
	}
}

func (tx *Tx) checkStage(op *wire.Stage, content *wire.Content) error {
	if err := tx.checkSlots(op.Content, content, op.First, len(op.Fragments)); err != nil {
		return err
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
		} else if f.HeaderDiffers(header) {
			return errHeadersDiffer(op.First + uint32(i))
		}
	}
	return nil
}

func (c *change) addPieces(op *wire.Stage, content *wire.Content) {
	for i, fragment := range op.Fragments {
		if fragment.Bond != nil {
			c.putRaw(key(tableBonds, fragment.Bond, fragment.Id), nil)
		}
		fragment.Refs, fragment.Damaged = 1, nil
		c.saveFragment(fragment)
		c.setPiece(op.Content, content, op.First+uint32(i), fragment)
	}
	c.put(key(tableContents, op.Content), content)
}

// setPiece puts a fragment, whose new reference has been counted, in a content. The caller saves the content.
func (c *change) setPiece(id []byte, content *wire.Content, index uint32, fragment *wire.Fragment) {
	c.dropPiece(id, content, index)
	c.putRaw(pieceKey(id, index), fragment.Id)
	if fragment.HeaderSha256 != nil {
		content.HeaderSha256 = fragment.HeaderSha256
	}
	if content.Rule == nil {
		content.Rule = fragment.Rule
	} else if !proto.Equal(content.Rule, fragment.Rule) {
		// No file has this rule, so publishing gives every fragment the right one.
		content.Rule = &wire.Rule{}
	}
	content.Fragments++
	content.Slots = max(content.Slots, index+1)
	content.Size += fragment.Size - fragment.Skip
}

// firstHeader returns the fragment whose header is to be kept, and its place, if they are all still skipped.
func (tx *Tx) firstHeader(id []byte, content *wire.Content) (*wire.Fragment, uint32) {
	for index := uint32(0); content.HeaderSha256 != nil && index < content.Fragments; index++ {
		if fragment, kept := tx.piece(id, index); kept {
			break
		} else if fragment.GetSkip() > 0 {
			return fragment, index
		}
	}
	return nil, 0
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
		len(f.Sha256) == sha256.Size && max(len(f.HeaderSha256), len(f.Making.GetRecipe())) <= sha256.Size &&
		f.Rule.Valid() && (f.Bond == nil || len(f.Bond) == wire.IDSize) &&
		len(f.Nodes) >= 1 && len(f.Nodes) <= wire.MaxCopies+1 &&
		len(slices.Compact(slices.Sorted(slices.Values(f.Nodes)))) == len(f.Nodes)
}

// dropPiece takes a content's fragment at index away, if it has one. The caller saves the content.
func (c *change) dropPiece(id []byte, content *wire.Content, index uint32) {
	fragment, withHeader := c.piece(id, index)
	if fragment == nil {
		return
	} else if withHeader {
		content.Size -= fragment.Skip
	}
	c.delete(pieceKey(id, index))
	content.Fragments--
	content.Size -= fragment.Size - fragment.Skip
	c.countReplicas(fragment, -1)
	if fragment.Refs--; fragment.Refs > 0 {
		c.saveFragment(fragment)
		return
	}
	c.delete(key(tableFragments, fragment.Id))
	if fragment.Bond != nil {
		c.delete(key(tableBonds, fragment.Bond, fragment.Id))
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
	if c.delete(key(tableContents, id)); content.HasOrigin {
		c.delete(key(tableOrigins, id))
	}
	c.discard(&wire.Garbage{What: &wire.Garbage_Content{Content: id}, Remaining: content.Slots})
}
