package turns

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gridfield/internal/mailbox"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

const (
	// A clock that comes into use asks the time burstProbes times in a row, and then once a busyPeriod.
	burstProbes = 8
	busyPeriod  = time.Second
	idlePeriod  = time.Minute
	// Two clocks are taken to drift apart by no more than one part in driftRatio.
	driftRatio = 20_000
)

// uptime is the node's own time, which nobody can set.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano())
}

// reading says that the leader's clock was ahead of uptime by offset, give or take doubt.
type reading struct{ taken, offset, doubt time.Duration }

func readingOf(asked, leader, answered time.Duration) reading {
	half := (answered - asked) / 2
	return reading{taken: answered, offset: leader - (asked + half), doubt: half}
}

func (r reading) doubtAt(now time.Duration) time.Duration { return r.doubt + (now-r.taken)/driftRatio }

// supersedes reports whether a later reading is the surer one, or proves the old one wrong.
func (r reading) supersedes(old reading) bool {
	doubt := old.doubtAt(r.taken)
	return r.doubt <= doubt || (r.offset-old.offset).Abs() > r.doubt+doubt
}

// Clock follows the leader's, and runs on by itself when there is no leader.
type Clock struct {
	news mailbox.Bell

	mu   sync.Mutex
	best reading
	// wallLead is how far the leader's time of day was ahead of its clock.
	wallLead time.Duration
	// heard is set once this session's leader has answered.
	heard, inUse bool
	burst        int
	due          bool
	reminder     *time.Timer
}

// NewClock returns a clock that rings news when it has a probe to send. It shows the time of day until one is answered.
func NewClock(news mailbox.Bell) *Clock {
	c := &Clock{news: news, best: reading{offset: time.Duration(wallclock.Now().UnixNano()) - uptime()}}
	c.reminder = time.AfterFunc(idlePeriod, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.ask()
	})
	return c
}

func (c *Clock) ask() {
	c.due = true
	c.news.Ring()
}

// Probe returns what a report that is about to be sent should have as its probe.
func (c *Clock) Probe(newSession bool) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if newSession {
		c.heard, c.burst = false, burstProbes
	} else if !c.due {
		return 0
	}
	c.due = false
	return int64(uptime())
}

func (c *Clock) hear(answer *wire.LeaderTime) {
	latest := readingOf(time.Duration(answer.Probe), time.Duration(answer.ClockNanos), uptime())
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.heard || latest.supersedes(c.best) {
		c.best = latest
	}
	lead := time.Duration(answer.WallNanos - answer.ClockNanos)
	if !c.heard || (lead-c.wallLead).Abs() > time.Second {
		// WallOffset has something new to say.
		c.news.Ring()
	}
	c.heard, c.wallLead = true, lead
	switch {
	case !c.inUse:
		c.reminder.Reset(idlePeriod)
	case c.burst > 0:
		c.burst--
		c.ask()
	default:
		c.reminder.Reset(busyPeriod)
	}
}

func (c *Clock) setInUse(inUse bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if inUse && !c.inUse {
		c.burst = burstProbes
		c.ask()
	}
	c.inUse = inUse
}

// offset is what to add to uptime for the leader's time.
func (c *Clock) offset() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.best.offset
}

// WallOffset returns by how many whole milliseconds the node's time of day is surely ahead of the leader's, or behind it.
func (c *Clock) WallOffset() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, wall, after := uptime(), time.Duration(wallclock.Now().UnixNano()), uptime()
	ahead, doubt := wall-(before+c.best.offset+c.wallLead), c.best.doubtAt(after)+after-before
	return (ahead - max(-doubt, min(ahead, doubt))).Truncate(time.Millisecond)
}
