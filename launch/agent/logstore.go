package agent

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"gridfield/internal/blocks"
	"gridfield/internal/mailbox"
	"gridfield/internal/wire"
)

// gatherTime is how long small logs wait for those of the job's other tasks.
const gatherTime = 10 * time.Millisecond

// keepLogs makes the logs of an attempt that counts durable, and puts them in its result.
func (r *run) keepLogs(result *wire.TaskReport) {
	if r.logs == nil {
		return
	}
	arrived := sync.OnceFunc(r.job.smallLogs.arrive)
	defer arrived()
	if r.showable.Load() {
		err := r.storeLogs(result, arrived)
		if err == nil {
			return
		}
		if r.outcome.Stopped {
			r.outcome.Reason = "its log could not be stored: " + wire.AsFault(err).Message
		} else {
			r.outcome.Setback, result.Outputs = wire.Blame(r.agent.Name, err), nil
		}
	}
	r.closeLogs()
}

func (r *run) storeLogs(result *wire.TaskReport, queued func()) error {
	var fragments [2]*wire.Fragment
	var small []*smallLog
	for i, log := range r.logs {
		fragment, whole, err := log.seal()
		if fragments[i] = fragment; whole != nil {
			small = append(small, &smallLog{fragment: fragment, bytes: whole, stored: make(chan error, 1)})
		} else if fragment != nil && err == nil {
			err = r.storeLarge(log, fragment)
		}
		if err != nil {
			return err
		}
	}
	r.job.smallLogs.add(r, small)
	queued()
	for _, log := range small {
		if err := <-log.stored; err != nil {
			return err
		}
	}
	result.StdoutLog, result.StderrLog = fragments[0], fragments[1]
	return nil
}

// logPlacement is that of the latest launch, which knows best which nodes are up.
func (j *job) logPlacement() *wire.Placement { return j.launch.Load().LogPlacement }

func (r *run) storeLarge(log *taskLog, fragment *wire.Fragment) error {
	if err := log.writer.Commit(); err != nil {
		return err
	}
	settle(r.replicateStored(r.agent.alive, r.job.logPlacement(), fragment))
	return nil
}

// settle accepts a log with too few copies. Repair makes the rest, which is better than running the task again.
func settle(shortfall error) {
	if shortfall != nil {
		slog.Warn("a log has too few copies", "cause", shortfall)
	}
}

// smallLog is a log of one block.
type smallLog struct {
	fragment *wire.Fragment
	bytes    []byte
	stored   chan error
}

// logQueue stores a job's small logs. Those that arrive at about the same time share a round of syncs.
type logQueue struct {
	mu      sync.Mutex
	waiting []*smallLog
	busy    bool
	// expected counts the tasks that may yet add logs. complete rings when there are none.
	expected int
	complete mailbox.Bell
}

func (q *logQueue) expect() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.expected++
}

func (q *logQueue) arrive() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.expected--; q.expected == 0 {
		q.complete.Ring()
	}
}

// gather takes the waiting logs, once no more are expected or gatherTime has passed. If there are none, the queue rests.
func (q *logQueue) gather() (logs []*smallLog) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for late, timeout := false, time.After(gatherTime); q.waiting != nil && q.expected > 0 && !late; q.mu.Lock() {
		q.mu.Unlock()
		select {
		case <-q.complete:
		case <-timeout:
			late = true
		}
	}
	logs, q.waiting, q.busy = q.waiting, nil, q.waiting != nil
	return logs
}

func (q *logQueue) add(r *run, logs []*smallLog) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting = append(q.waiting, logs...); !q.busy && q.waiting != nil {
		q.busy = true
		copying, j := r.copying(nil), r.job
		r.agent.running.Go(func() { q.drain(j, copying) })
	}
}

func (q *logQueue) drain(j *job, copying copying) {
	for logs := q.gather(); logs != nil; logs = q.gather() {
		for batch := range slices.Chunk(logs, wire.MaxBatch) {
			copying.placement = j.logPlacement()
			err := j.agent.storeSmall(copying, batch)
			for _, log := range batch {
				log.stored <- err
			}
			copying.turn++
		}
	}
}

// storeSmall syncs the logs here while other nodes do the same.
func (a *Agent) storeSmall(copying copying, logs []*smallLog) error {
	fragments := make([]*wire.Fragment, len(logs))
	for i, log := range logs {
		fragments[i] = log.fragment
	}
	source := func(sink blocks.Sink) error {
		for _, log := range logs {
			if err := sink(log.bytes, blocks.CRC(log.bytes)); err != nil {
				return err
			}
		}
		return nil
	}
	w, err := a.createReplicas(fragments)
	if err != nil {
		return err
	}
	defer w.Close()
	var others sync.WaitGroup
	defer others.Wait()
	others.Go(func() { settle(copying.replicate(a.alive, fragments, source)) })
	if err := source(w.Add); err != nil {
		return err
	}
	return w.Commit()
}

// replicaWriter is a store.Writer or a store.Batch.
type replicaWriter interface {
	Add(block []byte, crc uint32) error
	Commit() error
	Close()
}

// createReplicas spares a lone log the batch's syncfs, which also waits for other programs' writes.
func (a *Agent) createReplicas(fragments []*wire.Fragment) (replicaWriter, error) {
	if len(fragments) == 1 {
		return a.Store.Create(fragments[0].Id)
	}
	return a.Store.CreateBatch(fragments)
}
