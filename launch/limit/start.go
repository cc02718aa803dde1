package limit

import (
	"errors"
	"os"
	"runtime"
	"syscall"

	"gridfield/launch/proc"
)

// start has a process born in the cgroup. Moving it there afterwards would be slow, and too late for its first children.
func (g *cgroup) start(runner *proc.Runner, command proc.Command) (process *proc.Process, err error) {
	if g == nil {
		return runner.Start(command)
	}
	var v1 []part
	for _, p := range g.parts {
		if !p.v2 {
			v1 = append(v1, p)
			continue
		}
		if command.Cgroup, err = os.Open(p.dir); err != nil {
			return nil, err
		}
		defer command.Cgroup.Close()
	}
	if v1 == nil {
		return runner.Start(command)
	}
	// In version 1 a process is born in the cgroups of the thread that forks it.
	onSideThread(func() {
		if err = moveThread(v1, func(p part) string { return p.dir }); err == nil {
			process, err = runner.Start(command)
		}
		err = errors.Join(err, moveThread(v1, func(p part) string { return p.own }))
	})
	if err == nil && g.holdsMemory() && !g.memory.v2 {
		err = g.memory.spare(false)
	}
	if err != nil && process != nil {
		process.Stop(0)
	}
	return process, err
}

func moveThread(parts []part, to func(part) string) (err error) {
	const thisThread = 0
	for _, p := range parts {
		err = errors.Join(err, write(to(p), "tasks", thisThread))
	}
	return err
}

// onSideThread runs f on one thread, which is not the first: the daemon's memory is charged to that one's cgroup.
func onSideThread(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if syscall.Gettid() != os.Getpid() {
		f()
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		onSideThread(f)
	}()
	<-done
}
