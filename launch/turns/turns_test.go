package turns

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gridfield/internal/mailbox"
	"gridfield/internal/wire"
)

func TestBestReadingStaysWithinItsDoubt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	delay := func() time.Duration { return 20 * time.Microsecond << random.IntN(10) }
	offset := time.Hour
	var best reading
	var wrong time.Duration
	const probes = 2000
	for i := range probes {
		if offset += busyPeriod / driftRatio / 2; i == probes/2 {
			offset -= time.Minute
		}
		asked := time.Duration(i) * busyPeriod
		arrived := asked + delay()
		latest := readingOf(asked, arrived+offset, arrived+delay())
		if latest.supersedes(best) {
			best = latest
		}
		miss := (best.offset - offset).Abs()
		if wrong += miss; miss > best.doubtAt(latest.taken) {
			t.Fatalf("probe %d: off by %v, with %+v", i, miss, best)
		}
	}
	// One reading alone is off by over a millisecond on average.
	if wrong/probes > 300*time.Microsecond {
		t.Errorf("off by %v on average", wrong/probes)
	}
}

// answer is from a leader whose clock shows that time, and whose time of day is behind this machine's by lag.
func answer(probe int64, clock, lag time.Duration) *wire.Orders {
	return &wire.Orders{Time: &wire.LeaderTime{Probe: probe, ClockNanos: int64(clock), WallNanos: time.Now().Add(-lag).UnixNano()}}
}

func newTestSwitcher(t *testing.T) *Switcher {
	s, err := NewSwitcher(NewClock(mailbox.NewBell()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func TestWallOffsetIsOnlyWhatIsCertain(t *testing.T) {
	s := newTestSwitcher(t)
	for _, lag := range []time.Duration{time.Hour, -time.Hour, 0} {
		s.Obey(answer(s.clock.Probe(true), time.Minute, lag))
		if got := s.clock.WallOffset(); got.Round(time.Hour) != lag || got.Abs() > lag.Abs() {
			t.Errorf("got %v, want %v", got, lag)
		}
	}
}

type noted struct {
	name  string
	calls *[]string
}

func (n noted) Pause()  { *n.calls = append(*n.calls, "-"+n.name) }
func (n noted) Resume() { *n.calls = append(*n.calls, "+"+n.name) }

func TestSwitcherGoesByTheLeadersClock(t *testing.T) {
	s := newTestSwitcher(t)
	var calls []string
	expect := func(want ...string) {
		t.Helper()
		if !slices.Equal(calls, want) {
			t.Fatalf("got %v, want %v", calls, want)
		}
		calls = nil
	}
	if s.Obey(answer(s.clock.Probe(true), 150*time.Minute, 0)); s.clock.Probe(false) != 0 {
		t.Error("it asks the time again with no use for it")
	}
	s.Obey(&wire.Orders{Timetable: &wire.Timetable{QuantumNanos: int64(time.Hour), Slices: 2, Jobs: map[uint64]uint32{1: 0b01, 2: 0b10}}})
	s.Add(2, noted{"b", &calls})
	expect("-b")
	s.Add(1, noted{"a", &calls})
	expect("-b", "+a")
	s.Obey(answer(s.clock.Probe(true), 90*time.Minute, 0))
	expect("-a", "+b")
	s.Remove(noted{"b", &calls})
	expect("-a")
	s.Obey(&wire.Orders{Timetable: &wire.Timetable{}})
	expect("+a")
}
