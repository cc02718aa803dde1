package launch

import "iter"

// roll is a set that keeps its order. Going through a wide job's tasks in the order in which they were made, and not
// in a map's, spares most of the cache misses.
type roll[T comparable] struct {
	order []T
	// present is false for one that has been removed, and is still in order.
	present map[T]bool
}

func (r *roll[T]) add(item T) {
	if r.present == nil {
		r.present = map[T]bool{}
	}
	before := len(r.present)
	if r.present[item] = true; len(r.present) > before {
		r.order = append(r.order, item)
	}
}

func (r *roll[T]) remove(item T) {
	if r.present[item] {
		r.present[item] = false
	}
}

func (r *roll[T]) clear() { *r = roll[T]{} }

func (r *roll[T]) all() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, item := range r.order {
			if r.present[item] && !yield(item) {
				return
			}
		}
	}
}
