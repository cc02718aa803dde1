package repair

import (
	"context"
	"iter"
	"time"

	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// scrub has every replica read once in each scrub.period, a page at a time. Its place is committed, so that no restart sets it back.
func (r *Repairer) scrub(ctx context.Context) error {
	for {
		var last *wire.Scrub
		settings, err := state.Read(r.group.State, func(tx *state.Tx) (state.Settings, error) {
			last = tx.Scrub()
			return tx.Settings()
		})
		if err == nil && last == nil {
			last = &wire.Scrub{TimeNanos: wallclock.Now().UnixNano(), Share: 1}
			err = r.commit(&wire.Upkeep{Op: &wire.Upkeep_Scrubbed{Scrubbed: last}})
		}
		if err != nil {
			return err
		}
		var due <-chan time.Time
		if pause := time.Duration(last.Share * float64(settings.ScrubPeriod)); settings.ScrubPeriod > 0 {
			// The bound is for a clock that has stepped back.
			due = time.After(max(shortestRest, min(pause, time.Unix(0, last.TimeNanos).Add(pause).Sub(wallclock.Now()))))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-r.rescheduled:
		case <-due:
			if err := r.scrubPage(ctx, last.After, settings.RepairRate); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
}

func (r *Repairer) scrubPage(ctx context.Context, after []byte, rate int64) error {
	if err := r.roster.Settled(ctx); err != nil {
		return err
	}
	next := &wire.Scrub{TimeNanos: wallclock.Now().UnixNano(), Share: 1}
	page, err := r.page(func(tx *state.Tx) iter.Seq[*wire.Fragment] { return tx.AllFragments(after) })
	if err != nil {
		return err
	}
	var fragments int64
	if err := r.tally(func(set *wire.ReplicaSet) { fragments += set.Fragments }); err != nil {
		return err
	}
	reads := errands{}
	for _, f := range page {
		reads.add(read, f, f.Nodes...)
	}
	// The replicas on a node that is down wait for the next round.
	marks, _ := r.audit(ctx, reads, rate)
	if _, err := r.mark(marks); err != nil || ctx.Err() != nil {
		return err
	}
	if fragments > 0 {
		next.Share = min(1, float64(len(page))/float64(fragments))
	}
	if len(page) == pageSize {
		next.After = page[pageSize-1].Id
	}
	return r.commit(&wire.Upkeep{Op: &wire.Upkeep_Scrubbed{Scrubbed: next}})
}
