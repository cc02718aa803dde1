package repair

import (
	"iter"
	"slices"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// pageSize is how many fragments are read, or looked at by a node, at a time.
const pageSize = 256

// tally visits every set.
func (r *Repairer) tally(visit func(*wire.ReplicaSet)) error {
	return r.group.State.View(func(tx *state.Tx) error {
		for set := range tx.ReplicaSets() {
			visit(set)
		}
		return nil
	})
}

func (r *Repairer) sets(wanted func(*wire.ReplicaSet) bool) (sets []*wire.ReplicaSet, err error) {
	err = r.tally(func(set *wire.ReplicaSet) {
		if wanted(set) {
			sets = append(sets, set)
		}
	})
	return sets, err
}

func (r *Repairer) setsOn(node uint32) ([]*wire.ReplicaSet, error) {
	return r.sets(func(set *wire.ReplicaSet) bool {
		return slices.Contains(set.Nodes, node) || slices.Contains(set.Damaged, node)
	})
}

// Stocks returns what the catalogue lists on each node.
func (r *Repairer) Stocks() (map[uint32]*wire.Stock, error) {
	stocks := map[uint32]*wire.Stock{}
	return stocks, r.tally(func(set *wire.ReplicaSet) {
		for _, id := range slices.Concat(set.Nodes, set.Damaged) {
			stocks[id] = &wire.Stock{Replicas: stocks[id].GetReplicas() + set.Fragments, Digest: stocks[id].GetDigest() ^ set.Digest}
		}
	})
}

// members yields the fragments of some sets. It reads a page at a time, since the work on them may take days.
func (r *Repairer) members(sets []*wire.ReplicaSet) iter.Seq2[*wire.Fragment, error] {
	return func(yield func(*wire.Fragment, error) bool) {
		for after := []byte(nil); len(sets) > 0; {
			page, err := r.page(func(tx *state.Tx) iter.Seq[*wire.Fragment] { return tx.Members(sets[0], after) })
			if err != nil {
				yield(nil, err)
				return
			}
			for _, f := range page {
				if after = f.Id; !yield(f, nil) {
					return
				}
			}
			if len(page) < pageSize {
				sets, after = sets[1:], nil
			}
		}
	}
}

func (r *Repairer) page(list func(*state.Tx) iter.Seq[*wire.Fragment]) ([]*wire.Fragment, error) {
	return state.Read(r.group.State, func(tx *state.Tx) (page []*wire.Fragment, _ error) {
		for f := range list(tx) {
			if page = append(page, f); len(page) == pageSize {
				break
			}
		}
		return page, nil
	})
}

func (r *Repairer) bonded(f *wire.Fragment) ([]*wire.Fragment, error) {
	return state.Read(r.group.State, func(tx *state.Tx) ([]*wire.Fragment, error) { return tx.Bonded(f.Id), nil })
}

// mark commits what has become of replicas, and returns the marks that were taken.
func (r *Repairer) mark(marks []*wire.MarkReplica) (taken []*wire.MarkReplica, err error) {
	for command := range slices.Chunk(marks, wire.MaxBatch) {
		ops := make([]*wire.Op, len(command))
		for i, m := range command {
			ops[i] = (&wire.Upkeep{Op: &wire.Upkeep_MarkReplica{MarkReplica: m}}).AsOp()
		}
		result, err := r.group.CommitEach(nil, "", ops...)
		if err != nil {
			return taken, err
		}
		for i, m := range command {
			if result.Refusals[uint32(i)] == nil {
				taken = append(taken, m)
			}
		}
	}
	return taken, nil
}
