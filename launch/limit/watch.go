package limit

import (
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gridfield/internal/wire"
	"gridfield/launch/proc"
)

const (
	watchPeriod = 100 * time.Millisecond
	// A task that is only being measured is left alone at first, since looks slow a launch of many, and then less and less looked at.
	firstIdlePeriod = 500 * time.Millisecond
	maxIdlePeriod   = 10 * time.Second
	// A task that is slow to look at is looked at less often: the pause is restFactor times the look, up to maxRest.
	restFactor = 10
	maxRest    = time.Second
)

func (t *Task) isHeld() bool { return t.limits.Memory > 0 || t.throttle != nil || t.brake != nil }

func (t *Task) firstLook() time.Duration {
	if t.isHeld() {
		return watchPeriod
	}
	return firstIdlePeriod
}

// watch looks at the task until it is done.
func (t *Task) watch() {
	defer close(t.watched)
	defer t.throttle.lift()
	for period := t.firstLook(); ; {
		began := time.Now()
		t.look()
		if t.isHeld() {
			period = min(max(watchPeriod, restFactor*time.Since(began)), maxRest)
		} else {
			period = min(2*period, maxIdlePeriod)
		}
		if !t.outlasts(period) {
			return
		}
	}
}

func (t *Task) look() {
	if t.throttle != nil {
		// What has been reaped is read first, so that a process which ends in between is not counted twice.
		t.throttle.adjust(time.Now(), t.Usage().CPU, t.Members())
	}
	t.brake.survey()
	over := func(used int64) bool { return t.limits.Memory > 0 && used > t.limits.Memory }
	used := t.memory()
	if over(used) {
		// Shares of pages shift when a process ends during a look.
		used = t.memory()
	}
	if t.peak = max(t.peak, used); over(used) || t.cgroup.ranOutOfMemory() {
		t.blame(wire.Outcome_MEMORY)
		t.SignalAll(syscall.SIGKILL)
	}
}

// memory returns the bytes that the task holds now, without the page cache.
func (t *Task) memory() int64 {
	if t.cgroup.holdsMemory() {
		return t.cgroup.memoryInUse()
	}
	members := t.Members()
	var total int64
	for _, m := range members {
		total += heldBy(m)
	}
	// That counts a shared page once for each process. Doing better walks their page tables, so it must matter.
	if len(members) == 1 || total <= t.peak {
		return total
	}
	total = 0
	for _, m := range members {
		if !borrowsMemory(m) {
			total += shareOf(m)
		}
	}
	return total
}

func procFile(m proc.Member, name string) string { return "/proc/" + strconv.Itoa(m.PID) + "/" + name }

func heldBy(m proc.Member) int64 {
	status := readCounts(procFile(m, "status"))
	return (status["RssAnon"] + status["RssShmem"] + status["VmSwap"]) << 10
}

// shareOf divides each of a process's pages among those that share it.
func shareOf(m proc.Member) int64 {
	shares := readCounts(procFile(m, "smaps_rollup"))
	if anonymous, told := shares["Pss_Anon"]; told {
		return (anonymous + shares["Pss_Shmem"] + shares["SwapPss"]) << 10
	}
	if all, told := shares["Pss"]; told {
		// Linux before 5.3 does not tell files apart.
		return (max(0, all-readCounts(procFile(m, "status"))["RssFile"]) + shares["SwapPss"]) << 10
	}
	// It does not let itself be inspected.
	return heldBy(m)
}

// borrowsMemory reports whether a process is between vfork and exec, when all its parent's memory looks like its own.
func borrowsMemory(m proc.Member) bool {
	const compareMemory = 1
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(m.PID), uintptr(m.Parent), compareMemory, 0, 0, 0)
	return errno == 0 && order == 0
}
