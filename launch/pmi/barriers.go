package pmi

import (
	"maps"
	"slices"

	"gridfield/internal/wire"
)

// Barriers merges the nodes' shares of a job's barriers. The zero value takes up a job at any point,
// since no node is more than one barrier ahead of another, and each tells a new leader of its last two.
type Barriers struct {
	open map[uint32]*gathering
	// released is the last barrier that was complete, and furthest the last that any rank has entered.
	released, furthest uint32
	// awaited is the last in which a node is known to have waited.
	awaited   uint32
	departure *wire.Departure
	// owed has a finished rank for each node whose last share has puts, and has yet to be heard.
	owed map[uint32]*wire.Task
}

type gathering struct {
	ranks  uint32
	shares map[uint32]*wire.Barrier
}

// Hear takes a node's report on a job of size ranks. It returns the barrier that this completes, or nil.
func (b *Barriers) Hear(node uint32, world *wire.World, size int) (complete *wire.Barrier) {
	b.depart(world.GetDeparture())
	delete(b.owed, node)
	for _, share := range world.GetBarriers() {
		if share.Number > world.Passed {
			b.awaited = max(b.awaited, share.Number)
		}
		if b.furthest = max(b.furthest, share.Number); share.Number <= b.released {
			continue
		}
		if g := b.add(node, share); int(g.ranks) == size {
			complete, b.released = g.merge(share.Number), share.Number
			maps.DeleteFunc(b.open, func(number uint32, _ *gathering) bool { return number <= b.released })
		}
	}
	return complete
}

// Recall takes the ledger's record of a rank, since one that has ended well may have lost its node as well as its leader.
// It must come before any share is heard.
func (b *Barriers) Recall(rank *wire.Task) {
	if rank.Outcome == nil || rank.Outcome.ExitCode != 0 {
		return
	}
	passage := rank.Outcome.Passage
	b.depart(&wire.Departure{Rank: rank.Index, Barriers: passage.GetBarriers()})
	switch {
	case passage == nil:
	case passage.Puts:
		if b.owed == nil {
			b.owed = map[uint32]*wire.Task{}
		}
		b.owed[rank.Node] = rank
	default:
		share := &wire.Barrier{Number: passage.Barriers, Ranks: 1}
		if g := b.open[share.Number]; g != nil {
			share.Ranks += g.shares[rank.Node].GetRanks()
		}
		b.add(rank.Node, share)
	}
}

// Owed returns finished ranks for whose nodes' puts others wait.
func (b *Barriers) Owed() []*wire.Task {
	if b.awaited <= b.released {
		return nil
	}
	return slices.Collect(maps.Values(b.owed))
}

func (b *Barriers) depart(d *wire.Departure) {
	if d != nil && (b.departure == nil || d.Barriers < b.departure.Barriers) {
		b.departure = d
	}
}

func (b *Barriers) add(node uint32, share *wire.Barrier) *gathering {
	if b.open == nil {
		b.open = map[uint32]*gathering{}
	}
	g := b.open[share.Number]
	if g == nil {
		g = &gathering{shares: map[uint32]*wire.Barrier{}}
		b.open[share.Number] = g
	}
	g.ranks += share.Ranks - g.shares[node].GetRanks()
	g.shares[node] = share
	return g
}

// merge goes by node, so that every leader settles a key that was put twice in the same way.
func (g *gathering) merge(number uint32) *wire.Barrier {
	all := &wire.Barrier{Number: number, Ranks: g.ranks}
	for _, node := range slices.Sorted(maps.Keys(g.shares)) {
		all.Puts = append(all.Puts, g.shares[node].Puts...)
	}
	return all
}

// Missed reports whether a node still waits in the last barrier that was complete.
func (b *Barriers) Missed(world *wire.World) bool { return world.GetPassed() < b.released }

// Deserter returns a rank that has ended without entering a barrier in which others wait, if there is one.
func (b *Barriers) Deserter() (rank uint32, found bool) {
	return b.departure.GetRank(), b.departure != nil && b.departure.Barriers < b.furthest
}
