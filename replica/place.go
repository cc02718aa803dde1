// Package replica decides where copies go. It is pure: nodes go in, and a choice comes out.
package replica

import (
	"slices"

	"gridfield/internal/wire"
)

// Fewest returns how many copies a write must have before it is acknowledged.
// With nodes down it may settle for two, but never for one unless one is all that was asked for or can exist.
func Fewest(copies, nodesInCluster int) int { return max(1, min(copies, 2, nodesInCluster)) }

// Place returns the nodes for the fragment at index, the first copy first, and as many of those named in near as it can.
// First copies are dealt round the ring, so that a job over the file spreads evenly. Later copies shift
// with every lap, so that a node's fragments have their other copies on all the other nodes.
func Place(ring []*wire.Peer, index int, rule *wire.Rule, usable func(*wire.Peer) bool, near []string) []*wire.Peer {
	if len(ring) == 0 {
		return nil
	}
	var named []*wire.Peer
	for _, name := range near {
		if i := slices.IndexFunc(ring, func(p *wire.Peer) bool { return p.Name == name }); i >= 0 {
			named = append(named, ring[i])
		}
	}
	first := ring[index%len(ring)]
	return fill(nil, rule, usable, named, slices.Insert(others(first, ring, index), 0, first))
}

// Beside returns the further nodes for a fragment whose first copy is on first.
func Beside(first *wire.Peer, ring []*wire.Peer, index int, rule *wire.Rule, usable func(*wire.Peer) bool) []*wire.Peer {
	return Toward(nil, first, ring, index, rule, usable)
}

// Toward is Beside with some nodes preferred, as far as the rule and the spread over hosts allow.
func Toward(wanted []uint32, first *wire.Peer, ring []*wire.Peer, index int, rule *wire.Rule, usable func(*wire.Peer) bool) []*wire.Peer {
	rest := others(first, ring, index)
	for _, id := range slices.Backward(wanted) {
		if i := slices.IndexFunc(rest, func(p *wire.Peer) bool { return p.Id == id }); i > 0 {
			rest = slices.Concat(rest[i:i+1], rest[:i], rest[i+1:])
		}
	}
	return fill([]*wire.Peer{first}, rule, usable, rest)[1:]
}

// Narrow returns up to size nodes of a ring, from start on, and any more of bySite that a rule's sites need to have a choice.
func Narrow(ring []*wire.Peer, start uint64, bySite map[string][]*wire.Peer, rule *wire.Rule, size int) []*wire.Peer {
	narrow := Arc(ring, start, size)
	if len(ring) <= size {
		return narrow
	}
	for _, s := range rule.Sites {
		share := size / len(rule.Sites)
		missing := share - countIn(s.Site, narrow)
		for _, node := range Arc(bySite[s.Site], start, share) {
			if missing > 0 && !slices.Contains(narrow, node) {
				narrow, missing = append(narrow, node), missing-1
			}
		}
	}
	return narrow
}

// Arc returns up to size nodes of a ring, from start on, which may be any number of laps round.
func Arc(ring []*wire.Peer, start uint64, size int) []*wire.Peer {
	arc := make([]*wire.Peer, min(size, len(ring)))
	if len(arc) > 0 {
		copy(arc[copy(arc, ring[start%uint64(len(ring)):]):], ring)
	}
	return arc
}

func others(first *wire.Peer, ring []*wire.Peer, index int) []*wire.Peer {
	at := slices.IndexFunc(ring, func(p *wire.Peer) bool { return p.Id == first.Id })
	rest := slices.Concat(ring[at+1:], ring[:max(0, at)])
	if len(rest) == 0 {
		return nil
	}
	lap := index / len(ring) % len(rest)
	return slices.Concat(rest[lap:], rest[:lap])
}

// fill adds usable nodes to chosen until the rule is met: first for its sites, and then for its total.
// It uses up each tier before the next. Within one, no host is used twice while another is free.
func fill(chosen []*wire.Peer, rule *wire.Rule, usable func(*wire.Peer) bool, tiers ...[]*wire.Peer) []*wire.Peer {
	return fillBySite(chosen, rule, usable, func(string) [][]*wire.Peer { return tiers })
}

// fillBySite is fill with tiers for each site, which may leave out the other sites' nodes, and for "" to make up the total.
func fillBySite(chosen []*wire.Peer, rule *wire.Rule, usable func(*wire.Peer) bool, tiersOf func(site string) [][]*wire.Peer) []*wire.Peer {
	take := func(missing int, site string) {
		tiers := tiersOf(site)
		for pass := 0; pass < 2*len(tiers); pass++ {
			for _, node := range tiers[pass/2] {
				if missing <= 0 {
					return
				}
				taken := slices.ContainsFunc(chosen, func(p *wire.Peer) bool { return p.Id == node.Id || pass%2 == 0 && p.Host == node.Host })
				if !taken && (site == "" || node.Site == site) && usable(node) {
					chosen, missing = append(chosen, node), missing-1
				}
			}
		}
	}
	for _, s := range rule.Sites {
		take(int(s.Copies)-countIn(s.Site, chosen), s.Site)
	}
	take(int(rule.Copies)-len(chosen), "")
	return chosen
}

func countIn(site string, nodes []*wire.Peer) (count int) {
	for _, node := range nodes {
		if node.Site == site {
			count++
		}
	}
	return count
}

func meets(rule *wire.Rule, nodes []*wire.Peer) bool {
	return len(nodes) >= int(rule.Copies) && !slices.ContainsFunc(rule.Sites, func(s *wire.SiteCopies) bool { return countIn(s.Site, nodes) < int(s.Copies) })
}
