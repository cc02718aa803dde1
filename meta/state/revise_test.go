package state

import (
	"testing"

	"gridfield/internal/wire"
)

func TestARevisionSharesOnlyWhatItsUserHasPinned(t *testing.T) {
	l := newLedger(t)
	writing, first := l.written(t)
	l.expect(t, accepted, stage(first, 1, l.fragment(writing, 2)), publish(first, "/f", 2), release(writing))
	desk, lease := l.newLease(), l.newLease()
	second := l.newID(lease)
	pin := &wire.Op{Op: &wire.Op_Pin{Pin: &wire.Pin{Lease: desk, Paths: [][]byte{[]byte("/f")}, Number: new(uint32(7))}}}
	l.expect(t, accepted, open(desk), open(lease), pin, pin)
	share := func(content []byte, pin, from uint32) *wire.Op {
		return &wire.Op{Op: &wire.Op_Share{Share: &wire.Share{Content: content, Lease: desk, Pin: pin, From: from, Count: 1}}}
	}
	revise := func(base []byte, pin uint32) *wire.Op {
		op := publish(second, "/f", 2)
		op.GetPublish().Revision = &wire.Revision{Base: base, Lease: desk, Pin: pin}
		return op
	}
	refused := func(want wire.Fault_Kind, op *wire.Op) {
		t.Helper()
		equal(t, l.alone(t, op).Refusals[0].GetKind(), want)
	}
	unpin := &wire.Op{Op: &wire.Op_Unpin{Unpin: &wire.Unpin{Lease: desk, Pins: []uint32{7, 7}}}}

	l.expect(t, accepted, &wire.Op{Op: &wire.Op_AddUser{AddUser: &wire.User{Name: "bob"}}})
	l.user = "bob"
	bobs := l.newLease()
	l.expect(t, accepted, open(bobs))
	refused(wire.Fault_LAPSED, share(l.newID(bobs), 7, 0))
	refused(wire.Fault_LAPSED, unpin)
	l.user = admin
	refused(wire.Fault_INVALID, share(second, 6, 0))
	refused(wire.Fault_INVALID, share(second, 7, 2))
	l.expect(t, accepted, share(second, 7, 1), stage(second, 1, l.fragment(lease, 4)))
	refused(wire.Fault_INVALID, share(second, 7, 0))
	refused(wire.Fault_OUTDATED, revise(nil, 8))
	refused(wire.Fault_INVALID, revise(first, 7))
	refused(wire.Fault_INVALID, revise(first, wire.MaxNumberedPins))

	freed := l.expect(t, accepted, revise(first, 8), unpin, release(lease), collect(100)).Freed
	equal(t, []int64{int64(len(freed)), freed[0].Size}, []int64{1, 1})
	l.view(t, func(tx *Tx) { equal(t, tx.Pin(desk, 8).Inode.Size, 6) })
	l.expect(t, accepted, remove("/f", wire.Remove_NOT_DIR), remove("/home", wire.Remove_TREE), release(desk), release(bobs), collect(100))
	equal(t, l.leftovers(t), nil)
}
