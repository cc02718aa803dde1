package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"gridfield/internal/names"
)

// stopPatience is the time between SIGTERM and SIGKILL.
const stopPatience = 10 * time.Second

// findDaemon prefers the gfd that was built with this program.
func findDaemon() (string, error) {
	if self, err := os.Executable(); err == nil {
		if beside, err := exec.LookPath(filepath.Join(filepath.Dir(self), "gfd")); err == nil {
			return beside, nil
		}
	}
	found, err := exec.LookPath("gfd")
	if err != nil {
		return "", errors.New("cannot find gfd; put it beside gf, or on the PATH")
	}
	return found, nil
}

func (c *Cluster) spawn(name string) error {
	dir := c.Dir.daemon(name)
	log, err := os.OpenFile(dir.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	logged, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	daemon := exec.Command(c.gfd, "serve", "--dir", string(dir))
	daemon.Dir, daemon.Stdout, daemon.Stderr, daemon.SysProcAttr = "/", log, log, &syscall.SysProcAttr{Setsid: true}
	if c.tethered != nil {
		daemon.Args, daemon.Stdin = append(daemon.Args, "--tethered"), c.tethered
	}
	if err := daemon.Start(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started, c.children = append(c.started, name), append(c.children, daemon.Process)
	go func() {
		ending := daemon.Wait()
		text, _ := os.ReadFile(dir.Log())
		if _, last, found := bytes.Cut(text[min(logged, int64(len(text))):], []byte("gfd: ")); found {
			ending = errors.New(string(bytes.TrimSpace(last)))
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.ended[name] = fmt.Errorf("%s stopped: %w; its log is %s", name, ending, names.Quote(dir.Log()))
	}()
	return nil
}

// death returns why the first of the daemons to have exited since it was spawned did so, or nil.
func (c *Cluster) death(daemons ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range daemons {
		if c.ended[name] != nil {
			return c.ended[name]
		}
	}
	return nil
}

// starting reports whether a daemon was spawned, and has not exited.
func (c *Cluster) starting(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.started, name) && c.ended[name] == nil
}

// Down stops the cluster's daemons and their tasks, and returns how many were running. The data stays.
func Down(ctx context.Context, dir Dir) (int, error) {
	if !dir.Exists() {
		return 0, fmt.Errorf("there is no cluster in %s", names.Quote(dir))
	}
	unlock, err := dir.lock()
	if err != nil {
		return 0, err
	}
	defer unlock()
	elsewhere, err := dir.stopHosts(ctx)
	daemons := dir.daemons()
	return elsewhere + len(dir.running(daemons)), errors.Join(dir.stop(daemons), err)
}

func (d Dir) running(daemons []string) []string {
	return slices.DeleteFunc(slices.Clone(daemons), func(name string) bool { return d.daemon(name).PID() == 0 })
}

func (d Dir) signal(daemons []string, signal syscall.Signal) {
	for _, name := range daemons {
		if pid := d.daemon(name).PID(); pid > 0 {
			_ = syscall.Kill(pid, signal)
		}
	}
}

// awaitExit returns the daemons that still run when patience is over.
func (d Dir) awaitExit(daemons []string) []string {
	for deadline := time.Now().Add(stopPatience); ; time.Sleep(pollPeriod) {
		if daemons = d.running(daemons); len(daemons) == 0 || time.Now().After(deadline) {
			return daemons
		}
	}
}

func (d Dir) stop(daemons []string) error {
	// A node that dies, or has died, cannot end its tasks' descendants itself.
	dead := slices.DeleteFunc(slices.Clone(daemons), func(name string) bool { return d.daemon(name).PID() != 0 })
	d.signal(daemons, syscall.SIGTERM)
	d.signal(daemons, syscall.SIGCONT)
	stubborn := d.awaitExit(daemons)
	d.signal(stubborn, syscall.SIGKILL)
	if left := d.awaitExit(stubborn); len(left) > 0 {
		return fmt.Errorf("%s does not die; it is process %d", left[0], d.daemon(left[0]).PID())
	}
	var errs []error
	for _, name := range slices.Concat(dead, stubborn) {
		if numberOf(metaPrefix, name) == 0 {
			errs = append(errs, d.sweep(name))
		}
	}
	return errors.Join(errs...)
}

func (d Dir) sweep(node string) error {
	gfd, err := findDaemon()
	if err != nil {
		return err
	}
	if complaint, err := exec.Command(gfd, "sweep", "--dir", string(d.daemon(node))).CombinedOutput(); err != nil {
		return fmt.Errorf("cannot end the tasks of %s: %s (%w)", node, bytes.TrimSpace(complaint), err)
	}
	return nil
}
