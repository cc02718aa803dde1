// Package mailbox is a queue whose senders never wait and whose reader takes all there is, which batches work under load.
package mailbox

import "sync"

// Bell wakes one waiter. Rings that nobody has heard yet count as one.
type Bell chan struct{}

// NewBell returns a silent bell.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Box holds items until they are taken.
type Box[T any] struct {
	// Bell rings when items arrive.
	Bell  Bell
	mu    sync.Mutex
	items []T
}

// New returns an empty box.
func New[T any]() *Box[T] { return &Box[T]{Bell: NewBell()} }

// Put adds items.
func (b *Box[T]) Put(items ...T) {
	b.mu.Lock()
	b.items = append(b.items, items...)
	b.mu.Unlock()
	b.Bell.Ring()
}

// Take removes and returns all items, oldest first.
func (b *Box[T]) Take() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	items := b.items
	b.items = nil
	return items
}
