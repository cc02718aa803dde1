package mount

import (
	"maps"
	"slices"
	"sync"
)

// handles numbers the files or directories that the kernel has open.
type handles[T any] struct {
	mu   sync.Mutex
	last uint64
	open map[uint64]T
}

func (h *handles[T]) add(opened T) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open == nil {
		h.open = map[uint64]T{}
	}
	h.last++
	h.open[h.last] = opened
	return h.last
}

func (h *handles[T]) get(id uint64) T {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.open[id]
}

func (h *handles[T]) all() []T {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.open))
}

func (h *handles[T]) remove(id uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.open, id)
}
