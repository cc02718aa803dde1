package limit

import (
	"sync"

	"gridfield/launch/proc"
)

// reason is why a task is stopped.
type reason uint8

const (
	outOfTurn reason = 1 << iota
	aheadOfCPUs
)

// brake stops a task that takes turns, for as long as there is any reason to. A nil brake does nothing.
type brake struct {
	freezer *proc.Freezer
	mu      sync.Mutex
	reasons reason
}

func (b *brake) set(why reason, holds bool) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reasons &^= why; holds {
		b.reasons |= why
	}
	b.freezer.Set(b.reasons != 0)
}

func (b *brake) survey() {
	if b != nil {
		b.freezer.Survey()
	}
}

// lift lets the task run from now on.
func (b *brake) lift() {
	if b != nil {
		b.freezer.Close()
	}
}

// Pause stops a task that takes turns, with its descendants, unless it has been asked to end.
func (t *Task) Pause() { t.brake.set(outOfTurn, true) }

// Resume undoes Pause. A task that is ahead of its CPUs stays stopped until it is not.
func (t *Task) Resume() { t.brake.set(outOfTurn, false) }
