package torture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"time"

	"gridfield/client"
	"gridfield/internal/wire"
	"gridfield/torture/rig"
)

const (
	// bound is how long an operation may take, however many faults it meets.
	bound = rig.Patience
	// thinking is the longest pause between a worker's operations.
	thinking = 150 * time.Millisecond
	// The pause after a failure doubles, or one outage would count as any number of failures.
	firstBackoff, lastBackoff = 250 * time.Millisecond, 2 * time.Second
)

// worker is one client, doing one thing at a time.
type worker struct {
	*run
	id     int
	client *client.Client
	// random is the present operation's own, so that how far one gets does not change the next.
	random *rand.Rand
	serial int64
}

// operation returns a violation, or else why the cluster did not acknowledge it.
type operation struct {
	name string
	do   func(*worker, context.Context) error
}

func (r *run) newWorker() (*worker, error) {
	r.workers++
	c, err := client.FromProfile(r.cluster.Profile())
	return &worker{run: r, id: r.workers, client: c, random: rand.New(rand.NewPCG(r.Seed, uint64(r.workers)))}, err
}

// work does operations until the run is over. Their order and operands depend on the seed alone.
func (w *worker) work(operations []operation) {
	for plan, backoff := w.random, firstBackoff; ; {
		op, pause := pick(operations, plan.Int()), between(plan, 0, thinking)
		w.random = rand.New(rand.NewPCG(plan.Uint64(), 0))
		began := time.Now()
		err := w.perform(op)
		if w.report.countOperation(op.name, time.Since(began), err); err != nil {
			pause, backoff = backoff, min(2*backoff, lastBackoff)
		} else {
			backoff = firstBackoff
		}
		if !w.pause(pause) {
			return
		}
	}
}

// perform reports the promises that an operation breaks, by its result or by having none.
func (w *worker) perform(op operation) error {
	w.serial++
	// The context has no deadline: the product must give up by itself.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- op.do(w, ctx) }()
	var err error
	select {
	case err = <-ended:
	case <-time.After(bound):
		err = errors.Join(broken(noHangs, "%s has not ended after %v", op.name, bound), w.dumpStacks())
	}
	if _, ok := errors.AsType[*violation](err); ok {
		w.report.add(err)
	} else if errors.Is(err, client.ErrCorrupt) && !namesCause(err) {
		// It blames no node because the catalogue lists none, though the injector always leaves a good copy.
		w.report.violate(durable, "%s: %v", op.name, err)
	} else if err != nil && !namesCause(err) {
		w.report.violate(namedCauses, "%s: %v", op.name, err)
	}
	return err
}

var culprit = regexp.MustCompile(`\b[mn][0-9]+\b|metadata (server|leader)|gf nodes`)

// namesCause reports whether an error says which daemon failed, or follows from a fault that was not a daemon's.
func namesCause(err error) bool {
	return wire.IsKind(err, wire.Fault_LAPSED) || errors.Is(err, errLateFlip) || culprit.MatchString(err.Error())
}

func (w *worker) dumpStacks() error {
	file, err := os.Create(filepath.Join(w.cluster.Logs, fmt.Sprintf("stacks-%d", w.id)))
	if err != nil {
		return err
	}
	return errors.Join(pprof.Lookup("goroutine").WriteTo(file, 2), file.Close())
}

const workerBits, batchBits = 6, 3

// newVersion returns a version that is unique to this operation and the file's place in its batch.
func (w *worker) newVersion(place, least, most int) version {
	return newVersion((w.serial<<batchBits|int64(place))<<workerBits|int64(w.id), between(w.random, least, most))
}

// putBatch stores small files with one call, and returns which of them were acknowledged.
func (w *worker) putBatch(ctx context.Context, files map[string]version, options client.PutOptions) (stored map[string]bool, err error) {
	var transfers []client.Transfer
	for path, v := range files {
		local := filepath.Join(w.cluster.Work, fmt.Sprint(v))
		defer os.Remove(local)
		if err := errors.Join(os.WriteFile(local, v.content(), 0o600), os.Chtimes(local, v.time(), v.time())); err != nil {
			return nil, broken(rigWorks, "%v", err)
		}
		transfers = append(transfers, client.Transfer{From: local, To: path})
	}
	stored = map[string]bool{}
	var refused error
	_, err = w.client.PutFiles(ctx, transfers, client.TreeOptions{
		KeepTimes: true,
		Stored:    func(to string, _ client.PutResult) { stored[to] = true },
		Failed:    func(err error) { refused = err },
	}, options)
	if err = errors.Join(err, refused); err == nil && len(stored) != len(files) {
		err = broken(durable, "a batch of %d succeeded, and stored only %v", len(files), stored)
	}
	return stored, err
}
