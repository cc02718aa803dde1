package sched

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// mostLocal tries every way to seat ranks near their data.
func mostLocal(near [][]NodeID, free []int) int {
	if len(near) == 0 {
		return 0
	}
	most := mostLocal(near[1:], free)
	for _, id := range near[0] {
		if free[id-1]--; free[id-1] >= 0 {
			most = max(most, 1+mostLocal(near[1:], free))
		}
		free[id-1]++
	}
	return most
}

func TestGangHasAsManyRanksNearTheirDataAsCanBe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		free := rapid.SliceOfN(rapid.IntRange(1, 3), 1, 5).Draw(t, "slots")
		slots := 0
		for _, n := range free {
			slots += n
		}
		holders := rapid.SliceOfN(rapid.Uint32Range(1, NodeID(len(free))), 0, 2)
		near := rapid.SliceOfN(holders, 1, min(slots, 8)).Draw(t, "near")
		s, j := cluster(free...), &Job{ID: 1, CPUs: 1}
		j.EnqueueGang(Gang{Size: len(near)})
		for rank, nodes := range near {
			j.Prefer(Task{Index: rank, Near: nodes})
		}
		s.Add(j)
		want, local := mostLocal(near, free), 0
		placements, _ := s.Plan(start)
		for _, p := range placements {
			if free[p.Node-1]--; free[p.Node-1] < 0 || j.Dealt()[p.Index] != p.Node {
				t.Fatalf("dealt %v, and placed rank %d on node %d, which leaves %v", j.Dealt(), p.Index, p.Node, free)
			}
			if slices.Contains(near[p.Index], p.Node) {
				local++
			}
		}
		if len(placements) != len(near) || local != want {
			t.Fatalf("%d of %d ranks are near their data, want %d of %d", local, len(placements), want, len(near))
		}
	})
}
