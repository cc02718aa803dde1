package repair

import (
	"cmp"
	"log/slog"
	"slices"

	"gridfield/internal/wire"
	"gridfield/replica"
)

// batch is work that shares its errands and its commit.
type batch struct {
	works  []work
	bytes  int64
	copied copied
}

// proofs returns the nodes whose replicas must be read before a step's Drop. A copy that has just been made
// is proof enough; without one, a copy that has rotted unseen could be kept in place of the last good one.
func proofs(step replica.Step) []uint32 {
	if len(step.Drop) == 0 || len(step.Fill) > 0 {
		return nil
	}
	return step.Keep
}

// carryOut makes the copies, then changes the catalogue, and only then has any bytes deleted.
func (c *crew) carryOut(b *batch) error {
	errands := errands{}
	for _, w := range b.works {
		for _, step := range w.steps {
			errands.add(fill, step.Fragment, step.Fill...)
			errands.add(read, step.Fragment, proofs(step)...)
		}
	}
	faults := c.send(c.ctx, errands, c.rate)
	var marks []*wire.MarkReplica
	for i := range b.works {
		for _, step := range b.works[i].steps {
			marks = append(marks, b.marksFor(&b.works[i], step, faults)...)
		}
	}
	b.logFailures()
	taken, err := c.mark(marks)
	doomed := map[uint32][][]byte{}
	for _, m := range taken {
		if m.Keeping != nil {
			doomed[m.Node] = append(doomed[m.Node], m.Fragment)
		}
	}
	for node, ids := range doomed {
		c.roster.Delete(node, ids)
	}
	for node := range doomed {
		// A node that has answered this has deleted them. One that does not finds them at its next inventory.
		_, _ = c.roster.Ask(c.ctx, node, &wire.Errand{})
	}
	return err
}

// logFailures writes one line for the batch, since fragments that are lost are tried again for as long as they are listed.
func (b *batch) logFailures() {
	failed := slices.DeleteFunc(slices.Clone(b.works), func(w work) bool { return w.failedNodes == nil })
	if len(failed) > 0 {
		slog.Warn("cannot make replicas", "fragments", len(failed), "first", failed[0].blame(failed[0].failure))
	}
}

func (b *batch) marksFor(w *work, step replica.Step, faults faults) (marks []*wire.MarkReplica) {
	f := step.Fragment
	mark := func(node uint32, state wire.MarkReplica_State, keeping []uint32) {
		marks = append(marks, &wire.MarkReplica{Fragment: f.Id, Node: node, State: state, Keeping: keeping})
	}
	var failure error
	for _, node := range step.Fill {
		if err := faults.of(f, node); err != nil {
			failure, w.failedNodes = err, append(w.failedNodes, node)
			continue
		}
		mark(node, wire.MarkReplica_GOOD, nil)
		b.copied.replicas, b.copied.bytes = b.copied.replicas+1, b.copied.bytes+f.Size
	}
	for _, node := range proofs(step) {
		err := faults.of(f, node)
		if failure = cmp.Or(failure, err); wire.IsKind(err, wire.Fault_CORRUPT) {
			marks = append(marks, damage(f, node, err))
		}
	}
	for _, node := range step.Gone {
		mark(node, wire.MarkReplica_DROPPED, nil)
	}
	if failure != nil {
		w.failure = failure
		return marks
	}
	for _, node := range step.Drop {
		mark(node, wire.MarkReplica_DROPPED, step.Keep)
	}
	return marks
}
