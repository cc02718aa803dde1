package repair

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/meta/state"
	"gridfield/replica"
)

const (
	// A batch is cut at batchBytes, or at what a node may copy in a quarter of a second.
	batchBytes = 16 << 20
	// Batches share allBatches, so that batchesPerNode for each node are under way, and mostBatches at most.
	allBatches     = 1 << 20
	batchesPerNode = 3
	mostBatches    = 1024
)

// crew plans fragments one by one, on one view, and has their steps taken in batches.
type crew struct {
	*Repairer
	ctx  context.Context
	view *replica.View
	rate int64
	next *batch
	busy sync.WaitGroup
	// planned is set once there has been something to do.
	planned bool
	// bondedSteps has those of the fragments that were planned along with another, so that a large group is planned once.
	bondedSteps map[string]replica.Step

	mu sync.Mutex
	// failure is the first thing that went wrong, and unmet the first rule that no plan could meet.
	failure, unmet error
	copied         copied
}

type copied struct{ replicas, bytes int64 }

func (r *Repairer) newCrew(ctx context.Context, view *replica.View, settings state.Settings) *crew {
	return &crew{Repairer: r, ctx: ctx, view: view, rate: settings.RepairRate, next: &batch{}, bondedSteps: map[string]replica.Step{}}
}

// offer plans a fragment, unless it is being worked on or has lately failed.
func (c *crew) offer(f *wire.Fragment) error {
	if _, planned := c.bondedSteps[string(f.Id)]; planned {
		return nil
	}
	switch taken, last := c.claims.take(f); {
	case taken != nil:
		return nil
	case time.Now().Before(last.until):
		c.claims.release(f)
		return nil
	default:
		return c.plan(f, "", replica.Wish{Last: last.nodes})
	}
}

// demand plans a fragment as soon as nobody else is working on it. Errors call it name, if that is given.
func (c *crew) demand(f *wire.Fragment, name string, wish replica.Wish) error {
	if step, planned := c.bondedSteps[string(f.Id)]; planned && wish.Onto == nil && wish.Off == nil {
		c.noteShort(work{lead: f, name: name}, step)
		return nil
	}
	for c.ctx.Err() == nil {
		taken, last := c.claims.take(f)
		if wish.Last = last.nodes; taken == nil {
			return c.plan(f, name, wish)
		}
		c.flush()
		select {
		case <-taken:
		case <-c.ctx.Done():
		}
	}
	return c.ctx.Err()
}

// plan takes over the claim. It reads the fragment afresh, since it may have changed before that was had.
func (c *crew) plan(f *wire.Fragment, name string, wish replica.Wish) error {
	group, err := c.bonded(f)
	if err != nil || group == nil {
		c.claims.release(f)
		return err
	}
	steps := c.view.Plan(group, wish)
	w := work{lead: f, name: name}
	c.noteShort(w, steps[0])
	for _, step := range steps[1:] {
		c.bondedSteps[string(step.Fragment.Id)] = step
	}
	if w.steps = slices.DeleteFunc(steps, replica.Step.Idle); len(w.steps) == 0 {
		c.claims.release(f)
		return nil
	}
	c.planned, c.next.works = true, append(c.next.works, w)
	for _, step := range w.steps {
		c.next.bytes += step.Fragment.Size
	}
	if len(c.next.works) == pageSize || c.next.bytes >= min(batchBytes, c.rate/4) {
		c.flush()
	}
	return nil
}

func (c *crew) noteShort(w work, step replica.Step) {
	if step.Short && c.unmet == nil {
		c.unmet = w.blame(shortfall(step))
	}
}

func shortfall(step replica.Step) error {
	const able = "nodes that are up, not draining and not full"
	switch copies := int(step.Fragment.Rule.Copies); {
	case step.Missing:
		return wire.Faultf(wire.Fault_UNAVAILABLE, "no good replica is on a node that is up")
	case len(step.Keep) >= copies:
		return wire.Faultf(wire.Fault_UNAVAILABLE, "a site that its rule names has too few %s", able)
	default:
		return wire.Faultf(wire.Fault_UNAVAILABLE, "its rule asks for %s, and the %s can hold %d; add a node, or lower the rule", names.Copies(copies), able, len(step.Keep))
	}
}

// flush starts the batch that has gathered, when there is room for one more.
func (c *crew) flush() {
	b := c.next
	if c.next = (&batch{}); b.works == nil {
		return
	}
	weight := int64(allBatches / min(max(1, c.view.Size())*batchesPerNode, mostBatches))
	err := c.batches.Acquire(c.ctx, weight)
	c.busy.Go(func() {
		if err == nil {
			err = c.carryOut(b)
			c.batches.Release(weight)
		}
		c.settle(b, err)
	})
}

// settle ends a batch's claims, and has a later pass come back to what failed.
func (c *crew) settle(b *batch, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.copied.replicas, c.copied.bytes = c.copied.replicas+b.copied.replicas, c.copied.bytes+b.copied.bytes
	pauses := map[time.Duration]bool{0: true}
	for _, w := range b.works {
		if failure := cmp.Or(w.failure, err); failure != nil {
			c.failure, pauses[c.claims.fail(w.lead, w.failedNodes)] = cmp.Or(c.failure, w.blame(failure)), true
		}
		c.claims.release(w.lead)
	}
	for pause := range pauses {
		time.AfterFunc(pause, c.group.Replicas.Ring)
	}
}

// work is the steps of one claim.
type work struct {
	lead  *wire.Fragment
	name  string
	steps []replica.Step

	failure     error
	failedNodes []uint32
}

func (w work) blame(err error) error { return &FragmentError{w.lead.Id, w.name, err} }

// FragmentError says why a fragment cannot be brought to its rule. Name is empty if its file is not known.
type FragmentError struct {
	ID   []byte
	Name string
	Err  error
}

func (e *FragmentError) Error() string {
	return cmp.Or(e.Name, "fragment "+hexID(e.ID)) + ": " + e.Err.Error()
}

func (e *FragmentError) Unwrap() error { return e.Err }
