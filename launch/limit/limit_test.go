package limit

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gridfield/internal/wire"
	"gridfield/launch/proc"
)

const (
	mib = 1 << 20
	// patience ends a wait for something that is never going to happen.
	patience = 2 * time.Minute
	// hold is a program that fills that many MiB, and then runs the Perl that follows.
	hold = `perl -e '$| = 1; vec($x, (%d << 20) - 1, 8) = 1; $x =~ tr/\0/a/; %s'`
)

// The name is random because a runner kills the processes of any other with its name.
var theRunner = sync.OnceValues(func() (*proc.Runner, error) { return proc.NewRunner(rand.Text()) })

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

type rig struct {
	*testing.T
	*Enforcer
	dir string
}

func newRig(t *testing.T, useCgroups bool) rig {
	if _, err := exec.LookPath("perl"); err != nil {
		t.Skip("the tasks need perl")
	}
	runner, err := theRunner()
	must(t, err)
	dir := t.TempDir()
	r := rig{t, NewEnforcer(runner, dir, useCgroups), dir}
	t.Cleanup(func() {
		if left := r.leftovers(); left != nil {
			t.Errorf("cgroups were left: %v, %v", left, Sweep(dir))
		}
		r.Close()
	})
	return r
}

func (r rig) leftovers() (dirs []string) {
	for _, h := range r.cgroups.usable {
		found, _ := filepath.Glob(filepath.Join(h.own, prefixOf(r.dir)+"[0-9]*"))
		dirs = append(dirs, found...)
	}
	return dirs
}

// eachWay runs a test for each way to hold a limit.
func eachWay(t *testing.T, test func(r rig)) {
	t.Run("watching", func(t *testing.T) { test(newRig(t, false)) })
	for name, v2 := range map[string]bool{"v1": false, "v2": true} {
		t.Run(name, func(t *testing.T) {
			r, controllers := newRig(t, true), 0
			for _, h := range r.cgroups.usable {
				if h.v2 == v2 {
					controllers += len(h.controllers())
				}
			}
			if controllers < 2 {
				t.Skipf("this process may not make %s cgroups with the memory and CPU controllers", name)
			}
			test(r)
		})
	}
}

type task struct {
	*Task
	stdin  *proc.Pipe
	stdout *bufio.Reader
}

func shell(dir, script string, files [3]int) proc.Command {
	return proc.Command{Program: "sh", Args: []string{"sh", "-c", script}, Dir: dir, Env: os.Environ(), Files: files}
}

func (r rig) start(limits Limits, script string) task {
	in, inErr := proc.NewPipe(false)
	out, outErr := proc.NewPipe(true)
	must(r.T, errors.Join(inErr, outErr))
	started, err := r.Start(shell(r.dir, script, [3]int{in.Theirs, out.Theirs, out.Theirs}), limits)
	in.Started()
	out.Started()
	must(r.T, errors.Join(err, out.SetReadDeadline(time.Now().Add(patience))))
	r.Cleanup(func() {
		started.Process.Stop(0)
		started.Release()
		in.Close()
		out.Close()
	})
	return task{started, in, bufio.NewReader(out)}
}

func (t task) line() string {
	line, _ := t.stdout.ReadString('\n')
	return strings.TrimSpace(line)
}

func TestMemoryLimitEndsTheWholeTask(t *testing.T) {
	large, small := fmt.Sprintf(hold, 100, "sleep 100"), fmt.Sprintf(hold, 30, "sleep 100")
	eachWay(t, func(r rig) {
		for _, script := range []string{
			"exec " + large,
			"trap '' TERM; " + large + "; sleep 100",
			"(setsid " + large + " &); sleep 100",
			"for i in 1 2 3; do " + small + " & done; wait",
		} {
			if result := r.start(Limits{Memory: 64 * mib}, script).Wait(); result.Killed != wire.Outcome_MEMORY || result.Peak < 64*mib {
				r.Errorf("%s: %+v", script, result)
			}
		}
	})
}

func TestSharedPagesAndPageCacheAreNotHeldAgainstATask(t *testing.T) {
	eachWay(t, func(r rig) {
		task := r.start(Limits{Memory: 64 * mib},
			"head -c 100M /dev/zero >file; "+fmt.Sprintf(hold, 30, `for (1..5) { fork or sleep 100 } print "ready\n"; <STDIN>`))
		if line := task.line(); line != "ready" {
			r.Fatalf("it said %q: %+v", line, task.Wait())
		}
		// With no peak of its own, this one takes the closest look.
		if used := (&Task{Process: task.Process, cgroup: task.cgroup}).memory(); used < 30*mib || used > 45*mib {
			r.Errorf("it holds %d MiB", used/mib)
		}
		task.stdin.Close()
		if result := task.Wait(); result.Killed != wire.Outcome_NONE || task.Status() != 0 {
			r.Errorf("%+v, status %x", result, task.Status())
		}
	})
}

