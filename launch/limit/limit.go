// Package limit holds a task to its time, memory and CPUs, and measures what it used.
//
// The kernel holds memory and CPUs where the daemon may make cgroups. Elsewhere the daemon watches the task.
// A task with no limit costs a timer, and a look at its memory now and then if it lasts.
package limit

import (
	"cmp"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"gridfield/internal/wire"
	"gridfield/launch/proc"
)

// stopGrace is the time between SIGTERM and SIGKILL.
const stopGrace = 2 * time.Second

// Limits are those of one task. A zero is no limit.
type Limits struct {
	Time     time.Duration
	Warnings []*wire.Warning
	Memory   int64
	CPUs     int
	// TakesTurns lets the task be paused.
	TakesTurns bool
}

// Of returns the limits of a job's tasks.
func Of(spec *wire.JobSpec) Limits {
	limits := Limits{Time: time.Duration(spec.TimeLimitNanos), Warnings: spec.Warnings, Memory: spec.Memory}
	if spec.LimitCpus && int(spec.Cpus) < runtime.NumCPU() {
		limits.CPUs = int(spec.Cpus)
	}
	return limits
}

// Enforcer starts a daemon's tasks.
type Enforcer struct {
	runner  *proc.Runner
	cgroups *cgroups
}

// NewEnforcer returns the enforcer of the daemon in dir, and removes the cgroups that an earlier one left.
func NewEnforcer(runner *proc.Runner, dir string, useCgroups bool) *Enforcer {
	if err := Sweep(dir); err != nil {
		slog.Warn("cannot remove an earlier task's cgroup", "error", err)
	}
	var usable []*hierarchy
	if useCgroups {
		usable = claim(ownHierarchies(), prefixOf(dir))
	}
	return &Enforcer{runner: runner, cgroups: newCgroups(dir, usable)}
}

// Close puts the daemon's cgroup back as it was. Every task must have been released.
func (e *Enforcer) Close() {
	for _, h := range e.cgroups.usable {
		h.reoccupy()
	}
}

// Task is a started program under its limits.
type Task struct {
	*proc.Process
	limits Limits
	cgroup *cgroup
	// watching starts the watcher, which closes watched when it has ended.
	watching *time.Timer
	watched  chan struct{}
	throttle *throttle
	brake    *brake
	// peak is the watcher's.
	peak int64

	mu     sync.Mutex
	ending bool
	killed wire.Outcome_Limit
}

// Start runs a command. The caller must Wait for the task, and then Release it.
func (e *Enforcer) Start(command proc.Command, limits Limits) (*Task, error) {
	t := &Task{limits: limits, cgroup: e.cgroups.create(limits), watched: make(chan struct{})}
	var err error
	if t.Process, err = t.cgroup.start(e.runner, command); err != nil {
		t.Release()
		return nil, err
	}
	if limits.TakesTurns {
		t.brake = &brake{freezer: t.NewFreezer()}
	}
	if limits.CPUs > 0 && !t.cgroup.holdsCPUs() {
		t.throttle = newThrottle(limits.CPUs, t.brake)
	}
	if limits.Time > 0 {
		go t.keepTime()
	}
	t.watching = time.AfterFunc(t.firstLook(), t.watch)
	return t, nil
}

func (t *Task) keepTime() {
	end := time.Now().Add(t.limits.Time)
	warnings := slices.SortedStableFunc(slices.Values(t.limits.Warnings), func(a, b *wire.Warning) int { return cmp.Compare(b.LeadNanos, a.LeadNanos) })
	for _, warning := range warnings {
		// One that is due at the start would come before the program could catch it.
		lead := time.Duration(max(0, warning.LeadNanos))
		if lead < t.limits.Time && t.outlasts(time.Until(end)-lead) {
			t.SignalAll(syscall.Signal(warning.Signal))
			t.throttle.forgive()
		}
	}
	if t.outlasts(time.Until(end)) {
		t.stop(wire.Outcome_TIME)
	}
}

// outlasts waits, and reports whether the task still runs.
func (t *Task) outlasts(wait time.Duration) bool {
	select {
	case <-t.Done():
	case <-time.After(wait):
	}
	select {
	case <-t.Done():
		return false
	default:
		return true
	}
}

// blame notes why the task ends, unless it is ending already.
func (t *Task) blame(limit wire.Outcome_Limit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ending {
		t.ending, t.killed = true, limit
	}
}

// Stop asks the task to end, kills it if it does not, and returns when it is done.
func (t *Task) Stop() { t.stop(wire.Outcome_NONE) }

func (t *Task) stop(limit wire.Outcome_Limit) {
	t.blame(limit)
	t.throttle.lift()
	t.brake.lift()
	t.Process.Stop(stopGrace)
}

// Result is what a task used, and the limit for which it was killed.
type Result struct {
	Killed wire.Outcome_Limit
	CPU    time.Duration
	Peak   int64
}

// Wait returns when the task and its descendants are gone.
func (t *Task) Wait() Result {
	if <-t.Done(); !t.watching.Stop() {
		<-t.watched
	}
	t.brake.lift()
	if t.cgroup.ranOutOfMemory() {
		t.blame(wire.Outcome_MEMORY)
	}
	t.blame(wire.Outcome_NONE)
	used := t.Usage()
	result := Result{Killed: t.killed, CPU: used.CPU, Peak: cmp.Or(max(t.peak, used.Peak), used.Touched)}
	if result.Killed == wire.Outcome_MEMORY {
		result.Peak = max(result.Peak, t.limits.Memory)
	}
	return result
}

// Release removes the task's cgroup.
func (t *Task) Release() {
	if err := t.cgroup.remove(); err != nil {
		slog.Warn("cannot remove a task's cgroup", "error", err)
	}
}
