package repair

import (
	"slices"
	"sync"
	"time"

	"gridfield/internal/wire"
)

// A fragment whose repair fails is left alone for a time that doubles.
const (
	firstSetback   = 200 * time.Millisecond
	longestSetback = 5 * time.Minute
)

// claims lets one batch at a time work on a fragment and those bonded to it. So the order to delete a replica is always
// sent before any later order to make it again, and a node takes its orders in turn.
type claims struct {
	mu sync.Mutex
	// held has, by anchor, a channel that is closed when the claim ends.
	held     map[string]chan struct{}
	setbacks map[string]setback
}

type setback struct {
	pause time.Duration
	until time.Time
	// nodes failed to take a copy.
	nodes []uint32
}

func newClaims() *claims {
	return &claims{held: map[string]chan struct{}{}, setbacks: map[string]setback{}}
}

// take claims a fragment or, if another has it, returns a channel that is closed when it is free.
func (c *claims) take(f *wire.Fragment) (taken <-chan struct{}, last setback) {
	c.mu.Lock()
	defer c.mu.Unlock()
	anchor := string(f.Anchor())
	if taken = c.held[anchor]; taken == nil {
		c.held[anchor] = make(chan struct{})
	}
	return taken, c.setbacks[anchor]
}

func (c *claims) release(f *wire.Fragment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	anchor := string(f.Anchor())
	close(c.held[anchor])
	delete(c.held, anchor)
}

// fail returns how long the fragment is now left alone.
func (c *claims) fail(f *wire.Fragment, nodes []uint32) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.setbacks[string(f.Anchor())]
	pause := min(max(2*last.pause, firstSetback), longestSetback)
	nodes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(last.nodes, nodes))))
	c.setbacks[string(f.Anchor())] = setback{pause, time.Now().Add(pause), nodes}
	return pause
}

func (c *claims) forgive() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.setbacks)
}
