package pmi

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gridfield/internal/wire"
)

const rounds = 4

// site is a node of a simulated job, with what is on its way down to it.
type site struct {
	*Node
	dirty, fresh bool
	mail         []*wire.Barrier
	// gone is set once it has been lost, which happens only after its ranks have ended.
	gone bool
}

// simulation is a job in which each rank puts, enters a barrier and reads all puts, round after round.
// As in MPI_Finalize, nothing is put into the last.
type simulation struct {
	sites   []*site
	callers []*caller
	leader  Barriers
	release *wire.Barrier
	ledger  map[*caller]*wire.Task
}

func (s *simulation) step(t *rapid.T, c *caller) {
	if c.entered > 0 && c.say("") == "" {
		return
	}
	for rank := 0; c.entered > 0 && c.entered < rounds && rank < len(s.callers); rank++ {
		if got := c.say(fmt.Sprintf("cmd=get key=%d.%d\n", c.entered, rank)); !strings.HasSuffix(got, fmt.Sprintf("value=%d\n", rank)) {
			t.Fatalf("rank %d left barrier %d, and rank %d's key gave %q", c.number, c.entered, rank, got)
		}
	}
	if c.entered == rounds {
		c.say("cmd=finalize\n")
		c.Leave(true)
		node := slices.IndexFunc(s.sites, func(at *site) bool { return at.Node == c.node })
		s.ledger[c] = &wire.Task{Index: c.number, Node: uint32(node), Outcome: &wire.Outcome{Passage: c.Passage()}}
		return
	}
	if c.entered+1 < rounds {
		c.say(fmt.Sprintf("cmd=put key=%d.%d value=%[2]d\n", c.entered+1, c.number))
	}
	c.Hear([]byte("cmd=barrier_in\n"))
}

func (s *simulation) report(id int) {
	from := s.sites[id]
	if from.gone || !from.dirty && !from.fresh {
		return
	}
	world := from.Report(from.fresh)
	from.dirty, from.fresh = false, false
	if complete := s.leader.Hear(uint32(id), world, len(s.callers)); complete != nil {
		s.release = complete
		for _, to := range s.sites {
			if !to.fresh {
				to.mail = append(to.mail, complete)
			}
		}
	} else if s.leader.Missed(world) {
		from.mail = append(from.mail, s.release)
	}
}

func (s *site) deliver() {
	for _, barrier := range s.mail {
		s.Release(barrier)
	}
	s.mail = nil
}

func (s *site) rejoin() { s.mail, s.fresh = nil, true }

func newSimulation(ranksPerNode []int) *simulation {
	s, size := &simulation{ledger: map[*caller]*wire.Task{}}, 0
	for _, ranks := range ranksPerNode {
		size += ranks
	}
	for _, ranks := range ranksPerNode {
		at := &site{}
		at.Node = NewNode(&wire.Launch{Size: uint32(size)}, func() { at.dirty = true })
		s.sites = append(s.sites, at)
		for range ranks {
			c := join(at.Node, len(s.callers))
			c.say(initLine)
			s.callers = append(s.callers, c)
		}
	}
	return s
}

func (s *simulation) turn(t *rapid.T, strikes func(fault string) bool) {
	for _, c := range s.callers {
		if !strikes("slow rank") {
			s.step(t, c)
		}
	}
	for id := range s.sites {
		s.report(id)
	}
	for _, at := range s.sites {
		if strikes("lost session") {
			at.rejoin()
		}
		at.deliver()
		at.gone = at.gone || int(at.departed) == len(at.ranks) && strikes("lost node")
	}
	if rank, deserted := s.leader.Deserter(); deserted {
		t.Fatalf("rank %d is taken for a deserter", rank)
	}
	if strikes("new leader") {
		s.leader, s.release = Barriers{}, nil
		for _, rank := range s.ledger {
			s.leader.Recall(rank)
		}
		for _, at := range s.sites {
			at.rejoin()
		}
	}
}

func TestBarriersOutliveLeadersAndSessions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(rapid.SliceOfN(rapid.IntRange(1, 3), 1, 4).Draw(t, "ranks"))
		// Faults strike in the first turns, and the rest are enough to finish.
		for turn := range 4 * rounds {
			s.turn(t, func(fault string) bool { return turn < 2*rounds && rapid.IntRange(0, 3).Draw(t, fault) == 0 })
		}
		if i := slices.IndexFunc(s.callers, func(c *caller) bool { return c.active }); i >= 0 {
			t.Fatalf("rank %d is stuck in barrier %d", i, s.callers[i].entered)
		}
	})
}

func TestFinishedRanksAreRecalled(t *testing.T) {
	finished := func(passage *wire.Passage) *Barriers {
		b := &Barriers{}
		b.Recall(&wire.Task{Node: 1, Outcome: &wire.Outcome{Passage: passage}})
		return b
	}
	first := []*wire.Barrier{{Number: 1, Ranks: 1}}
	waiting, passed := &wire.World{Barriers: first}, &wire.World{Barriers: first, Passed: 1}
	if finished(&wire.Passage{Barriers: 1}).Hear(2, waiting, 2) == nil {
		t.Error("a share with no puts was waited for")
	}
	b := finished(&wire.Passage{Barriers: 1, Puts: true})
	if b.Hear(2, passed, 3); b.Owed() != nil {
		t.Error("puts are owed although nobody waits")
	}
	if b.Hear(3, waiting, 3) != nil || len(b.Owed()) != 1 {
		t.Error("a share with puts was not waited for")
	}
	if b.Hear(1, passed, 3) == nil || b.Owed() != nil {
		t.Error("the share did not complete the barrier")
	}
}

func TestRankThatLeavesOthersWaitingIsADeserter(t *testing.T) {
	for _, ranksPerNode := range [][]int{{2}, {1, 1}} {
		s := newSimulation(ranksPerNode)
		s.callers[0].say("cmd=barrier_in\n")
		s.report(0)
		s.callers[1].say("cmd=finalize\n")
		s.callers[1].Leave(true)
		s.report(len(s.sites) - 1)
		if rank, deserted := s.leader.Deserter(); !deserted || rank != 1 {
			t.Errorf("%v: got rank %d, %v", ranksPerNode, rank, deserted)
		}
	}
}
