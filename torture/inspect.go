package torture

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"gridfield/client"
	"gridfield/torture/history"
	"gridfield/torture/rig"
)

// inspect checks the healed cluster, as far as the first broken promise.
func (w *worker) inspect() {
	ctx := context.Background()
	for _, step := range []struct {
		promise promise
		check   func() error
	}{
		{available, w.report.checkShares},
		{converges, eventually(w.undrainAll)},
		{converges, eventually(w.cluster.Ready)},
		{noOrphans, func() error { return rig.AwaitFor(orphanPatience, checkNoTasks) }},
		{durable, func() error { return w.readEverything(ctx) }},
		{converges, eventually(w.checkDeep)},
		{converges, func() error { return w.keepJobsFor(ctx, "0s") }},
		{converges, eventually(func() error { return w.checkReplicas(ctx) })},
		{converges, func() error { return w.keepJobsFor(ctx, "1h") }},
		{available, w.doEachOperation},
		{noHandshakes, func() error { return w.checkHandshakes(ctx) }},
		{closedByDefault, func() error { return checkClosed(w.cluster) }},
	} {
		w.report.note("checking: %s", step.promise)
		err := step.check()
		if _, ok := errors.AsType[*violation](err); ok {
			w.report.add(err)
		} else {
			w.report.check(step.promise, err)
		}
		if err != nil {
			return
		}
	}
}

// orphanPatience is how long a task that was given up may outlive its slot.
const orphanPatience = 10 * time.Second

func eventually(check func() error) func() error { return func() error { return rig.Await(check) } }

// keepJobsFor sets how long jobs keep their logs, and failed ones their outputs. Those have replicas but no path.
func (w *worker) keepJobsFor(ctx context.Context, keep string) error {
	return errors.Join(w.client.Set(ctx, client.Setting{Key: "logs.keep", Value: keep}), w.client.Set(ctx, client.Setting{Key: "retry.keep", Value: keep}))
}

// undrainAll covers drains whose outcome is unknown, too.
func (w *worker) undrainAll() error {
	nodes, err := rig.Query[[]client.Node](context.Background(), w.cluster, "nodes")
	for _, n := range nodes {
		if n.State != client.NodeUp && err == nil {
			_, err = w.cluster.GF(context.Background(), "undrain", n.Name)
			err = errors.Join(err, fmt.Errorf("node %s is %s", n.Name, n.State))
		}
	}
	return err
}

func checkNoTasks() error {
	if left := processesWith(tagVariable + "="); left != nil {
		return fmt.Errorf("every job is over, and these still run: %v", left)
	}
	return nil
}

// readEverything reads each file that may exist, and allows no failure.
func (w *worker) readEverything(ctx context.Context) error {
	for _, i := range inputs {
		if err := i.verify(ctx, w.client); err != nil {
			return err
		}
	}
	for _, kept := range w.ledger.files {
		if err := kept.verify(ctx, w.client); err != nil {
			return err
		}
	}
	for _, removed := range w.ledger.removed {
		if _, err := w.client.Stat(ctx, removed); err == nil {
			return fmt.Errorf("%s was removed, and is back", removed)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, a := range w.arenas.all {
		for name := range history.Names {
			if err := w.read(ctx, a, name, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *worker) checkDeep() error {
	if found, err := w.cluster.GF(context.Background(), "check", "--deep"); err != nil {
		return fmt.Errorf("%w\n%.1000s", err, found)
	}
	return nil
}

// checkReplicas holds the disks against the catalogue: each fragment has its copies, and there is nothing else.
func (w *worker) checkReplicas(ctx context.Context) error {
	if status, err := w.client.Status(ctx); err != nil {
		return err
	} else if status.UnderReplicated != 0 || status.Missing != 0 {
		return fmt.Errorf("fragments are short of copies: %+v", status)
	}
	listed := map[string][]string{}
	for entry, err := range w.client.Walk(ctx, "/") {
		if err == nil && !entry.IsDir() {
			err = w.checkCopies(ctx, entry.Path, listed)
		}
		if err != nil {
			return err
		}
	}
	for _, node := range w.cluster.Nodes {
		for _, id := range node.Replicas() {
			if !slices.Contains(listed[id], node.Name) {
				return fmt.Errorf("%s has a stray replica %s; the catalogue has it on %v", node.Name, id, listed[id])
			}
		}
	}
	return nil
}

// checkCopies adds the holders of a file's fragments to listed.
func (w *worker) checkCopies(ctx context.Context, file string, listed map[string][]string) error {
	f, err := w.client.Open(ctx, file)
	if err != nil {
		return err
	}
	defer f.Close()
	want := fewestCopies
	if i := slices.IndexFunc(shelves, func(s shelf) bool { return s.dir == path.Dir(file) }); i >= 0 {
		want = shelves[i].copies
	}
	for fragment, err := range f.Locations(ctx) {
		if err != nil {
			return err
		}
		listed[fragment.ID] = fragment.Nodes
		holders := w.cluster.Holders(fragment)
		enough := len(holders) == want || want == 0 && len(holders) >= fewestCopies
		if fragment.Size > 0 && (!enough || !slices.Equal(holders, slices.Sorted(slices.Values(fragment.Nodes)))) {
			return fmt.Errorf("%s wants %d copies; fragment %s is listed on %v, and good on %v", file, want, fragment.ID, fragment.Nodes, holders)
		}
	}
	return nil
}

// checkHandshakes launches a process on every node. Connections for bytes may open at any time, so it waits for quiet first.
func (w *worker) checkHandshakes(ctx context.Context) error {
	const quiet = 1500 * time.Millisecond
	var last uint64
	var since time.Time
	settle := func() error {
		status, err := w.client.Status(ctx)
		if err != nil || status.Handshakes != last {
			last, since = status.Handshakes, time.Now()
		}
		if time.Since(since) < quiet {
			return errors.Join(err, fmt.Errorf("the count of handshakes is %d, and does not settle", last))
		}
		return nil
	}
	if err := rig.Await(settle); err != nil {
		return err
	}
	before := last
	if err := w.runJob(ctx, client.Job{Args: []string{"/bin/true"}, Ranks: len(w.cluster.Nodes), RanksPerNode: 1}); err != nil {
		return err
	}
	since = time.Now()
	if err := rig.Await(settle); err != nil || last == before {
		return err
	}
	return fmt.Errorf("a launch took the count of handshakes from %d to %d", before, last)
}

// doEachOperation allows no failure, now that there is no fault to blame.
func (w *worker) doEachOperation() error {
	for _, op := range slices.CompactFunc(slices.Concat(nameOperations, keptOperations, jobOperations), func(a, b operation) bool { return a.name == b.name }) {
		if err := w.perform(op); err != nil {
			return fmt.Errorf("on the healed cluster: %s: %w", op.name, err)
		}
	}
	return nil
}
