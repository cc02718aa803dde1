package state

import (
	"cmp"
	"io"
	"math"
	"slices"

	"gridfield/internal/wire"
)

const reviveBudget = 512

// Revive loads a backup's records, and ends all that was under way when they were saved. The writers and jobs
// of that time have gone on since, so what they had staged or discarded says nothing of what the nodes hold now.
func (s *Store) Revive(records io.Reader, nowNanos int64) error {
	if err := s.Restore(records); err != nil {
		return err
	}
	var index uint64
	var ops []*wire.Op
	err := s.View(func(tx *Tx) error {
		if index = tx.counters().Applied; tx.counters().Format != Format {
			return ErrOtherFormat
		}
		for lease := range tx.Leases() {
			ops = append(ops, &wire.Op{Op: &wire.Op_ReleaseLease{ReleaseLease: lease.Id}})
		}
		return nil
	})
	apply := func(ops ...*wire.Op) (garbage bool) {
		index++
		result, broken := s.Apply(index, &wire.Command{Version: Format, TimeNanos: nowNanos, Ops: ops})
		if err = cmp.Or(err, broken); err == nil {
			err = result.Refused.Err()
		}
		return err == nil && result.Garbage
	}
	for command := range slices.Chunk(ops, reviveBudget) {
		apply(command...)
	}
	// A retry may since have published what a failed job kept. Left to expire, that would be deleted, not set aside.
	retries := &wire.Expire{RetriesBeforeNanos: math.MaxInt64}
	for due := true; due && err == nil; {
		apply(&wire.Op{Op: &wire.Op_Expire{Expire: retries}})
		if err == nil {
			due, err = Read(s, func(tx *Tx) (bool, error) { return tx.HasExpired(retries), nil })
		}
	}
	for apply(&wire.Op{Op: &wire.Op_Collect{Collect: reviveBudget}}) {
		continue
	}
	// The nodes then set aside the fragments that this state does not know, where they would delete them.
	apply((&wire.Upkeep{Op: &wire.Upkeep_ForgetReigns{ForgetReigns: true}}).AsOp())
	return err
}
