// Package replica decides where copies go. It is pure: nodes go in, and a choice comes out.
package replica

import (
	"slices"

	"gridfield/internal/wire"
)

// Fewest returns how many copies a write must have before it is acknowledged.
// With nodes down it may settle for two, but never for one unless one is all that was asked for or can exist.
func Fewest(copies, nodesInCluster int) int { return max(1, min(copies, 2, nodesInCluster)) }

// Place returns up to copies nodes for the fragment at index, the first copy first.
// First copies are dealt round the ring, so that a job over the file spreads evenly. Later copies shift
// with every lap, so that a node's fragments have their other copies on all the other nodes.
// Nodes that fail usable are passed over, and no host is used twice while another is free.
func Place(ring []*wire.Peer, index, copies int, usable func(*wire.Peer) bool) []*wire.Peer {
	n := len(ring)
	if n == 0 {
		return nil
	}
	return fill(nil, copies, usable, func(step int) *wire.Peer {
		if step == 0 {
			return ring[index%n]
		}
		return ring[(index+1+(index/n+step-1)%(n-1))%n]
	}, n)
}

// Beside returns up to copies-1 nodes for a fragment whose first copy is on first.
func Beside(first *wire.Peer, ring []*wire.Peer, index, copies int, usable func(*wire.Peer) bool) []*wire.Peer {
	others := slices.DeleteFunc(slices.Clone(ring), func(p *wire.Peer) bool { return p.Id == first.Id })
	after := max(0, slices.IndexFunc(ring, func(p *wire.Peer) bool { return p.Id == first.Id }))
	lap := index / max(1, len(ring))
	return fill([]*wire.Peer{first}, copies, usable, func(step int) *wire.Peer {
		return others[(after+lap+step)%len(others)]
	}, len(others))[1:]
}

// Prefer returns as many nodes as chosen has: first those of the ring that are named, in that order, and then chosen's.
func Prefer(named []string, ring, chosen []*wire.Peer, usable func(*wire.Peer) bool) []*wire.Peer {
	var preferred []*wire.Peer
	for _, name := range named {
		if i := slices.IndexFunc(ring, func(p *wire.Peer) bool { return p.Name == name && usable(p) }); i >= 0 && len(preferred) < len(chosen) {
			preferred = append(preferred, ring[i])
		}
	}
	return fill(preferred, len(chosen), usable, func(step int) *wire.Peer { return chosen[step] }, len(chosen))
}

func fill(chosen []*wire.Peer, copies int, usable func(*wire.Peer) bool, candidate func(step int) *wire.Peer, steps int) []*wire.Peer {
	for _, shareHosts := range []bool{false, true} {
		for step := 0; step < steps && len(chosen) < copies; step++ {
			node := candidate(step)
			taken := slices.ContainsFunc(chosen, func(p *wire.Peer) bool {
				return p.Id == node.Id || !shareHosts && p.Host == node.Host
			})
			if !taken && usable(node) {
				chosen = append(chosen, node)
			}
		}
	}
	return chosen
}
