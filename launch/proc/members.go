package proc

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
	"time"
)

// clockTick is the unit of the times in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

// Member is a process or one of its descendants, at one moment.
type Member struct {
	PID, Parent int
	Stopped     bool
	// CPU includes that of the children that it has waited for.
	CPU   time.Duration
	ended bool
}

// inspect returns a member that has ended if there is no such process.
func inspect(pid int) Member {
	stat := readProc(pid, "stat")
	// The name comes first, in brackets, and may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const state, parent, firstTime, times = 0, 1, 11, 4
	if len(fields) < firstTime+times {
		return Member{PID: pid, ended: true}
	}
	m := Member{PID: pid, Stopped: fields[state][0] == 'T', ended: fields[state][0] == 'Z'}
	m.Parent, _ = strconv.Atoi(string(fields[parent]))
	for _, ticks := range numbers(fields[firstTime : firstTime+times]) {
		m.CPU += time.Duration(ticks) * clockTick
	}
	return m
}

// Members returns the process and its descendants, parents first. It returns none once the process has exited.
func (p *Process) Members() []Member {
	r := p.runner
	adopted := r.children.pids()
	var pids []int
	r.mu.Lock()
	if r.byPID[p.pid] == p {
		pids = append(pids, p.pid)
		for _, pid := range adopted {
			if r.byPID[pid] != nil || markOf(pid) != r.family.mark(p.serial) {
				continue
			}
			if mark, _ := r.identify(pid); mark != 0 {
				pids = append(pids, pid)
			}
		}
	}
	r.mu.Unlock()

	var members []Member
	childrenOf, seen := r.children.finder(), map[int]bool{}
	for i := 0; i < len(pids); i++ {
		// A child is listed twice if its thread ends meanwhile.
		if pid := pids[i]; !seen[pid] {
			seen[pid] = true
			members, pids = append(members, inspect(pid)), append(pids, childrenOf(pid)...)
		}
	}
	return members
}

// SignalAll sends a signal, once, to the process and each of its descendants.
func (p *Process) SignalAll(sig syscall.Signal) {
	for _, m := range p.Members() {
		if group, err := syscall.Getpgid(m.PID); err == nil && group != p.pid && m.PID != p.pid {
			_ = syscall.Kill(m.PID, sig)
		}
	}
	p.signal(sig)
}

// finder returns a function that lists any process's children.
func (l *childList) finder() func(pid int) []int {
	if l.file != nil {
		return listedChildren
	}
	// A kernel built without lists of children costs a look at every process.
	children := map[int][]int{}
	for _, pid := range allPIDs() {
		parent := inspect(pid).Parent
		children[parent] = append(children[parent], pid)
	}
	return func(pid int) []int { return children[pid] }
}

func listedChildren(pid int) (children []int) {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	for _, thread := range numberedEntries(dir) {
		list, _ := os.ReadFile(dir + strconv.Itoa(thread) + "/children")
		children = append(children, numbers(bytes.Fields(list))...)
	}
	return children
}
