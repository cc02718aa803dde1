// Package torture holds a cluster of real processes to its promises, while clients work and faults come about once a second.
// README.md says how to run it.
package torture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"gridfield/torture/rig"
)

// Config says what run is wanted.
type Config struct {
	// Seed decides the schedule of faults and each client's operations. How they interleave is up to the machine.
	Seed uint64
	// The run ends after Faults faults or, if that is 0, after Length.
	Faults int
	Length time.Duration
	Metas  int
	// KeepLogs keeps them after a success too.
	KeepLogs bool
}

// The fan-out puts relays in the launch tree, and the delay lets even a brief fault start repair.
var clusterOptions = rig.Options{
	Nodes: 5, DiskSize: 128 << 20,
	Settings: []string{"tree.fanout=2", "locality.wait=500ms", "repair.delay=1s"},
}

// crew says how many workers do each kind of work.
var crew = []struct {
	workers    int
	operations []operation
}{{5, nameOperations}, {1, watchOperations}, {3, keptOperations}, {4, jobOperations}, {1, upkeepOperations}}

// run is what the injector, the workers and the final checks share.
type run struct {
	Config
	cluster *rig.Cluster
	report  *report
	// running ends with the faults, or at the first violation.
	running context.Context
	stop    func()

	workers int
	arenas  arenas
	ledger  ledger
	// damaged has the IDs of the fragments that the injector has harmed.
	damaged sync.Map
	// flips counts the bits flipped, and lateFlips the jobs that ended with errLateFlip.
	flips, lateFlips atomic.Int64
	// damaging is held from the choice of a replica to its damage.
	damaging sync.Mutex
	leader   atomic.Pointer[rig.Daemon]
	// draining belongs to the one worker that does upkeep.
	draining string
}

// Run tortures a new cluster, writes a summary to out, and returns the promises that were broken.
// It works only within rig.Sandboxed.
func Run(config Config, out io.Writer) error {
	fmt.Fprintf(out, "seed %d\n", config.Seed)
	options := clusterOptions
	options.Metas = config.Metas
	cluster, err := rig.Start(options)
	if err != nil {
		return err
	}
	events, err := os.Create(filepath.Join(cluster.Logs, "events"))
	if err != nil {
		return err
	}
	defer events.Close()
	r := &run{Config: config, cluster: cluster}
	r.leader.Store(cluster.Metas[0])
	r.running, r.stop = context.WithCancel(context.Background())
	defer r.stop()
	r.report = &report{events: events, onViolation: r.stop, faults: map[faultKind]int{}, operations: map[string]tally{}}
	go func() {
		for crash := range cluster.Crashes {
			r.report.check(noCrashes, crash)
		}
	}()

	began := time.Now()
	r.report.check(rigWorks, r.torment())
	fmt.Fprintf(out, "%sseed %d ran for %v\n", r.report.summary(), r.Seed, time.Since(began).Round(time.Second))
	if late := r.lateFlips.Load(); late > 0 {
		fmt.Fprintf(out, "known limit, in %d failed jobs: %v\n", late, errLateFlip)
	}
	violations := r.report.found()
	if len(violations) == 0 && !r.KeepLogs {
		return nil
	}
	logs, err := cluster.KeepLogs(fmt.Sprintf("torture-seed-%d-", r.Seed))
	fmt.Fprintf(out, "the logs of seed %d are in %s\n", r.Seed, logs)
	return errors.Join(append(violations, err)...)
}

func (r *run) torment() error {
	inspector, err := r.newWorker()
	if err != nil {
		return err
	}
	if err := inspector.prepare(context.Background()); err != nil {
		return err
	}
	if r.Faults == 0 {
		time.AfterFunc(r.Length, r.stop)
	}
	var working sync.WaitGroup
	for _, gang := range crew {
		for range gang.workers {
			w, err := r.newWorker()
			if err != nil {
				return err
			}
			working.Go(func() { w.work(gang.operations) })
		}
	}
	r.injectFaults()
	working.Wait()
	r.report.note("every fault is undone, and every operation has ended")
	if len(r.report.found()) == 0 {
		inspector.inspect()
	}
	r.checkHistories()
	return nil
}

func (w *worker) prepare(ctx context.Context) error {
	return errors.Join(w.putInputs(ctx), w.client.MkdirAll(ctx, ruledDir, 0o755), w.client.MkdirAll(ctx, outputsDir, 0o755))
}

// pause reports whether the run goes on after that long.
func (r *run) pause(length time.Duration) bool {
	select {
	case <-r.running.Done():
	case <-time.After(length):
	}
	return r.running.Err() == nil
}
