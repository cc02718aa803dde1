package repair

import (
	"context"
	"errors"
	"slices"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/meta/state"
	"gridfield/replica"
)

const (
	// A demand gives up after mostFailures rounds that failed, or mostRounds in all.
	mostFailures = 4
	mostRounds   = 100
	reportPeriod = 200 * time.Millisecond
)

// insist has plan go round until it finds nothing to do. It does not wait for nodes that are down to come back.
func (r *Repairer) insist(ctx context.Context, report Reporter, plan func(*crew) error) error {
	var done copied
	for round, failures := 0, 0; round < mostRounds; round++ {
		settings, err := state.Read(r.group.State, (*state.Tx).Settings)
		if err == nil {
			err = r.roster.Settled(ctx)
		}
		if err != nil {
			return err
		}
		c := r.newCrew(ctx, r.viewNow(), settings)
		if err := c.run(plan, done, report); err != nil {
			return err
		}
		done.replicas, done.bytes = done.replicas+c.copied.replicas, done.bytes+c.copied.bytes
		switch {
		case !c.planned:
			return c.unmet
		case c.failure == nil:
		case failures == mostFailures-1:
			return c.failure
		default:
			failures++
			time.Sleep(firstSetback)
		}
	}
	return wire.Faultf(wire.Fault_UNAVAILABLE, "the replicas keep changing; try again")
}

// run returns when all that plan has planned is done.
func (c *crew) run(plan func(*crew) error, before copied, report Reporter) error {
	ended := make(chan error)
	go func() {
		err := plan(c)
		c.flush()
		c.busy.Wait()
		ended <- err
	}()
	for tick := time.Tick(reportPeriod); ; {
		var err error
		over := false
		select {
		case err = <-ended:
			over = true
		case <-tick:
		}
		c.mu.Lock()
		progress := &wire.Progress{CopiedReplicas: before.replicas + c.copied.replicas, CopiedBytes: before.bytes + c.copied.bytes}
		c.mu.Unlock()
		// A client that has gone ends the context, and so the work.
		if unheard := report(progress); over {
			return errors.Join(err, unheard)
		}
	}
}

// Mend returns when the parts are as their rules and the wish ask, or says why they cannot be.
func (r *Repairer) Mend(ctx context.Context, parts Parts, wish replica.Wish, report Reporter) error {
	return r.insist(ctx, report, func(c *crew) error {
		return parts(func(p Part) error { return c.demand(p.Fragment, names.Fragment(p.Path, int(p.Index)), wish) })
	})
}

// Empty returns when a draining node has no replica left.
func (r *Repairer) Empty(ctx context.Context, node *wire.Node, report Reporter) error {
	return r.insist(ctx, report, func(c *crew) error {
		sets, err := r.setsOn(node.Id)
		for f, failure := range r.members(sets) {
			if err = failure; err == nil {
				err = c.demand(f, "", replica.Wish{})
			}
			if err != nil {
				break
			}
		}
		return err
	})
}

// Rebalance moves copies from the fullest nodes to the emptiest, and back beside those that they are bonded to.
func (r *Repairer) Rebalance(ctx context.Context, report Reporter) error {
	return r.insist(ctx, report, func(c *crew) error {
		held := map[uint32]int64{}
		sets, err := r.sets(func(set *wire.ReplicaSet) bool {
			for _, id := range set.Nodes {
				held[id] += set.Bytes
			}
			return true
		})
		if err == nil {
			err = c.balance(c.view.NewBalancer(held), sets)
		}
		// That some rule cannot be met is no failure to balance.
		c.unmet = nil
		return err
	})
}

func (c *crew) balance(b *replica.Balancer, sets []*wire.ReplicaSet) error {
	seen := map[string]bool{}
	for f, err := range c.members(sets) {
		if err != nil {
			return err
		} else if seen[string(f.Anchor())] || f.Bond == nil && !b.Overfull(f.Nodes) {
			continue
		}
		group, err := c.bonded(f)
		if err != nil {
			return err
		} else if group == nil {
			continue
		}
		wish, moves := b.Move(group)
		if moves || len(group) > 1 {
			seen[string(f.Anchor())] = true
			if err := c.demand(f, "", wish); err != nil {
				return err
			}
		}
	}
	return c.ctx.Err()
}

// OnlyOn counts the fragments whose one good copy on a node that is up, or whose last hope of one, is on that node.
func (r *Repairer) OnlyOn(node uint32) (fragments int64, err error) {
	sets, err := r.setsOn(node)
	view := r.viewNow()
	for _, set := range sets {
		others := slices.DeleteFunc(set.Nodes, func(id uint32) bool { return id == node })
		if copies, _ := view.Health(set.Rule, others); copies == 0 {
			fragments += set.Fragments
		}
	}
	return fragments, err
}
