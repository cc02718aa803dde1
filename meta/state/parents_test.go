package state

import (
	"testing"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

func makeOp(p string, inode *wire.Inode) *wire.Op {
	return &wire.Op{Op: &wire.Op_Make{Make: &wire.Make{Path: []byte(p), Inode: inode}}}
}

// makeAt returns the anchor of a new inode.
func (l *ledger) makeAt(t tester, p string, inode *wire.Inode) (anchor string) {
	number := l.expect(t, accepted, makeOp(p, inode)).Made[0]
	l.view(t, func(tx *Tx) {
		made, err := tx.As(l.user).Made(number)
		must(t, err)
		anchor = names.Anchor{Number: number, Key: made.Inode.Key}.Path()
	})
	return anchor
}

func TestAnchorsFollowTheirInodes(t *testing.T) {
	l := newLedger(t)
	exchange := func(one, other string) *wire.Op {
		return &wire.Op{Op: &wire.Op_Rename{Rename: &wire.Rename{From: []byte(one), To: []byte(other), Exchange: true}}}
	}
	remove := func(p string) *wire.Op {
		return &wire.Op{Op: &wire.Op_Remove{Remove: &wire.Remove{Path: []byte(p), Scope: wire.Remove_TREE}}}
	}
	touch := func(p string) *wire.Op {
		return &wire.Op{Op: &wire.Op_SetAttributes{SetAttributes: &wire.SetAttributes{Path: []byte(p), ModifiedNow: true}}}
	}
	outer := l.makeAt(t, "/outer", &wire.Inode{Dir: true})
	inner := l.makeAt(t, outer+"/inner", &wire.Inode{Dir: true})
	file, pipe := l.makeAt(t, inner+"/file", nil), l.makeAt(t, "/pipe", &wire.Inode{Special: wire.Inode_FIFO})
	l.expect(t, wire.Fault_INVALID, exchange("/outer", inner+"/file"))
	l.expect(t, wire.Fault_INVALID, exchange(inner+"/file", "/outer"))
	l.expect(t, wire.Fault_INVALID, remove(inner))
	l.expect(t, wire.Fault_EXISTS, makeOp(file, nil))
	l.expect(t, accepted, exchange(outer+"/inner", "/pipe"), touch("/pipe/file"))
	l.expect(t, accepted, &wire.Op{Op: &wire.Op_Link{Link: &wire.Link{From: []byte(file), To: []byte(outer + "/second")}}})

	// Nothing is collected here, so what was in a removed tree is still in the store.
	l.expect(t, accepted, remove("/pipe"), touch(file), touch(pipe))
	l.expect(t, wire.Fault_STALE, makeOp(inner+"/late", nil))
	l.expect(t, accepted, remove("/outer"))
	l.expect(t, wire.Fault_STALE, touch(file))
	l.expect(t, wire.Fault_STALE, touch(pipe))
	l.view(t, func(tx *Tx) { recount(t, tx) })
}

func TestRetriedMakeNamesTheSameInode(t *testing.T) {
	l := newLedger(t)
	try := func(requests ...string) *Result {
		command := &wire.Command{Version: Format, User: admin, Independent: true}
		for _, request := range requests {
			command.Ops, command.Requests = append(command.Ops, makeOp("/"+request, nil)), append(command.Requests, []byte(request))
		}
		l.log = append(l.log, command)
		return l.play(t, len(l.log)-1)
	}
	first, again := try("a", "b"), try("c", "b", "a")
	equal(t, again.Made, map[uint32]uint64{0: first.Made[1] + 1, 1: first.Made[1], 2: first.Made[0]})
	equal(t, len(again.Refusals), 0)
}
