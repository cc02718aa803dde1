package replica

import (
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"gridfield/internal/wire"
)

func nodeOf(id uint32, site string) Node {
	name := strconv.Itoa(int(id))
	return Node{Peer: &wire.Peer{Id: id, Name: name, Host: name, Site: site}, Free: 1 << 40}
}

func healthy(count uint32) (nodes []Node) {
	for id := range count {
		nodes = append(nodes, nodeOf(id+1, "a"))
	}
	return nodes
}

var sites = rapid.SampledFrom([]string{"a", "b"})

func drawNodes(t *rapid.T) (nodes []Node) {
	for id := range rapid.Uint32Range(1, 7).Draw(t, "nodes") {
		n := nodeOf(id+1, sites.Draw(t, "site"))
		n.Host = strconv.Itoa(rapid.IntRange(0, 3).Draw(t, "host"))
		n.Standing = rapid.SampledFrom([]Standing{Ready, Ready, Ready, Ready, Away, Down, Lost}).Draw(t, "standing")
		n.Draining, n.Free = rapid.IntRange(0, 5).Draw(t, "draining") == 0, int64(rapid.IntRange(0, 5).Draw(t, "free"))<<20
		nodes = append(nodes, n)
	}
	return nodes
}

func drawFragment(t *rapid.T) *wire.Fragment {
	listed := rapid.SliceOfNDistinct(rapid.Uint32Range(1, 8), 1, 5, rapid.ID).Draw(t, "listed")
	good := rapid.IntRange(0, len(listed)).Draw(t, "good")
	rule := total(rapid.IntRange(1, 4).Draw(t, "copies"))
	for _, site := range rapid.SliceOfN(sites, 0, 2).Draw(t, "sites") {
		rule = rule.With(site, rapid.Uint32Range(0, 2).Draw(t, "in site"))
	}
	return &wire.Fragment{Size: 10, Rule: rule, Nodes: listed[:good:good], Damaged: listed[good:]}
}

func take(step Step) {
	f := step.Fragment
	leaves := func(id uint32) bool { return slices.Contains(slices.Concat(step.Drop, step.Gone, step.Fill), id) }
	f.Nodes, f.Damaged = append(slices.DeleteFunc(f.Nodes, leaves), step.Fill...), slices.DeleteFunc(f.Damaged, leaves)
}

// settle takes steps until there are none, with each fragment leading in turn.
func settle(t rapid.TB, nodes []Node, group []*wire.Fragment, check func(Step)) {
	for range 4 {
		idle := true
		for i := range group {
			for _, step := range NewView(nodes).Plan(slices.Concat(group[i:], group[:i]), Wish{}) {
				check(step)
				idle = idle && step.Idle()
				take(step)
			}
		}
		if idle {
			return
		}
	}
	t.Fatalf("the copies never settle: %v", group)
}

func TestRepairSettlesAndNeverDropsWhatIsNeeded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, group := drawNodes(t), rapid.SliceOfN(rapid.Custom(drawFragment), 1, 3).Draw(t, "group")
		view := NewView(nodes)
		settle(t, nodes, group, func(step Step) {
			kept := view.peers(step.Keep, Ready, Ready)
			if len(step.Drop) > 0 && (!meets(step.Fragment.Rule, kept) || slices.ContainsFunc(step.Drop, func(id uint32) bool { return slices.Contains(step.Keep, id) })) {
				t.Fatalf("it drops too much: %+v", step)
			}
			if len(view.peers(step.Fill, Ready, Ready)) != len(step.Fill) || view.peers(step.Gone, Ready, Lost) != nil {
				t.Fatalf("it names the wrong nodes: %+v", step)
			}
		})
		for _, f := range group {
			var able []*wire.Peer
			for _, n := range nodes {
				if holds := slices.Contains(f.Nodes, n.Id); !n.Draining && (n.Standing == Ready && n.Free > 0 || holds && n.Standing < Lost) {
					able = append(able, n.Peer)
				}
			}
			expected := view.peers(f.Nodes, Ready, Down)
			if view.peers(f.Nodes, Ready, Ready) != nil && meets(f.Rule, able) && !meets(f.Rule, expected) {
				t.Fatalf("%v could meet its rule on %v", f, able)
			}
		}
	})
}

func TestBondedFragmentsEndOnTheSameNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, rule := healthy(6), total(rapid.IntRange(1, 3).Draw(t, "copies"))
		nodes[0].Standing, nodes[1].Draining = Lost, true
		group := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *wire.Fragment {
			return &wire.Fragment{Rule: rule, Nodes: rapid.SliceOfNDistinct(rapid.Uint32Range(1, 6), 2, 4, rapid.ID).Draw(t, "nodes")}
		}), 2, 4).Draw(t, "group")
		settle(t, nodes, group, func(Step) {})
		up := func(f *wire.Fragment) []uint32 {
			return slices.Sorted(slices.Values(idsOf(NewView(nodes).peers(f.Nodes, Ready, Ready))))
		}
		for _, f := range group {
			if !slices.Equal(up(f), up(group[0])) || len(up(f)) != int(rule.Copies) || slices.Contains(f.Nodes, 2) {
				t.Fatalf("they ended as %v", group)
			}
		}
	})
}

func TestNothingIsCopiedForANodeThatIsExpectedBack(t *testing.T) {
	set := &wire.ReplicaSet{Nodes: []uint32{1, 2}, Rule: total(2)}
	for standing, needs := range map[Standing]bool{Ready: false, Away: false, Down: false, Lost: true} {
		nodes := healthy(3)
		if nodes[0].Standing = standing; NewView(nodes).Needs(set) != needs {
			t.Errorf("with a holder of standing %d, Needs is %v", standing, !needs)
		}
	}
}

func TestAllSurvivorsShareARepair(t *testing.T) {
	nodes := healthy(5)
	nodes[0].Standing = Lost
	view, filled := NewView(nodes), map[uint32]int{}
	for i := range uint32(400) {
		step := view.Plan([]*wire.Fragment{{Size: 1 << 20, Rule: total(2), Nodes: []uint32{1, 2 + i/100}}}, Wish{})[0]
		filled[step.Fill[0]]++
	}
	for id := uint32(2); id <= 5; id++ {
		if filled[id] < 75 || filled[id] > 125 {
			t.Fatalf("the copies went to %v", filled)
		}
	}
}

func TestBalancingEvensOutAndKeepsSites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := append(healthy(4), nodeOf(5, "b"), nodeOf(6, "b"))
		rule := total(2).With("b", rapid.Uint32Range(0, 1).Draw(t, "in b"))
		var all []*wire.Fragment
		for _, size := range rapid.SliceOfN(rapid.Int64Range(1, 100), 20, 200).Draw(t, "sizes") {
			all = append(all, &wire.Fragment{Size: size, Rule: rule, Nodes: []uint32{1, 5}})
		}
		held := map[uint32]int64{}
		for round, moved := 0, true; moved; round++ {
			if clear(held); round == 20 {
				t.Fatal("it never ends")
			}
			for _, f := range all {
				held[f.Nodes[0]], held[f.Nodes[1]] = held[f.Nodes[0]]+f.Size, held[f.Nodes[1]]+f.Size
			}
			view := NewView(nodes)
			balancer := view.NewBalancer(held)
			moved = false
			for _, f := range all {
				if wish, ok := balancer.Move([]*wire.Fragment{f}); ok {
					take(view.Plan([]*wire.Fragment{f}, wish)[0])
					moved = true
				}
				if len(f.Nodes) != 2 || !meets(rule, view.peers(f.Nodes, Ready, Ready)) {
					t.Fatalf("%v no longer meets its rule", f)
				}
			}
		}
		share := (held[1] + held[2] + held[3] + held[4] + held[5] + held[6]) / 6
		for _, site := range [][]int64{{held[1], held[2], held[3], held[4]}, {held[5], held[6]}} {
			// One fragment, and the tolerance, above the emptiest or above its share.
			if slices.Max(site) > max(share, slices.Min(site)+100)+share/20 {
				t.Fatalf("the nodes hold %v", held)
			}
		}
	})
}

func TestBalancingFillsOneNewNodeAmongMany(t *testing.T) {
	const old, each, size = 60, 200, 1000
	held := map[uint32]int64{}
	var all []*wire.Fragment
	for i := range old * each {
		id := uint32(i%old + 1)
		all, held[id] = append(all, &wire.Fragment{Size: size, Rule: total(1), Nodes: []uint32{id}}), held[id]+size
	}
	balancer := NewView(healthy(old + 1)).NewBalancer(held)
	var got int64
	for _, f := range all {
		if !balancer.Overfull(f.Nodes) {
			continue
		} else if wish, ok := balancer.Move([]*wire.Fragment{f}); ok && wish.Onto[0] == old+1 {
			got += size
		}
	}
	if share := int64(old * each * size / (old + 1)); got < share*97/100 || got > share {
		t.Fatalf("the new node got %d of its share of %d", got, share)
	}
}
