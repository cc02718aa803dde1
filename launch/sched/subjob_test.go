package sched

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func addSubjobs(s *Scheduler, id uint64, subjobs ...Subjob) *Job {
	j, size := &Job{ID: id, Subjobs: subjobs}, 0
	for _, sub := range subjobs {
		size += sub.Size
	}
	j.EnqueueGang(Gang{Size: size})
	s.Add(j)
	return j
}

func TestSubjobsGoToTheirSitesInRankOrder(t *testing.T) {
	s := sited("abb")
	addSubjobs(s, 1, Subjob{Size: 1}, Subjob{Site: "b", Size: 2, PerNode: 2}, Subjob{Site: "a", Size: 2})
	expect(t, s, start, "1.0@3 1.1@2 1.2@2 1.3@1 1.4@1")
	if err := s.Fits(addSubjobs(s, 2, Subjob{Site: "b", Size: 1}, Subjob{Site: "a", Size: 3})); err == nil || !strings.Contains(err.Error(), "site a") {
		t.Errorf("3 ranks in 2 slots: %v", err)
	}
}

func TestSubjobsSpreadOverTheirSite(t *testing.T) {
	s := sited("aa")
	addSubjobs(s, 1, Subjob{Site: "a", Size: 1}, Subjob{Site: "a", Size: 1})
	expect(t, s, start, "1.0@1 1.1@2")
}

func TestSubjobHasAsManyNodesAsItAsksFor(t *testing.T) {
	s := sited("aa")
	// Dealt in rank order, the first would leave no node whole for the second.
	addSubjobs(s, 1, Subjob{Site: "a", Size: 2}, Subjob{Site: "a", Size: 2, PerNode: 2})
	expect(t, s, start, "1.0@2 1.1@2 1.2@1 1.3@1")
	if err := s.Fits(addSubjobs(s, 2, Subjob{Site: "a", Size: 3, PerNode: 1})); err == nil || !strings.Contains(err.Error(), "subjob 0: it needs 3 nodes in site a") {
		t.Errorf("3 hosts of 2: %v", err)
	}
}

func TestSubjobNeedsItsMemoryOnlyInItsSite(t *testing.T) {
	s := cluster()
	s.SetNode(Node{ID: 1, Site: "small", Slots: 2, Memory: 2, State: Ready})
	s.SetNode(Node{ID: 2, Site: "large", Slots: 2, Memory: 10, State: Ready})
	for id := range uint64(2) {
		addSubjobs(s, id+1, Subjob{Site: "small", Size: 1, Memory: 1}, Subjob{Site: "large", Size: 1, Memory: 6}).Memory = 1
	}
	expect(t, s, start, "1.0@1 1.1@2")
}

func TestBusySiteIdlesTheOtherOnlyForAWhile(t *testing.T) {
	s := sited("ab")
	endless := add(s, 1, []NodeID{2})
	expect(t, s, start, "1.0@2")
	both := addSubjobs(s, 2, Subjob{Site: "a", Size: 2}, Subjob{Site: "b", Size: 2})
	both.Interactive = true
	small := add(s, 3, anywhere(3)...)
	small.Site = "a"
	now := expect(t, s, start, "")
	if why := s.Why(both, start); !strings.Contains(why, "subjob 1 in site b") || now != start.Add(firstHold) {
		t.Fatalf("it waits because %s, and looks again at %v", why, now)
	}
	expect(t, s, now, "3.0@1 3.1@1")

	// Once the busy site is free, the other is claimed again and drains.
	now = now.Add(time.Second)
	s.Release(Placement{Job: endless, Node: 2}, now)
	s.Release(Placement{Job: small, Node: 1}, now)
	expect(t, s, now, "")
	s.Release(Placement{Job: small, Node: 1}, now)
	expect(t, s, now, "2.0@1 2.1@1 2.2@2 2.3@2")
}

func TestSubjobsThatFitStartOnIdleNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := cluster()
		for i, slots := range rapid.SliceOfN(rapid.IntRange(2, 4), 2, 3).Draw(t, "slots") {
			s.SetNode(Node{ID: NodeID(i + 1), Site: "a", Slots: slots, State: Ready})
		}
		subjob := rapid.Custom(func(t *rapid.T) Subjob {
			perNode := rapid.IntRange(0, 3).Draw(t, "per node")
			return Subjob{Site: rapid.SampledFrom([]string{"", "a"}).Draw(t, "site"), Size: max(1, perNode), PerNode: perNode}
		})
		j := addSubjobs(s, 1, rapid.SliceOfN(subjob, 2, 4).Draw(t, "subjobs")...)
		err := s.Fits(j)
		if s.Plan(start); j.HasGang() != (err != nil) {
			t.Fatalf("waiting is %v, and the refusal is %v", j.HasGang(), err)
		}
	})
}

func TestSubjobsFitUnequalNodesInEitherOrder(t *testing.T) {
	for _, slots := range [][]int{{3, 4}, {4, 3}} {
		s := cluster(slots...)
		j := addSubjobs(s, 1, Subjob{Size: 3, PerNode: 3}, Subjob{Size: 2, PerNode: 2}, Subjob{Size: 2, PerNode: 2})
		if s.Plan(start); j.HasGang() {
			t.Errorf("3, 2 and 2 ranks do not start in %v slots", slots)
		}
	}
}
