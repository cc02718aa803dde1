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
	var index, leader uint64
	var timeOfDay time.Duration
	// Each request makes the same directory, so only the first to be applied succeeds.
	mkdir := func(at time.Duration, requests ...string) map[uint32]*wire.Fault {
		command := &wire.Command{Version: Format, TimeNanos: int64(timeOfDay), Uptime: &wire.Uptime{Process: leader, Nanos: int64(at)}, Independent: true}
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
	// No time passes when the clock is set, or when a leader takes over that has been up for longer.
	timeOfDay += time.Hour
	mkdir(0, "after a step")
	leader++
	mkdir(time.Hour, "after an election")
	leader--
	mkdir(0, "after another")
	if refused := mkdir(receiptLife-1, "second", "third", "first"); len(refused) != 2 || refused[2] != nil {
		t.Errorf("when retried: %v", refused)
	}
	mkdir(receiptLife, "fourth")
	if refused := mkdir(receiptLife, "first"); refused[0] == nil {
		t.Error("the receipt outlived its time")
	}
}
