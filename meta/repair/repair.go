// Package repair is the leader's work of keeping replicas as their rules ask. Package replica decides; this carries it out.
// It keeps no queue: each pass reads from the catalogue what is out of line, so a new leader needs nothing from the last.
package repair

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"gridfield/internal/mailbox"
	"gridfield/internal/wire"
	"gridfield/meta/consensus"
	"gridfield/meta/roster"
	"gridfield/meta/state"
	"gridfield/replica"
)

const (
	// After a look that found nothing, repair rests for shortestRest, or restFactor times as long as the look took.
	shortestRest = 100 * time.Millisecond
	restFactor   = 50
	// Nodes that come and go bring on a new look only after changeFactor times as long as the last took.
	// Otherwise a large cluster, where they always do, would only ever look.
	changeFactor = 8
	// lookAgain catches what nothing announces, such as room on a disk that was full.
	lookAgain = 10 * time.Second
)

// Repairer lasts for one term of a leader.
type Repairer struct {
	group  *consensus.Group
	roster *roster.Roster
	claims *claims
	// batches bounds the work that is under way.
	batches *semaphore.Weighted
	// rescheduled rings when the scrub's period may have changed.
	rescheduled mailbox.Bell
}

// New begins a reign, before any node can be told to delete anything.
func New(group *consensus.Group, nodes *roster.Roster) (*Repairer, error) {
	r := &Repairer{group: group, roster: nodes, claims: newClaims(), batches: semaphore.NewWeighted(allBatches), rescheduled: mailbox.NewBell()}
	return r, r.commit(&wire.Upkeep{Op: &wire.Upkeep_BeginReign{BeginReign: wire.RandomBytes(wire.IDSize)}})
}

func (r *Repairer) commit(change *wire.Upkeep) error {
	_, err := r.group.Commit("", change.AsOp())
	return err
}

// Run works until ctx ends or the ledger fails.
func (r *Repairer) Run(ctx context.Context) error {
	work, ctx := errgroup.WithContext(ctx)
	for _, job := range []func(context.Context) error{r.watch, r.judgeInventories, r.scrub} {
		work.Go(func() error { return job(ctx) })
	}
	return work.Wait()
}

// Stir has everything looked at afresh, since a setting has changed or someone has asked.
func (r *Repairer) Stir() {
	r.rescheduled.Ring()
	r.roster.Changed.Ring()
}

func (r *Repairer) watch(ctx context.Context) error {
	for {
		began := time.Now()
		again, look, err := r.pass(ctx)
		if err != nil {
			return err
		}
		// Writes ring all the time, and are listened to only after the rest.
		var writes mailbox.Bell
		for rested, due := time.After(max(shortestRest, restFactor*look)), time.After(again); due != nil; {
			select {
			case <-ctx.Done():
				return nil
			case <-rested:
				writes = r.group.Replicas
			case <-r.roster.Changed:
				pause(ctx, time.Until(began.Add(changeFactor*look)))
				r.claims.forgive()
				due = nil
			case <-writes:
				due = nil
			case <-due:
				due = nil
			}
		}
	}
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// pass starts all the repair that there is, fewest copies first, unless the nodes change meanwhile.
func (r *Repairer) pass(ctx context.Context) (again, look time.Duration, err error) {
	began := time.Now()
	settings, err := state.Read(r.group.State, (*state.Tx).Settings)
	if err != nil {
		return 0, 0, err
	}
	view, nextLoss := r.roster.View(settings.RepairDelay)
	needy, err := r.sets(view.Needs)
	look = time.Since(began)
	if needy == nil {
		r.claims.forgive()
	}
	copies := func(set *wire.ReplicaSet) int {
		count, _ := view.Health(set.Rule, set.Nodes)
		return count
	}
	slices.SortStableFunc(needy, func(a, b *wire.ReplicaSet) int { return cmp.Compare(copies(a), copies(b)) })
	c := r.newCrew(ctx, view, settings)
	defer c.flush()
	for f, failure := range r.members(needy) {
		stale := len(r.roster.Changed) > 0 && time.Since(began) > changeFactor*look
		if err = cmp.Or(err, failure); err != nil || stale || ctx.Err() != nil {
			break
		}
		err = c.offer(f)
	}
	return min(lookAgain, cmp.Or(nextLoss, lookAgain)), look, err
}

// Health counts the fragments with too few good copies on nodes that are up, and with none.
func (r *Repairer) Health() (short, missing int64, err error) {
	view, _ := r.roster.View(0)
	_, err = r.sets(func(set *wire.ReplicaSet) bool {
		if copies, isShort := view.Health(set.Rule, set.Nodes); copies == 0 {
			missing += set.Fragments
		} else if isShort {
			short += set.Fragments
		}
		return false
	})
	return short, missing, err
}

func (r *Repairer) viewNow() *replica.View {
	view, _ := r.roster.View(0)
	return view
}
