package cli

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// IsTerminal reports whether a person is likely to be looking at the file.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// InForeground reports whether file is a terminal that this process may read, and whose Ctrl-C reaches it.
func InForeground(file *os.File) bool {
	group, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	return err == nil && int32(group) == int32(syscall.Getpgrp())
}

// Keyboard reads the terminal on stdin. In the background it waits to be brought back, where a plain read would stop the process.
type Keyboard struct {
	// Status is removed at the first read, since it would erase what is typed.
	Status *StatusLine
}

func (k Keyboard) Read(p []byte) (int, error) {
	k.Status.Close()
	signal.Ignore(syscall.SIGTTIN)
	for ; ; time.Sleep(statusPeriod) {
		if n, err := os.Stdin.Read(p); !errors.Is(err, syscall.EIO) || !IsTerminal(os.Stdin) {
			return n, err
		}
	}
}

// dieOfCtrlC ends the process by the signal itself, if that came from a terminal. Only then does a shell stop its script or loop.
func dieOfCtrlC() {
	session, _ := unix.Getsid(0)
	if session == os.Getpid() || !InForeground(os.Stdin) && !InForeground(os.Stderr) {
		return
	}
	signal.Reset(syscall.SIGINT)
	if !signal.Ignored(syscall.SIGINT) && syscall.Kill(os.Getpid(), syscall.SIGINT) == nil {
		time.Sleep(time.Second)
	}
}
