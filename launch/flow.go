package launch

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/launch/sched"
	"gridfield/launch/workflow"
	"gridfield/meta/state"
)

// flow is what a job that is a workflow has besides.
type flow struct {
	*workflow.Run
	guide *workflow.Guide
	// runnable tasks wait only for room in the window.
	runnable byOrder
	// inherited are the records of tasks that an earlier leader started, and that have not succeeded.
	inherited []*wire.Task
	// The scheduler sees one job for each class of needs.
	classes map[class]*sched.Job
	// uncommitted is set while a task has succeeded whose outputs are not in the catalogue yet.
	uncommitted bool
	// publications wait for the next flush.
	publications []*wire.Op
	// fetched has the nodes that have read an input from elsewhere, and so have it in their caches.
	fetched map[workflow.InputKey][]uint32
	// headers has the digest of each output's first header, by path. The ledger compares them too, but cannot say whose they are.
	headers map[string][]byte
}

func newFlow(run *workflow.Run) *flow {
	return &flow{Run: run, classes: map[class]*sched.Job{}, fetched: map[workflow.InputKey][]uint32{}, headers: map[string][]byte{}}
}

type class struct {
	cpus          uint32
	memory, limit int64
}

func classOf(spec *wire.JobSpec, step *wire.Step) class {
	return class{cmp.Or(step.Cpus, spec.Cpus, 1), cmp.Or(step.Memory, spec.Memory), cmp.Or(step.TimeLimitNanos, spec.TimeLimitNanos)}
}

func (j *job) queueFor(step *wire.Step) *sched.Job {
	needs := classOf(j.plan.Spec, step)
	if j.flow.classes[needs] == nil {
		queue := queueOf(j.record)
		queue.CPUs, queue.Memory, queue.Limit = int(needs.cpus), needs.memory, time.Duration(needs.limit)
		j.flow.classes[needs] = queue
	}
	return j.flow.classes[needs]
}

// queueOf returns where a task waits.
func (j *job) queueOf(t *task) *sched.Job {
	if j.flow == nil {
		return j.queue
	}
	return j.queueFor(j.flow.Step(int(t.record.Index)))
}

// queues returns all that the scheduler knows the job as.
func (j *job) queues() []*sched.Job {
	if j.flow == nil {
		return []*sched.Job{j.queue}
	}
	// The widest first, since the others can fill in around them.
	return slices.SortedFunc(maps.Values(j.flow.classes), func(a, b *sched.Job) int {
		return cmp.Or(b.CPUs-a.CPUs, cmp.Compare(b.Memory, a.Memory), cmp.Compare(b.Limit, a.Limit))
	})
}

// waiting counts the tasks that wait for a slot.
func (j *job) waiting() (count int) {
	if j.flow == nil {
		return j.queue.Waiting()
	}
	for _, queue := range j.flow.classes {
		count += queue.Waiting()
	}
	return count
}

// unexpanded reports whether tasks could be queued if the window had room.
func (j *job) unexpanded() bool {
	if j.flow == nil {
		return j.cursor.next < j.layout.Tasks()
	}
	return len(j.flow.runnable) > 0 || j.flow.HasDue()
}

type planned struct{ order, index int }

// byOrder is a heap with the task that is planned to start first on top.
type byOrder []planned

func (h *byOrder) Len() int           { return len(*h) }
func (h *byOrder) Less(a, b int) bool { return (*h)[a].order < (*h)[b].order }
func (h *byOrder) Swap(a, b int)      { (*h)[a], (*h)[b] = (*h)[b], (*h)[a] }
func (h *byOrder) Push(p any)         { *h = append(*h, p.(planned)) }

func (h *byOrder) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func (f *flow) add(stale []int) {
	for _, index := range stale {
		heap.Push(&f.runnable, planned{f.guide.Hint(index).Order, index})
	}
}

// resumeFlow gives a workflow its classes, and takes over the tasks that an earlier leader started.
func (c *Coordinator) resumeFlow(tx *state.Tx, j *job) {
	_ = j.flow.EachStep(func(step *wire.Step) error {
		j.queueFor(step)
		return nil
	})
	for _, record := range j.flow.inherited {
		if record.Outcome.GetExitCode() == 0 && !record.Running {
			// If it succeeded, the ledger refused its outputs.
			record.Outcome = nil
		}
		c.takeUp(tx, j, j.flow.task(tx, record))
	}
	j.flow.inherited = nil
}

func (f *flow) task(tx *state.Tx, record *wire.Task) *task {
	return &task{record: record, recipe: f.Recipe(tx, int(record.Index))}
}

// advanceFlow publishes what is complete, and queues what no longer waits for anything.
func (c *Coordinator) advanceFlow(tx *state.Tx, j *job) {
	f := j.flow
	if !f.uncommitted && f.HasDue() {
		if f.add(f.Settle(tx, expansionsPerTurn)); f.HasDue() {
			c.after(0, func() { c.touched[j] = true })
		}
	}
	if f.publications = append(f.publications, f.Publications(tx)...); f.publications != nil || f.Fresh() > int(j.record.TasksFresh) {
		c.change(j, 0)
	}
	for !j.over && len(f.runnable) > 0 && len(j.tasks)-len(j.attempts) < window {
		c.takeUp(tx, j, f.task(tx, f.Record(heap.Pop(&f.runnable).(planned).index)))
	}
	j.due = f.FirstOpen()
}

// stageStep takes the outputs of a task of a workflow that has succeeded.
func (c *Coordinator) stageStep(j *job, t *task, fragments []*wire.Fragment) error {
	f, index := j.flow, int(t.record.Index)
	outputs := f.Outputs(index)
	if err := j.checkOutputs(fragments, len(outputs)); err != nil {
		return err
	}
	if err := f.checkHeaders(outputs, fragments); err != nil {
		c.abort(j, t.failure(err))
		return nil
	}
	// The clock may have been set back meanwhile.
	took := max(0, t.record.EndedNanos-t.record.StartedNanos)
	for i, output := range outputs {
		t.recipe.Stamp(fragments[i], output.Name, took)
		j.stageOne(wire.FlowContent(j.record.Lease, output.Path), t.record.GetFragment(), fragments[i])
	}
	f.Succeed(index, took, fragments)
	f.uncommitted = true
	c.change(j, 0)
	return nil
}

func (f *flow) checkHeaders(outputs []*wire.Output, fragments []*wire.Fragment) error {
	for i, output := range outputs {
		if fragments[i].HeaderDiffers(f.headers[string(output.Path)]) {
			return wire.Faultf(wire.Fault_INVALID, "its header in %s differs from another task's; check OUT_HEADER", names.Quote(output.Name))
		} else if header := fragments[i].HeaderSha256; header != nil {
			f.headers[string(output.Path)] = header
		}
	}
	return nil
}

// committed lets what waits for a workflow's last tasks go on.
func (c *Coordinator) committed(j *job) {
	if j.flow != nil && j.flow.uncommitted {
		j.flow.uncommitted, c.touched[j] = false, true
	}
}
