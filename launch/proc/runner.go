// Package proc starts, signals and reaps users' processes. It knows nothing of jobs or queues.
//
// A process ends with all its descendants, whatever session or group they move to, and without root.
// Two things make that so. The daemon is a subreaper, so every orphan becomes its child. And each process
// starts with a mark that its descendants inherit: a number in RLIMIT_LOCKS, a limit that Linux keeps but ignores.
package proc

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Runner owns every child of this process. There can be only one.
type Runner struct {
	family   family
	children *childList

	// mu is held over each spawn, since the mark is set on the whole daemon.
	mu     sync.Mutex
	serial uint32
	byPID  map[int]*Process
	byMark map[uint64]*Process
	// exited processes wait for their descendants to be gone.
	exited []*Process
	// unmarked orphans may belong to any process with a serial up to the one noted.
	unmarked map[int]uint32
	// accounts are the user IDs, other than the daemon's, that processes have been started as.
	accounts map[uint32]bool
}

// NewRunner kills what an earlier runner of that name left behind, and starts reaping.
func NewRunner(name string) (*Runner, error) {
	r := &Runner{family: familyOf(name), byPID: map[int]*Process{}, byMark: map[uint64]*Process{}, children: openChildList(), accounts: map[uint32]bool{}}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot become a subreaper: %w", err)
	}
	if err := setMark(r.family.mark(0)); err != nil {
		return nil, err
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			r.reap()
		}
	}()
	return r, Sweep(name)
}

// Process is a started program.
type Process struct {
	runner *Runner
	pid    int
	serial uint32
	// account is its user ID, or 0 for the daemon's own.
	account uint32
	status  syscall.WaitStatus
	usage   Usage
	done    chan struct{}
	// reaped is set before its number can be another's.
	reaped atomic.Bool
}

func (r *Runner) spawn(path string, args []string, attr *syscall.ProcAttr) (*Process, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serial++
	p := &Process{runner: r, serial: r.serial, done: make(chan struct{})}
	if other := attr.Sys.Credential; other != nil {
		p.account, r.accounts[other.Uid] = other.Uid, true
	}
	err := setMark(r.family.mark(p.serial))
	if err == nil {
		p.pid, err = forkExec(path, args, attr)
	}
	if err != nil {
		return nil, err
	}
	r.byPID[p.pid], r.byMark[r.family.mark(p.serial)] = p, p
	return p, nil
}

func (r *Runner) reap() {
	r.mu.Lock()
	defer r.mu.Unlock()
	var childless bool
	for {
		pid, err := nextExited()
		if childless = errors.Is(err, syscall.ECHILD); pid <= 0 {
			break
		}
		r.collect(pid)
	}
	var dying map[uint64]bool
	if !childless {
		dying = r.killOrphans()
	}
	waiting := r.exited[:0]
	for _, p := range r.exited {
		if dying[r.family.mark(p.serial)] {
			// The whole group at once, in case it forks faster than orphans die.
			_ = syscall.Kill(-p.pid, syscall.SIGKILL)
			waiting = append(waiting, p)
		} else {
			close(p.done)
		}
	}
	r.exited = waiting
}

// collect reaps a child, and charges what it used to the process that it is, or is descended from.
func (r *Runner) collect(pid int) {
	owner := r.byPID[pid]
	if owner == nil {
		mark, _ := r.identify(pid)
		owner = r.ownerOf(mark)
	} else {
		owner.reaped.Store(true)
	}
	var status syscall.WaitStatus
	var used syscall.Rusage
	if reaped, _ := syscall.Wait4(pid, &status, syscall.WNOHANG, &used); reaped != pid || owner == nil {
		return
	}
	if owner.usage.add(&used); r.byPID[pid] == nil {
		return
	}
	owner.status = status
	// Whatever stayed in its group goes at once, even if it has shed its mark.
	_ = syscall.Kill(-pid, syscall.SIGKILL)
	delete(r.byPID, pid)
	delete(r.byMark, r.family.mark(owner.serial))
	r.exited = append(r.exited, owner)
}

func (r *Runner) ownerOf(mark uint64) *Process {
	for _, p := range r.exited {
		if r.family.mark(p.serial) == mark {
			return p
		}
	}
	return r.byMark[mark]
}

// killOrphans kills the children whose process has exited, and returns their marks.
// Their own children then become orphans, and are killed on the next round.
func (r *Runner) killOrphans() map[uint64]bool {
	dying, unmarked := map[uint64]bool{}, map[int]uint32{}
	for _, pid := range r.children.pids() {
		if r.byPID[pid] != nil {
			continue
		}
		mark, account := r.identify(pid)
		if r.byMark[mark] != nil {
			continue
		}
		if !r.family.has(mark) {
			serial, seen := r.unmarked[pid]
			if !seen {
				serial = r.serial
			}
			if unmarked[pid] = serial; r.anyUpTo(serial, account) {
				continue
			}
		}
		if syscall.Kill(pid, syscall.SIGKILL) == nil {
			dying[mark] = true
		}
	}
	r.unmarked = unmarked
	return dying
}

// anyUpTo reports whether a process runs that an orphan could be descended from. Root's can become any account.
func (r *Runner) anyUpTo(serial, account uint32) bool {
	for _, p := range r.byPID {
		if p.serial <= serial && (account == 0 || p.account == 0 || p.account == account) {
			return true
		}
	}
	return false
}

// Done is closed when the process and its descendants are gone.
func (p *Process) Done() <-chan struct{} { return p.done }

// Status returns how the process ended, once it is done.
func (p *Process) Status() syscall.WaitStatus { return p.status }

// Stop asks the process's group to end, and kills it after grace. It returns when the process is done.
func (p *Process) Stop(grace time.Duration) {
	p.signal(syscall.SIGTERM)
	p.signal(syscall.SIGCONT)
	select {
	case <-p.done:
	case <-time.After(grace):
		p.signal(syscall.SIGKILL)
		<-p.done
	}
}

func (p *Process) signal(sig syscall.Signal) {
	p.runner.mu.Lock()
	defer p.runner.mu.Unlock()
	// Once it is reaped, the number may be another's.
	if p.runner.byPID[p.pid] != p {
		return
	}
	_ = syscall.Kill(-p.pid, sig)
	if group, _ := syscall.Getpgid(p.pid); group != p.pid {
		_ = syscall.Kill(p.pid, sig)
	}
}
