package sched

import (
	"strings"
	"testing"
)

// sited makes nodes of two slots, one for each letter, which is its site.
func sited(sites string) *Scheduler {
	s := cluster()
	for i, site := range sites {
		s.SetNode(Node{ID: NodeID(i + 1), Site: string(site), Slots: 2, State: Ready})
	}
	return s
}

func TestJobSpreadsWithinItsSite(t *testing.T) {
	s := sited("abab")
	add(s, 1, anywhere(3)...).Site = "b"
	expect(t, s, start, "1.0@2 1.1@4 1.2@2")
	add(s, 2, []NodeID{1}).Site = "b"
	expect(t, s, expect(t, s, start, ""), "2.0@4")

	waiting := add(s, 3, nil)
	waiting.Site = "b"
	add(s, 4, nil)
	expect(t, s, start, "4.0@1")
	if why := s.Why(waiting, start); !strings.Contains(why, "no slot is free in site b") {
		t.Errorf("it waits because %s", why)
	}
	s.SetNode(Node{ID: 3, Site: "b", Slots: 2, State: Ready})
	expect(t, s, start, "3.0@3")
}

func TestGangWaitsForItsSiteAndHoldsNothingElsewhere(t *testing.T) {
	s := sited("aabb")
	first := add(s, 1, []NodeID{3})
	expect(t, s, start, "1.0@3")
	gang := add(s, 2)
	gang.Site = "b"
	if gang.EnqueueGang(Gang{Size: 5}); s.Fits(gang) == nil {
		t.Error("5 ranks fit 4 slots")
	}
	gang.EnqueueGang(Gang{Size: 4})
	expect(t, s, start, "")
	add(s, 3).EnqueueGang(Gang{Size: 4})
	expect(t, s, start, "3.0@1 3.1@2 3.2@1 3.3@2")
	s.Release(Placement{Job: first, Node: 3}, start)
	expect(t, s, start, "2.0@3 2.1@4 2.2@3 2.3@4")
}

func TestTaskThatHasWaitedStaysInItsDatasSite(t *testing.T) {
	s := sited("abb")
	add(s, 1, []NodeID{2}, []NodeID{2}, []NodeID{2}, []NodeID{2}, []NodeID{2})
	expect(t, s, expect(t, s, start, "1.0@2 1.1@2"), "1.2@3 1.3@3 1.4@1")
}
