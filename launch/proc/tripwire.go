package proc

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// tripwire has the kernel kill a process or a group when the daemon dies. It is a pipe of which the daemon holds
// both ends, each asking for SIGKILL in place of SIGIO: whichever is closed first sets off the other.
// The kernel remembers the target itself, not its number, so it never hits a later one.
type tripwire [2]int

// newTripwire takes a target as kill does.
func newTripwire(target int) (w tripwire, err error) {
	if err := syscall.Pipe2(w[:], syscall.O_CLOEXEC); err != nil {
		return w, err
	}
	err = errors.Join(w.set(unix.F_SETOWN, target), w.set(unix.F_SETSIG, int(syscall.SIGKILL)), w.set(unix.F_SETFL, unix.O_ASYNC))
	if err != nil {
		w.remove()
	}
	return w, err
}

func (w tripwire) set(command, value int) error {
	_, first := unix.FcntlInt(uintptr(w[0]), command, value)
	_, second := unix.FcntlInt(uintptr(w[1]), command, value)
	return errors.Join(first, second)
}

func (w tripwire) remove() {
	_ = errors.Join(w.set(unix.F_SETFL, 0), syscall.Close(w[0]), syscall.Close(w[1]))
}
