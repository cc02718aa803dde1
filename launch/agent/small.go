package agent

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"gridfield/internal/blocks"
	"gridfield/internal/mailbox"
	"gridfield/internal/wire"
)

// gatherTime is how long small fragments wait for those of the job's other tasks.
const gatherTime = 10 * time.Millisecond

// settle accepts a log with too few copies. Repair makes the rest, which is better than running the task again.
func settle(shortfall error) {
	if shortfall != nil {
		slog.Warn("a log has too few copies", "cause", shortfall)
	}
}

// small is a log or an output of at most one block.
type small struct {
	fragment *wire.Fragment
	bytes    []byte
	route    route
	stored   chan error
}

func newSmall(fragment *wire.Fragment, bytes []byte, to route) *small {
	return &small{fragment, bytes, to, make(chan error, 1)}
}

// route is what small fragments must have in common to travel together.
type route struct {
	output bool
	// wanted is the node that would best get a copy, or 0.
	wanted uint32
}

// smallQueue stores a job's small fragments. Those that arrive at about the same time share a round of syncs.
type smallQueue struct {
	mu      sync.Mutex
	waiting []*small
	busy    bool
	// expected counts the tasks that may yet add some. complete rings when there are none.
	expected int
	complete mailbox.Bell
}

func (q *smallQueue) expect() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.expected++
}

func (q *smallQueue) arrive() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.expected--; q.expected == 0 {
		q.complete.Ring()
	}
}

// gather takes the waiting fragments, once no more are expected or gatherTime has passed. If there are none, the queue rests.
func (q *smallQueue) gather() (batch []*small) {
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
	batch, q.waiting, q.busy = q.waiting, nil, q.waiting != nil
	return batch
}

func (q *smallQueue) add(r *run, batch []*small) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting = append(q.waiting, batch...); !q.busy && q.waiting != nil {
		q.busy = true
		copying, j := r.copying(nil), r.job
		r.agent.running.Go(func() { q.drain(j, copying) })
	}
}

func (q *smallQueue) drain(j *job, copying copying) {
	for waiting := q.gather(); waiting != nil; waiting = q.gather() {
		byRoute := map[route][]*small{}
		for _, s := range waiting {
			byRoute[s.route] = append(byRoute[s.route], s)
		}
		var routes sync.WaitGroup
		for to, all := range byRoute {
			copying.turn++
			copying := copying
			if copying.placement, copying.wanted = j.logPlacement(), []uint32{to.wanted}; to.output {
				copying.placement = j.launch.Load().Placement
			}
			routes.Go(func() {
				for batch := range slices.Chunk(all, wire.MaxBatch) {
					err := j.agent.storeSmall(copying, batch)
					for _, s := range batch {
						s.stored <- err
					}
				}
			})
		}
		routes.Wait()
	}
}

// storeSmall syncs the fragments here while other nodes do the same.
func (a *Agent) storeSmall(copying copying, batch []*small) error {
	fragments := make([]*wire.Fragment, len(batch))
	for i, s := range batch {
		fragments[i] = s.fragment
	}
	source := func(sink blocks.Sink) error {
		for _, s := range batch {
			if len(s.bytes) == 0 {
				continue
			} else if err := sink(s.bytes, blocks.CRC(s.bytes)); err != nil {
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
	others := make(chan error)
	go func() { others <- copying.replicate(a.alive, fragments, source) }()
	if err = source(w.Add); err == nil {
		err = w.Commit()
	}
	if batch[0].route.output {
		return cmp.Or(err, <-others)
	}
	settle(<-others)
	return err
}

// replicaWriter is a store.Writer or a store.Batch.
type replicaWriter interface {
	Add(block []byte, crc uint32) error
	Commit() error
	Close()
}

// createReplicas spares a lone fragment the batch's syncfs, which also waits for other programs' writes.
func (a *Agent) createReplicas(fragments []*wire.Fragment) (replicaWriter, error) {
	if len(fragments) == 1 {
		return a.Store.Create(fragments[0].Id)
	}
	return a.Store.CreateBatch(fragments)
}
