package rig

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Host is one machine of a LAN.
type Host struct {
	Name       string
	IPv4, IPv6 netip.Addr

	// port is the bridge's end of its link.
	dir, port string
	anchor    *anchor
}

// Home returns a user's home directory on every host.
func Home(user string) string {
	if user == Root {
		return "/root"
	}
	return "/home/" + user
}

// Command prepares a program to run on the host as a user, in that user's home and with a fresh environment.
// The command's own process stays outside and passes on no signal: Processes finds the one to signal.
func (h *Host) Command(ctx context.Context, user string, args ...string) *exec.Cmd {
	id := strconv.Itoa(userIDs[user])
	command := exec.CommandContext(ctx, "nsenter", slices.Concat([]string{
		"--target", h.anchor.pid(), "--net", "--mount", "--uts", "--ipc", "--pid", "--setuid", id, "--setgid", id, "env", "--chdir", Home(user),
	}, args)...)
	command.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + Home(user), "USER=" + user, "LOGNAME=" + user}
	command.WaitDelay = time.Second
	return command
}

// Shell runs a script with sh -e, within Patience, and returns its stdout. A failure is a *ScriptError.
func (h *Host) Shell(user, script string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stderr bytes.Buffer
	command := h.Command(ctx, user, append([]string{"sh", "-ec", script, "sh"}, args...)...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		return string(out), &ScriptError{Where: user + "@" + h.Name, Script: script, Code: command.ProcessState.ExitCode(), Said: stderr.String(), cause: err}
	}
	return string(out), nil
}

// ScriptError is the failure of a script on a host.
type ScriptError struct {
	Where, Script string
	// Code is -1 if it was killed or never started.
	Code  int
	Said  string
	cause error
}

func (e *ScriptError) Error() string {
	return fmt.Sprintf("%s: %s: %v: %s", e.Where, e.Script, e.cause, e.Said)
}

// Path returns the name by which this process reaches one of the host's files.
func (h *Host) Path(path string) string { return filepath.Join("/proc", h.anchor.pid(), "root", path) }

// Listen gives this process a TCP port on the host.
func (h *Host) Listen(address string) (listener net.Listener, err error) {
	namespace, err := os.Open(filepath.Join("/proc", h.anchor.pid(), "ns/net"))
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	var inside sync.WaitGroup
	inside.Go(func() {
		// Never unlocked, so that the thread which has moved ends here.
		runtime.LockOSThread()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			listener, err = net.Listen("tcp4", address)
		}
	})
	inside.Wait()
	return listener, err
}

// Process is a process on a host, whose PID is the one by which this process knows it.
type Process struct {
	PID  int
	Args []string
}

// Processes returns the host's live processes whose program has that base name, and whose arguments start with args.
func (h *Host) Processes(program string, args ...string) (found []Process) {
	own, _ := os.Readlink(filepath.Join("/proc", h.anchor.pid(), "ns/pid"))
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		if namespace, err := os.Readlink(dir + "/ns/pid"); err != nil || namespace != own {
			continue
		}
		line, _ := os.ReadFile(dir + "/cmdline")
		words := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
		if filepath.Base(words[0]) == program && len(words) > len(args) && slices.Equal(words[1:1+len(args)], args) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			found = append(found, Process{PID: pid, Args: words})
		}
	}
	return found
}
