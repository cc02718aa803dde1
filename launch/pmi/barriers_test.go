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
}

// simulation is a job in which each rank puts, enters a barrier and reads all puts, round after round.
type simulation struct {
	sites   []*site
	callers []*caller
	leader  Barriers
	release *wire.Barrier
}

func (s *simulation) step(t *rapid.T, c *caller) {
	if c.entered > 0 && c.say("") == "" {
		return
	}
	for rank := 0; c.entered > 0 && rank < len(s.callers); rank++ {
		if got := c.say(fmt.Sprintf("cmd=get key=%d.%d\n", c.entered, rank)); !strings.HasSuffix(got, fmt.Sprintf("value=%d\n", rank)) {
			t.Fatalf("rank %d left barrier %d, and rank %d's key gave %q", c.number, c.entered, rank, got)
		}
	}
	if c.entered == rounds {
		c.say("cmd=finalize\n")
		c.Leave(true)
		return
	}
	c.say(fmt.Sprintf("cmd=put key=%d.%d value=%[2]d\n", c.entered+1, c.number))
	c.Hear([]byte("cmd=barrier_in\n"))
}

func (s *simulation) report(id int) {
	from := s.sites[id]
	if !from.dirty && !from.fresh {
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
	s, size := &simulation{}, 0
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
	}
	if rank, deserted := s.leader.Deserter(); deserted {
		t.Fatalf("rank %d is taken for a deserter", rank)
	}
	if strikes("new leader") {
		s.leader, s.release = Barriers{}, nil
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
