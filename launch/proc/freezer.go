package proc

import (
	"slices"
	"sync"
	"syscall"
)

// Freezer stops and continues a process with its descendants, at one signal for each of their process groups.
// What it has stopped dies with the daemon, since nobody else would continue it.
type Freezer struct {
	process *Process

	mu sync.Mutex
	// groups has parents before their children. It is empty until the first freeze.
	groups         []group
	frozen, closed bool
}

type group struct {
	// target is as kill takes it. witness is a process that was last seen in the group.
	target, witness int
	tripwire        tripwire
}

// NewFreezer returns a freezer, which must be closed.
func (p *Process) NewFreezer() *Freezer { return &Freezer{process: p} }

// targetOf returns a process's group, or the process alone if it has joined the daemon's. It is 0 if there is no such process.
func targetOf(pid int) int {
	switch id, err := syscall.Getpgid(pid); {
	case err != nil:
		return 0
	case id <= 1 || id == syscall.Getpgrp():
		return pid
	default:
		return -id
	}
}

// Set freezes or thaws the groups that are known. It reads no files, and does not wait for the runner.
func (f *Freezer) Set(frozen bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed || f.frozen == frozen {
		return
	}
	if f.frozen = frozen; !frozen {
		f.thaw()
		return
	}
	if len(f.groups) == 0 && f.owns(f.process.pid) {
		f.add(targetOf(f.process.pid), f.process.pid)
	}
	for _, g := range f.groups {
		// The group may have ended since it was seen, and its number be another's.
		if targetOf(g.witness) == g.target && f.owns(g.witness) {
			_ = syscall.Kill(g.target, syscall.SIGSTOP)
		}
	}
}

func (f *Freezer) owns(pid int) bool {
	p := f.process
	if pid == p.pid {
		return !p.reaped.Load()
	}
	return markOf(pid) == p.runner.family.mark(p.serial)
}

// thaw continues children before their parents, so that no shell sees one stopped.
func (f *Freezer) thaw() {
	for _, g := range slices.Backward(f.groups) {
		_ = syscall.Kill(g.target, syscall.SIGCONT)
	}
}

// add fails if the daemon is out of descriptors. The group then runs on, until a later survey.
func (f *Freezer) add(target, witness int) bool {
	if target == 0 {
		return false
	}
	tripwire, err := newTripwire(target)
	if err == nil {
		f.groups = append(f.groups, group{target, witness, tripwire})
	}
	return err == nil
}

// Survey finds the groups that descendants have made, and brings them into line. It is free until the first freeze.
func (f *Freezer) Survey() {
	f.mu.Lock()
	unused := len(f.groups) == 0 && !f.frozen
	f.mu.Unlock()
	if unused {
		return
	}
	members := f.process.Members()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return
	}
	seen := map[int]bool{0: true}
	for _, m := range members {
		if target := targetOf(m.PID); !seen[target] {
			seen[target] = true
			f.align(target, m)
		}
	}
	f.groups = slices.DeleteFunc(f.groups, func(g group) bool {
		ended := !seen[g.target] && syscall.Kill(g.target, 0) != nil
		if ended {
			g.tripwire.remove()
		}
		return ended
	})
}

func (f *Freezer) align(target int, witness Member) {
	known := slices.IndexFunc(f.groups, func(g group) bool { return g.target == target })
	if known >= 0 {
		f.groups[known].witness = witness.PID
	} else if !f.add(target, witness.PID) {
		return
	}
	if f.frozen {
		_ = syscall.Kill(target, syscall.SIGSTOP)
	} else if known < 0 {
		// It may have left its old group with a stop on the way.
		_ = syscall.Kill(target, syscall.SIGCONT)
	}
}

// Close thaws for good.
func (f *Freezer) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.frozen {
		f.thaw()
	}
	for _, g := range f.groups {
		g.tripwire.remove()
	}
	f.groups, f.frozen, f.closed = nil, false, true
}
