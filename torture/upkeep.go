package torture

import (
	"context"
	"errors"
	"strconv"
	"time"

	"gridfield/torture/rig"
)

// upkeepPace is the longest that an operator's change stands before the next.
const upkeepPace = 3 * time.Second

// These are an operator's, and keep replicas moving while everything else goes on.
var upkeepOperations = []operation{
	{"change a copy rule", (*worker).changeRule}, {"drain and undrain", (*worker).drain}, {"rebalance", (*worker).rebalance},
}

// operate runs a gf command, and gives it time to take effect.
func (w *worker) operate(ctx context.Context, args ...string) error {
	w.report.note("gf %v", args)
	_, err := w.cluster.GF(ctx, args...)
	w.pause(between(w.random, 0, upkeepPace))
	if failure, ok := errors.AsType[*rig.CommandError](err); ok && failure.Code != 1 {
		return broken(noHangs, "%v", err)
	} else if ok {
		// Without the arguments, which may name a node that the message does not.
		return errors.New(failure.Said)
	}
	return nil
}

func (w *worker) changeRule(ctx context.Context) error {
	return w.operate(ctx, "rep", "--copies", strconv.Itoa(between(w.random, fewestCopies, 4)), ruledDir)
}

// drain takes one node out at a time: it first takes back the last, unless that is known to be done.
func (w *worker) drain(ctx context.Context) error {
	node := pick(w.cluster.Nodes, w.random.Int()).Name
	if err := w.undrain(ctx); err != nil {
		return err
	}
	w.draining = node
	return errors.Join(w.operate(ctx, "drain", node), w.undrain(ctx))
}

func (w *worker) undrain(ctx context.Context) error {
	if w.draining == "" {
		return nil
	}
	err := w.operate(ctx, "undrain", w.draining)
	if err == nil {
		w.draining = ""
	}
	return err
}

func (w *worker) rebalance(ctx context.Context) error { return w.operate(ctx, "rebalance") }
