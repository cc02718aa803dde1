package replica

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"gridfield/internal/wire"
)

func ringOf(hosts ...int) (ring []*wire.Peer) {
	for i, host := range hosts {
		ring = append(ring, &wire.Peer{Id: uint32(i), Host: strconv.Itoa(host)})
	}
	return ring
}

func total(copies int) *wire.Rule { return &wire.Rule{Copies: uint32(copies)} }

func distinct(peers []*wire.Peer) (nodes, hosts int) {
	ids, names := map[uint32]bool{}, map[string]bool{}
	for _, p := range peers {
		ids[p.Id], names[p.Host] = true, true
	}
	return len(ids), len(names)
}

func TestFewest(t *testing.T) {
	for _, c := range [][3]int{{1, 9, 1}, {2, 9, 2}, {5, 9, 2}, {3, 2, 2}, {3, 1, 1}, {3, 0, 1}} {
		if got := Fewest(c[0], c[1]); got != c[2] {
			t.Errorf("Fewest(%d, %d) = %d, want %d", c[0], c[1], got, c[2])
		}
	}
}

func TestCopiesGoToDifferentNodesAndHosts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ring := ringOf(rapid.SliceOfN(rapid.IntRange(0, 4), 0, 9).Draw(t, "hosts")...)
		index, copies, down := rapid.IntRange(0, 999).Draw(t, "index"), rapid.IntRange(1, 5).Draw(t, "copies"), rapid.Uint16().Draw(t, "down")
		unusable := func(p *wire.Peer) bool { return down>>p.Id&1 == 1 }
		usable := func(p *wire.Peer) bool { return !unusable(p) }
		up := slices.DeleteFunc(slices.Clone(ring), unusable)
		choices := [][]*wire.Peer{Place(ring, index, total(copies), usable, nil)}
		for _, first := range up {
			choices = append(choices, append(Beside(first, ring, index, total(copies), usable), first))
		}
		upNodes, upHosts := distinct(up)
		for _, chosen := range choices {
			nodes, hosts := distinct(chosen)
			if nodes != len(chosen) || nodes != min(copies, upNodes) || hosts != min(copies, upHosts) || slices.ContainsFunc(chosen, unusable) {
				t.Fatalf("chose %v of %v", chosen, up)
			}
		}
	})
}

// When a node is lost, all the others then share its work.
func TestEveryPairOfNodesIsUsedAlike(t *testing.T) {
	ring, all := ringOf(0, 1, 2, 3, 4), func(*wire.Peer) bool { return true }
	placed, beside := map[[2]uint32]bool{}, map[[2]uint32]bool{}
	for index := range 5 * 4 {
		first, chosen := ring[index%5], Place(ring, index, total(2), all, nil)
		if chosen[0] != first {
			t.Errorf("fragment %d starts on %v", index, chosen[0])
		}
		placed[[2]uint32{first.Id, chosen[1].Id}] = true
		beside[[2]uint32{first.Id, Beside(first, ring, index, total(2), all)[0].Id}] = true
	}
	if len(placed) != 5*4 || !maps.Equal(placed, beside) {
		t.Errorf("Place used the pairs %v, and Beside %v", placed, beside)
	}
}
