package rig

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
)

// anchor is a process that holds new namespaces open until its stdin ends, as it does when this process ends.
type anchor struct {
	process *exec.Cmd
	tether  io.Closer
}

// newAnchor returns when a shell script has furnished the namespaces.
func newAnchor(cloneFlags uintptr, script string, args ...string) (*anchor, error) {
	// As the first process of a PID namespace it inherits the orphans, which ignoring SIGCHLD reaps.
	process := exec.Command("sh", slices.Concat([]string{"-ec", "umask 022\n" + script + "\necho; exec env --ignore-signal=CHLD cat", "anchor"}, args)...)
	var complaint bytes.Buffer
	process.Stderr, process.SysProcAttr = &complaint, &syscall.SysProcAttr{Cloneflags: cloneFlags, Setsid: true}
	tether, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	ready, err := process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := process.Start(); err != nil {
		return nil, err
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return nil, fmt.Errorf("cannot furnish a namespace: %w: %s", process.Wait(), &complaint)
	}
	return &anchor{process: process, tether: tether}, nil
}

func (a *anchor) pid() string { return strconv.Itoa(a.process.Process.Pid) }

// network runs a shell script in the anchor's network namespace.
func (a *anchor) network(script string, args ...string) error {
	return run("nsenter", slices.Concat([]string{"--net", "--target", a.pid(), "sh", "-ec", script, "network"}, args)...)
}

func (a *anchor) close() {
	if a != nil {
		a.tether.Close()
		_ = a.process.Wait()
	}
}
