package state

import (
	"testing"
	"time"

	"gridfield/internal/wire"
)

func TestReceiptsRepeatTheFirstResultUntilTheyExpire(t *testing.T) {
	store, err := Open("")
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	var index uint64
	// Each request makes the same directory, so only the first to be applied succeeds.
	mkdir := func(at time.Duration, requests ...string) map[uint32]*wire.Fault {
		command := &wire.Command{Version: Format, TimeNanos: int64(at), Independent: true}
		for _, request := range requests {
			command.Ops = append(command.Ops, &wire.Op{Op: &wire.Op_Mkdir{Mkdir: &wire.Mkdir{Path: []byte("/d")}}})
			command.Requests = append(command.Requests, []byte(request))
		}
		index++
		result, err := store.Apply(index, command)
		if err != nil {
			t.Fatal(err)
		}
		return result.Refusals
	}
	if refused := mkdir(0, "first", "second", "first"); len(refused) != 1 || refused[1] == nil {
		t.Errorf("at first: %v", refused)
	}
	if refused := mkdir(receiptLife-1, "second", "third", "first"); len(refused) != 2 || refused[2] != nil {
		t.Errorf("when retried: %v", refused)
	}
	mkdir(receiptLife, "fourth")
	if refused := mkdir(receiptLife, "first"); refused[0] == nil {
		t.Error("the receipt outlived its time")
	}
}
