package state

import (
	"testing"

	"gridfield/internal/wire"
)

func join(name, disk string) *wire.Op {
	return &wire.Op{Op: &wire.Op_JoinNode{JoinNode: &wire.Node{Name: name, Disk: disk}}}
}

func TestWriteThatOutlivesItsNodesIsRefused(t *testing.T) {
	for _, loss := range []*wire.Op{join("n1", "wiped"), (&wire.Upkeep{Op: &wire.Upkeep_RemoveNode{RemoveNode: "n1"}}).AsOp()} {
		l := newLedger(t)
		lease, content := l.written(t)
		l.expect(t, accepted, join("n1", "disk"), join("n2", "disk"), join("n3", "disk"), loss)
		l.expect(t, wire.Fault_UNAVAILABLE, stage(content, 1, l.fragment(lease, 2)))
		three := l.fragment(lease, 2)
		three.Nodes = []uint32{1, 2, 3}
		l.expect(t, accepted, stage(content, 1, three))
	}
}

func TestReplicaIsDroppedOnlyWhileItsFellowsAreGood(t *testing.T) {
	l := newLedger(t)
	lease, content := l.written(t)
	f := l.fragment(lease, 2)
	drop := (&wire.Upkeep{Op: &wire.Upkeep_MarkReplica{
		MarkReplica: &wire.MarkReplica{Fragment: f.Id, Node: 1, State: wire.MarkReplica_DROPPED, Keeping: []uint32{2}},
	}}).AsOp()
	l.expect(t, accepted, stage(content, 1, f), mark(f.Id, 2, true))
	l.expect(t, wire.Fault_CORRUPT, drop)
	l.expect(t, accepted, mark(f.Id, 2, false), drop)
	l.view(t, func(tx *Tx) { equal(t, tx.Fragment(f.Id).Nodes, []uint32{2}) })
}

func TestHistoryKnowsOnlyItsOwnMarks(t *testing.T) {
	l := newLedger(t)
	reign := func() (mark *wire.Mark) {
		l.expect(t, accepted, (&wire.Upkeep{Op: &wire.Upkeep_BeginReign{BeginReign: l.newID(l.newLease())}}).AsOp())
		l.view(t, func(tx *Tx) { mark = tx.Mark() })
		return mark
	}
	passed := func(marks ...*wire.Mark) (all []bool) {
		l.view(t, func(tx *Tx) {
			for _, mark := range marks {
				all = append(all, tx.HasPassed(mark))
			}
		})
		return all
	}
	first, second := reign(), reign()
	later := func(mark *wire.Mark) *wire.Mark { return &wire.Mark{Reign: mark.Reign, Index: mark.Index + 1} }
	equal(t, passed(first, second, later(first), later(second), &wire.Mark{}), []bool{true, true, false, false, false})
	l.expect(t, accepted, (&wire.Upkeep{Op: &wire.Upkeep_ForgetReigns{ForgetReigns: true}}).AsOp())
	equal(t, passed(first, second, reign()), []bool{false, false, true})
}
