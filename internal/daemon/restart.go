package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"gridfield/internal/session"
	"gridfield/internal/wire"
)

const (
	// RestartSignal has a daemon restart as "gf restart" would.
	RestartSignal = syscall.SIGUSR2
	// CheckPassed is all that "gfd check" prints if it finds nothing wrong.
	CheckPassed = "ok"
	// heirloomsVariable names the descriptors that a daemon leaves to the program that takes over its process.
	heirloomsVariable = "GFD_HEIRLOOMS"
)

// restarter replaces the daemon with the program that is now on its disk. The process stays the same, and keeps its port and
// its directory's lock. So whatever supervises it notices nothing, and those who connect meanwhile only wait.
type restarter struct {
	*daemon
	program string
	signals chan os.Signal
	stop    func()
	leaving sync.Once
	// port is set before stop is called.
	port chan *os.File
}

// Heirlooms returns the descriptors of the directory's lock and of the port, or -1 if this is no restart.
func Heirlooms() (lock, port int) {
	if _, err := fmt.Sscan(os.Getenv(heirloomsVariable), &lock, &port); err != nil {
		return -1, -1
	}
	return lock, port
}

// inherit takes the heirlooms over, or returns nil.
func inherit() (lock, port *os.File) {
	lockFD, portFD := Heirlooms()
	if _ = os.Unsetenv(heirloomsVariable); lockFD < 0 {
		return nil, nil
	}
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(portFD)
	return os.NewFile(uintptr(lockFD), "lock"), os.NewFile(uintptr(portFD), "port")
}

// ownProgram returns the path by which the daemon was started. An upgrade may replace a link on the way, or move the old file.
func ownProgram() string {
	running, _ := os.Stat("/proc/self/exe")
	if path, err := exec.LookPath(os.Args[0]); err == nil {
		if found, err := os.Stat(path); err == nil && os.SameFile(running, found) {
			path, _ = filepath.Abs(path)
			return path
		}
	}
	path, _ := os.Executable()
	return path
}

// runRestartable calls run, and then restarts if that is why it returned.
func (d *daemon) runRestartable(ctx context.Context, lock *os.File, run func(context.Context) error) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	r := &restarter{daemon: d, program: ownProgram(), signals: make(chan os.Signal, 1), stop: stop, port: make(chan *os.File, 1)}
	d.restarter = r
	signal.Notify(r.signals, RestartSignal)
	err := run(running)
	if len(r.port) == 0 || ctx.Err() != nil {
		return err
	} else if err != nil {
		slog.Warn("did not stop cleanly", "error", err)
	}
	port := <-r.port
	defer port.Close()
	slog.Info("restarting", "program", r.program)
	d.gossip.Close()
	signal.Ignore(RestartSignal)
	for _, heirloom := range []*os.File{lock, port} {
		if _, err := unix.FcntlInt(heirloom.Fd(), unix.F_SETFD, 0); err != nil {
			return err
		}
	}
	// From here on these end the process, where they would be lost with it.
	if signal.Reset(syscall.SIGTERM, syscall.SIGINT); ctx.Err() != nil {
		return nil
	}
	env := append(os.Environ(), fmt.Sprintf("%s=%d %d", heirloomsVariable, lock.Fd(), port.Fd()))
	return fmt.Errorf("cannot run %s: %w", r.program, syscall.Exec(r.program, os.Args, env))
}

// check asks the program on the disk whether it could take over. A node must have no task: when one ends, it kills its stray children.
func (r *restarter) check() error {
	ctx, cancel := context.WithTimeout(context.Background(), session.Patience)
	defer cancel()
	// What it prints counts, since a node reaps all its children and may take the exit status.
	said, err := exec.CommandContext(ctx, r.program, "check", "--dir", string(r.dir)).CombinedOutput()
	lines := bytes.Split(bytes.TrimSpace(said), []byte("\n"))
	last := lines[len(lines)-1]
	if string(last) == CheckPassed {
		return nil
	} else if len(last) > 0 || err == nil {
		err = errors.New(string(bytes.TrimPrefix(last[:min(len(last), 500)], []byte("gfd: "))))
	}
	slog.Error("not restarting", "program", r.program, "cause", err)
	return wire.Faultf(wire.Fault_INVALID, "it keeps running as it is, since %s could not take over: %v", r.program, err)
}

func (r *restarter) onSignal(ctx context.Context, restart func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.signals:
			restart()
		}
	}
}

// leave stops taking connections, lets finish deal with those that are open, and stops the daemon.
func (r *restarter) leave(finish func()) (err error) {
	r.leaving.Do(func() {
		var port *os.File
		if port, err = r.server.Detach(); err == nil {
			finish()
			r.port <- port
			r.stop()
		}
	})
	return err
}
