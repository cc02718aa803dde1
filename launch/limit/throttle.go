package limit

import (
	"slices"
	"sync"
	"syscall"
	"time"

	"gridfield/launch/proc"
)

// burst is how long a task may save up its CPUs. It absorbs the coarseness of the kernel's counts.
const burst = 250 * time.Millisecond

// throttle holds a task to its CPUs by stopping it while it is ahead of them. Unlike affinity, that never
// crowds two tasks onto one CPU, and leaves alone a task that keeps to its share. A nil throttle does nothing.
type throttle struct {
	cpus time.Duration
	// brake, if the task takes turns, does the stopping, so that neither continues what the other has stopped.
	brake *brake

	mu sync.Mutex
	// credit is the CPU time that the task had left at the last look, when it had used that much in all.
	credit, used time.Duration
	looked       time.Time
	// stopped leaves out the processes that the task itself has stopped.
	stopped []int
	lifted  bool
}

func newThrottle(cpus int, brake *brake) *throttle {
	return &throttle{cpus: time.Duration(cpus), brake: brake, credit: time.Duration(cpus) * burst, looked: time.Now()}
}

// adjust stops or continues a task, given its members and the CPU time of those that the daemon has reaped.
func (t *throttle) adjust(now time.Time, reaped time.Duration, members []proc.Member) {
	t.mu.Lock()
	defer t.mu.Unlock()
	used := reaped
	for _, m := range members {
		used += m.CPU
	}
	// A look can miss a process that is changing parents. It must not be charged afresh when it is seen again.
	used = max(used, t.used)
	t.credit = min(t.credit+t.cpus*now.Sub(t.looked)-(used-t.used), t.cpus*burst)
	if t.used, t.looked = used, now; t.credit >= 0 || t.lifted {
		t.resume()
		return
	}
	if t.brake != nil {
		t.brake.set(aheadOfCPUs, true)
		return
	}
	for _, m := range members {
		if !m.Stopped && syscall.Kill(m.PID, syscall.SIGSTOP) == nil {
			t.stopped = append(t.stopped, m.PID)
		}
	}
}

// resume continues children before their parents, so that no parent sees one stopped.
func (t *throttle) resume() {
	for _, pid := range slices.Backward(t.stopped) {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
	t.stopped = nil
	t.brake.set(aheadOfCPUs, false)
}

// forgive lets the task run now, so that it can answer a signal.
func (t *throttle) forgive() {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.credit = t.cpus * burst
		t.resume()
	}
}

// lift lets the task run from now on.
func (t *throttle) lift() {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.lifted = true
		t.resume()
	}
}
