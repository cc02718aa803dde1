package turns

import (
	"errors"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"gridfield/launch/proc"
)

// alarm is a kernel timer. Go's own are up to a millisecond late, and wake a thread that waits behind busy tasks.
type alarm int

func newAlarm() (alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	return alarm(fd), err
}

// set has the alarm ring at an uptime or, for 0, never.
func (a alarm) set(at time.Duration) {
	_ = unix.TimerfdSettime(int(a), unix.TFD_TIMER_ABSTIME, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(at))}, nil)
}

// serve calls ring each time, on a thread that takes a CPU from the tasks at once, until ring returns false.
func (a alarm) serve(ring func() bool) {
	// The thread must outlive this goroutine: the tasks that it has started would die with it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if usual, err := unix.SchedGetAttr(0, 0); err == nil {
		hurry()
		defer func() { _ = unix.SchedSetAttr(0, usual, 0) }()
	}
	for count := make([]byte, 8); ; {
		if _, err := unix.Read(int(a), count); !errors.Is(err, unix.EINTR) && !ring() {
			return
		}
	}
}

// hurry makes this a real-time thread if it may. If not it asks for short slices, which go first since Linux 6.12.
func hurry() {
	if unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1, Flags: unix.SCHED_FLAG_RESET_ON_FORK}, 0) != nil {
		proc.ShortenTurns(0)
	}
}

func (a alarm) close() { _ = unix.Close(int(a)) }
