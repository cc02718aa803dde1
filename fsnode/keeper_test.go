package fsnode

import (
	"bytes"
	"testing"

	"gridfield/fsnode/store"
	"gridfield/internal/mailbox"
	"gridfield/internal/wire"
)

func TestDeletedReplicaIsNotAskedAbout(t *testing.T) {
	s, err := store.Open(t.TempDir())
	must(t, err)
	k := NewKeeper(s, nil, mailbox.NewBell())
	k.introduced = true
	moved, kept := wire.RandomBytes(wire.IDSize), wire.RandomBytes(wire.IDSize)
	s.Stored(moved)
	s.Stored(kept)
	k.act(&wire.Verdict{Delete: [][]byte{moved}})
	k.askNow(func() {})
	var report wire.Report
	k.Report(&report)
	if held := report.Inventory.GetHeld(); len(held) != 1 || !bytes.Equal(held[0], kept) {
		t.Fatalf("it asks about %x, and holds only %x", held, kept)
	}
}
