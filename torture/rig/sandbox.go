// Package rig runs a cluster of real processes inside namespaces of its own, and breaks it on request.
package rig

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	// scratch is covered by a tmpfs that only the sandbox sees, so its files go when the sandbox does.
	scratch = "/dev/shm"
	// The names under which the test binary runs as the sandbox's first process, and as the test inside it.
	initName, insideName = "sandbox-init", "sandboxed-test"
	namespaces           = unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID
)

// Main is the TestMain of a package that uses Sandboxed. The test binary is also each of the commands.
func Main(m *testing.M, commands map[string]func(args []string) int) int {
	name := filepath.Base(os.Args[0])
	if command := commands[name]; command != nil {
		return command(os.Args[1:])
	} else if name != initName {
		return m.Run()
	}
	code, err := runInit(commands)
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		return 1
	}
	return code
}

// SkipUnlessPossible skips the test where no sandbox can be made.
func SkipUnlessPossible(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("too long for -short")
	} else if os.Geteuid() != 0 {
		t.Skip("needs root, to make namespaces")
	}
	for _, command := range [][]string{{"ip", "link", "set", "lo", "up"}, {"nft", "add", "table", "ip", "probe"}} {
		probe := exec.Command(command[0], command[1:]...)
		probe.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces}
		if out, err := probe.CombinedOutput(); err != nil {
			t.Skipf("needs %s to work in new namespaces: %v %s", command[0], err, out)
		}
	}
}

// Sandboxed runs body in new network, mount and PID namespaces, by running the calling test again there.
// The kernel clears them away when this process ends, however it ends.
func Sandboxed(t *testing.T, body func()) {
	t.Helper()
	if os.Args[0] == insideName {
		body()
		return
	}
	SkipUnlessPossible(t)
	sandbox := exec.Command("/proc/self/exe")
	sandbox.Args = []string{initName, "-test.v", "-test.run=^" + regexp.QuoteMeta(t.Name()) + "$"}
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") {
			sandbox.Args = append(sandbox.Args, "-"+f.Name+"="+f.Value.String())
		}
	})
	sandbox.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces}
	sandbox.Stdout, sandbox.Stderr = t.Output(), t.Output()
	if _, err := sandbox.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := sandbox.Run(); err != nil {
		t.Fatalf("in the sandbox: %v", err)
	}
}

// runInit furnishes the namespaces, runs the test, and reaps orphans. Its exit kills everything else in them.
func runInit(commands map[string]func([]string) int) (code int, err error) {
	if os.Getpid() != 1 {
		return 0, errors.New("not the first process of a new namespace")
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	if err := furnish(); err != nil {
		return 0, err
	}
	self := filepath.Join(scratch, insideName)
	if err := run("cp", "/proc/1/exe", self); err != nil {
		return 0, err
	}
	for name := range commands {
		if err := os.Link(self, filepath.Join(scratch, name)); err != nil {
			return 0, err
		}
	}
	test, err := syscall.ForkExec(self, append([]string{insideName}, os.Args[1:]...),
		&syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	for err == nil || errors.Is(err, syscall.EINTR) {
		var status syscall.WaitStatus
		var pid int
		if pid, err = syscall.Wait4(-1, &status, 0, nil); pid == test {
			return status.ExitStatus(), nil
		}
	}
	return 0, err
}

func furnish() error {
	// First, so that no mount below shows outside.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return errors.Join(unix.Mount("proc", "/proc", "proc", 0, ""), unix.Mount("tmpfs", scratch, "tmpfs", 0, ""),
		run("ip", "link", "set", "lo", "up"))
}

func run(program string, args ...string) error {
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, out)
	}
	return nil
}