func TestTaskOverItsCPUsIsHeldBackAndStillEnds(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Skip("one CPU cannot be exceeded")
	}
	eachWay(t, func(r rig) {
		task := r.start(Limits{CPUs: 1}, `trap 'exit 7' TERM; for i in 1 2; do setsid perl -e '1 while 1' & done; echo; wait`)
		task.line()
		if task.throttle == nil {
			dir := task.cgroup.cpu.dir
			await(r.T, "both in the cgroup", func() bool { return len(strings.Fields(readText(dir+"/cgroup.procs"))) == 3 })
			if quota := readText(dir+"/cpu.max") + readText(dir+"/cpu.cfs_quota_us") + readText(dir+"/cpu.cfs_period_us"); fmt.Sprint(strings.Fields(quota)) != "[100000 100000]" {
				r.Errorf("its quota is %q", quota)
			}
		} else {
			// A busy machine may never give it two CPUs, so it is charged for them.
			task.throttle.adjust(time.Now(), time.Hour, nil)
			await(r.T, "all three stopped", func() bool { return countStopped(task.Task) == 3 })
		}
		if task.Stop(); task.Status().ExitStatus() != 7 || task.Wait().Killed != wire.Outcome_NONE {
			r.Errorf("status %x", task.Status())
		}
	})
}

func countStopped(t *Task) (stopped int) {
	for _, m := range t.Members() {
		if m.Stopped {
			stopped++
		}
	}
	return stopped
}

func TestThrottleKeepsATaskToItsShare(t *testing.T) {
	task := newRig(t, false).start(Limits{}, "read x")
	throttle := newThrottle(2, nil)
	var used time.Duration
	const looks, wanted = 1000, 8
	for look := range looks {
		if throttle.stopped == nil {
			used += wanted * watchPeriod
		}
		if look == looks/2 {
			// This look misses the task.
			throttle.adjust(throttle.looked, 0, nil)
		}
		throttle.adjust(throttle.looked.Add(watchPeriod), used, []proc.Member{{PID: task.Members()[0].PID}})
	}
	if cpus := float64(used) / float64(looks*watchPeriod); cpus < 1.98 || cpus > 2.02 {
		t.Errorf("it had %.2f CPUs", cpus)
	}
	if throttle.lift(); countStopped(task.Task) != 0 {
		t.Error("it was left stopped")
	}
}

func TestWarningReachesEveryProcess(t *testing.T) {
	r := newRig(t, false)
	const listener = `perl -e '$| = 1; $SIG{USR1} = sub { print "$_[0]\n" }; print "ready\n"; sleep 1 while 1'`
	task := r.start(Limits{}, "(setsid "+listener+" &); exec "+listener)
	heard := task.line() + task.line()
	// The clock starts once both are listening.
	task.limits.Time, task.limits.Warnings = time.Hour, []*wire.Warning{
		{Signal: uint32(syscall.SIGHUP), LeadNanos: int64(time.Minute)},
		{Signal: uint32(syscall.SIGUSR1), LeadNanos: int64(time.Hour - time.Millisecond)},
		{Signal: uint32(syscall.SIGKILL), LeadNanos: int64(time.Hour)},
	}
	go task.keepTime()
	if heard += task.line() + task.line(); heard != "readyreadyUSR1USR1" {
		t.Errorf("heard %q", heard)
	}
}

func TestUsageIncludesOrphansAndNotTheDaemon(t *testing.T) {
	r := newRig(t, false)
	ballast := []byte(strings.Repeat("a", 40*mib))
	if result := r.start(Limits{}, "true").Wait(); result.Peak <= 0 || result.Peak > 10*mib {
		t.Errorf("true: %+v", result)
	}
	runtime.KeepAlive(ballast)
	const burn = `1 until (times)[0] > 0.1; print "done\n";`
	task := r.start(Limits{}, "(setsid "+fmt.Sprintf(hold, 400, burn)+" &); (setsid "+fmt.Sprintf(hold, 1, burn+"sleep 100")+" &); read x")
	task.line()
	task.line()
	task.stdin.Close()
	if result := task.Wait(); result.CPU < 200*time.Millisecond || result.Peak < 400*mib || result.Peak > 450*mib {
		t.Errorf("%+v", result)
	}
}

func TestSweepRemovesWhatACrashLeft(t *testing.T) {
	r := newRig(t, true)
	task := r.start(Limits{Memory: 64 * mib, CPUs: 1}, "read x")
	if task.cgroup == nil {
		t.Skip("this process may not make cgroups")
	}
	if must(t, Sweep(t.TempDir())); r.leftovers() == nil {
		t.Error("another daemon's sweep removed them")
	}
	must(t, Sweep(r.dir))
	if <-task.Done(); r.leftovers() != nil {
		t.Errorf("left %v", r.leftovers())
	}
}
