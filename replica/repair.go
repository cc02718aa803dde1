package replica

import (
	"slices"

	"gridfield/internal/wire"
)

// Wish bends a plan, within the rule.
type Wish struct {
	// Onto are nodes to use before any others, Off nodes to leave, and Last nodes to use only if there is no other.
	Onto, Off, Last []uint32
}

// Step brings one fragment to its rule.
type Step struct {
	Fragment *wire.Fragment
	// Fill are the nodes that must come to hold a good replica.
	Fill []uint32
	// Drop may go once all of Keep, which includes Fill, are good.
	Drop, Keep []uint32
	// Gone are listed, but are no longer in the cluster.
	Gone []uint32
	// Short is set if the rule will still not be met, and Missing if there is nothing to copy from.
	Short, Missing bool
}

// Idle reports whether there is nothing to do.
func (s Step) Idle() bool { return len(s.Fill)+len(s.Drop)+len(s.Gone) == 0 }

// Plan returns a step for each of some fragments whose copies stay together. The first leads, and the wish is for it.
func (v *View) Plan(group []*wire.Fragment, wish Wish) []Step {
	var mates, together []uint32
	for _, f := range group[1:] {
		mates = appendNew(mates, f.Nodes...)
	}
	steps := make([]Step, len(group))
	for i, f := range group {
		if i > 0 {
			own := slices.DeleteFunc(slices.Clone(together), func(id uint32) bool { return !slices.Contains(f.Nodes, id) })
			wish = Wish{Onto: appendNew(own, together...), Last: wish.Last}
		}
		steps[i] = v.step(f, wish, mates)
		for _, id := range steps[i].Fill {
			v.book(id, f.Size)
		}
		together = appendNew(together, steps[i].Keep...)
	}
	return steps
}

func appendNew(list []uint32, ids ...uint32) []uint32 {
	for _, id := range ids {
		if !slices.Contains(list, id) {
			list = append(list, id)
		}
	}
	return list
}

// Needs reports whether a set's fragments have anything to be done.
func (v *View) Needs(set *wire.ReplicaSet) bool {
	return !v.step(&wire.Fragment{Nodes: set.Nodes, Damaged: set.Damaged, Rule: set.Rule}, Wish{}, nil).Idle()
}

func (v *View) step(f *wire.Fragment, wish Wish, mates []uint32) Step {
	listed := slices.Concat(f.Nodes, f.Damaged)
	step := Step{Fragment: f, Gone: slices.DeleteFunc(slices.Clone(listed), func(id uint32) bool { return v.byID[id] != nil })}
	if v.peers(f.Nodes, Ready, Ready) == nil {
		// One that counts as damaged may yet be whole.
		step.Fill, step.Short, step.Missing = idsOf(v.peers(f.Damaged, Ready, Ready)), true, true
		return step
	}
	chosen := v.choose(f, wish, mates)
	step.Keep, step.Short = idsOf(chosen), !meets(f.Rule, chosen)
	step.Fill = slices.DeleteFunc(slices.Clone(step.Keep), func(id uint32) bool { return slices.Contains(f.Nodes, id) })
	if !step.Short && len(v.peers(step.Keep, Ready, Ready)) == len(chosen) {
		step.Drop = slices.DeleteFunc(idsOf(v.peers(listed, Ready, Ready)), func(id uint32) bool { return slices.Contains(step.Keep, id) })
	}
	return step
}

// choose moves as few bytes as the wish allows.
func (v *View) choose(f *wire.Fragment, wish Wish, mates []uint32) []*wire.Peer {
	usable := func(p *wire.Peer) bool {
		n := v.byID[p.Id]
		return !n.Draining && !slices.Contains(wish.Off, p.Id) && (n.Free > f.Size || slices.Contains(f.Nodes, p.Id))
	}
	favoured := func(p *wire.Peer) bool {
		return usable(p) && (slices.Contains(f.Nodes, p.Id) || !slices.Contains(wish.Last, p.Id))
	}
	tiers := [][]*wire.Peer{
		v.peers(wish.Onto, Ready, Ready), v.peers(f.Nodes, Ready, Ready), v.peers(f.Nodes, Away, Down),
		v.peers(f.Damaged, Ready, Ready), v.peers(mates, Ready, Ready), nil,
	}
	tiersOf := func(site string) [][]*wire.Peer {
		tiers[len(tiers)-1] = v.idlest[site]
		return tiers
	}
	if chosen := fillBySite(nil, f.Rule, favoured, tiersOf); wish.Last == nil || meets(f.Rule, chosen) {
		return chosen
	}
	return fillBySite(nil, f.Rule, usable, tiersOf)
}

func idsOf(peers []*wire.Peer) (ids []uint32) {
	for _, p := range peers {
		ids = append(ids, p.Id)
	}
	return ids
}
