package proc

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Usage is what the kernel has counted for those of a process and its descendants that have been reaped.
type Usage struct {
	CPU time.Duration
	// Peak is the resident size of the largest. It is 0 unless that is above the daemon's own, with which
	// the kernel starts the count for each process that the daemon spawns.
	Peak int64
	// Touched is a rough size for want of a Peak: a page for each fault, up to the size that hid it.
	Touched int64
}

// peakSlack allows for the kernel's counts of resident pages, which are not exact.
const peakSlack = 4 << 20

func (u *Usage) add(used *syscall.Rusage) {
	u.CPU += time.Duration(used.Utime.Nano() + used.Stime.Nano())
	peak := bytesOf(used.Maxrss, 1<<10)
	u.Touched = max(u.Touched, min(peak, bytesOf(used.Minflt+used.Majflt, os.Getpagesize())))
	var own syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_THREAD, &own) == nil && peak > bytesOf(own.Maxrss, 1<<10)+peakSlack {
		u.Peak = max(u.Peak, peak)
	}
}

func bytesOf[T int32 | int64](count T, unit int) int64 { return int64(count) * int64(unit) }

// Usage is complete once the process is done.
func (p *Process) Usage() Usage {
	p.runner.mu.Lock()
	defer p.runner.mu.Unlock()
	return p.usage
}

// nextExited returns a child that has exited, or 0. It leaves it unreaped, so that its mark can still be read.
func nextExited() (pid int, err error) {
	type childInfo struct {
		_   [3]int32
		_   [0]uintptr
		pid int32
		_   [unsafe.Sizeof(unix.Siginfo{})]byte
	}
	var info childInfo
	err = unix.Waitid(unix.P_ALL, 0, (*unix.Siginfo)(unsafe.Pointer(&info)), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return int(info.pid), err
}
