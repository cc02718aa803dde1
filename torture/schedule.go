package torture

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"
)

type faultKind string

const (
	killNode      faultKind = "kill a node"
	killMeta      faultKind = "kill a metadata server"
	killLeader    faultKind = "kill the leader"
	killAll       faultKind = "kill every daemon"
	freezeNode    faultKind = "freeze a node"
	freezeLeader  faultKind = "freeze the leader"
	isolateNode   faultKind = "isolate a node"
	isolateLeader faultKind = "cut the leader from its followers"
	cutPair       faultKind = "cut two daemons apart"
	cutOneWay     faultKind = "cut one way between daemons"
	cutClients    faultKind = "cut clients from a daemon"
	cutClientsWay faultKind = "cut one way at the clients"
	fillDisk      faultKind = "fill a disk"
	flipBit       faultKind = "flip a bit"
	removeReplica faultKind = "remove a replica"
)

// deck is dealt in a new order each time round, so that even a short run meets every kind.
var deck = []faultKind{
	killNode, killNode, killNode, killMeta, killLeader, freezeNode, freezeNode, freezeLeader, isolateNode, isolateLeader,
	cutPair, cutPair, cutOneWay, cutOneWay, cutClients, cutClientsWay, fillDisk, fillDisk,
	flipBit, flipBit, flipBit, removeReplica, removeReplica,
}

const (
	meanGap = 900 * time.Millisecond
	// Most faults are brief. One in longOdds outlasts the 10 s after which a silent peer is given up.
	shortestFault, briefFault = 200 * time.Millisecond, 3 * time.Second
	longFault, longOdds       = 12 * time.Second, 20
	// killAllOdds is in how many decks every daemon dies once.
	killAllOdds = 3
)

// fault is one entry of a schedule.
type fault struct {
	kind faultKind
	// after is the time since the fault before.
	after, lasts time.Duration
	// dice choose its victims.
	dice [3]int
}

func (f fault) String() string {
	return fmt.Sprintf("%s for %v", f.kind, f.lasts.Round(time.Millisecond))
}

// schedule is endless, and depends on the seed alone.
func schedule(seed uint64) iter.Seq[fault] {
	return func(yield func(fault) bool) {
		for random := rand.New(rand.NewPCG(seed, 0)); ; {
			kinds := slices.Clone(deck)
			if random.IntN(killAllOdds) == 0 {
				kinds = append(kinds, killAll)
			}
			for _, i := range random.Perm(len(kinds)) {
				f := fault{
					kind: kinds[i], after: between(random, 0, 2*meanGap), lasts: between(random, shortestFault, briefFault),
					dice: [3]int{random.Int(), random.Int(), random.Int()},
				}
				if random.IntN(longOdds) == 0 && f.kind != killAll {
					f.lasts += longFault
				}
				if !yield(f) {
					return
				}
			}
		}
	}
}

func between[T ~int | ~int64](random *rand.Rand, least, most T) T {
	return least + T(random.Int64N(int64(most-least)+1))
}

func pick[T any](from []T, die int) T { return from[die%len(from)] }
