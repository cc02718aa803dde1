package gridfield_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"gridfield/client"
	"gridfield/internal/daemondir"
)

// runLimited runs a script as a job's one task.
func (c *cluster) runLimited(job client.Job, script string) (task client.Task, stdout string) {
	c.Helper()
	library, err := client.FromProfile(c.profile())
	c.check(err)
	defer library.Close()
	var out strings.Builder
	job.Script, job.Dir, job.Env, job.Stdout, job.Stderr = []byte(script), c.work, os.Environ(), &out, &strings.Builder{}
	job.Finished = func(finished client.Task) { task = finished }
	_, err = library.Run(c.Context(), job)
	if c.check(err); task.ExitCode == nil {
		c.Fatalf("%s: no task finished", script)
	}
	return task, out.String()
}

func TestKilledTaskIsToldFromOneThatFailed(t *testing.T) {
	if _, err := exec.LookPath("perl"); err != nil {
		t.Skip("the tasks need perl")
	}
	const glutton = `perl -e '$x = "a" x 200e6; sleep 100'; exit 0`
	c := newCluster(t, 1, "--mem", "1G")
	node := daemondir.Dir(filepath.Join(c.dir, "n1"))
	for _, noCgroups := range []bool{false, true} {
		c.run("gf", "down", "--dir", c.dir)
		config, err := node.Config()
		if c.check(err); config.Memory != 1<<30 {
			t.Errorf("the node has %d bytes", config.Memory)
		}
		config.NoCgroups = noCgroups
		c.check(node.SetConfig(config))
		c.restart()

		task, cgroups := c.runLimited(client.Job{Memory: 64 << 20, OKExits: []int{137}}, "cat /proc/self/cgroup; "+glutton)
		c.same(fmt.Sprintln(task.Killed == client.MemoryLimit, *task.ExitCode, task.Reason), "true 137 it went over its memory limit of 64MiB\n")
		if noCgroups && strings.Contains(cgroups, "/gridfield-") {
			t.Errorf("it ran in %s", cgroups)
		}
	}
	task, _ := c.runLimited(client.Job{TimeLimit: 200 * time.Millisecond, OKExits: []int{143}}, "trap 'exit 0' TERM; sleep 100 & wait")
	c.same(fmt.Sprintln(task.Killed == client.TimeLimit, *task.ExitCode, task.Reason), "true 143 it ran past its time limit of 200ms\n")

	task, _ = c.runLimited(client.Job{Memory: 64 << 20, TimeLimit: time.Hour}, "kill -KILL $$")
	if task.Killed == client.MemoryLimit || task.Signal != int(syscall.SIGKILL) || task.CPUSeconds <= 0 || task.PeakMemory <= 0 {
		t.Errorf("%+v", task)
	}
}

func TestCgroupsOfACrashedNodeAreRemoved(t *testing.T) {
	c := newCluster(t, 1)
	_, cgroups := c.runLimited(client.Job{Memory: 64 << 20}, "cat /proc/self/cgroup")
	prefix := regexp.MustCompile(`gridfield-[0-9a-f]+-`).FindString(cgroups)
	if prefix == "" {
		t.Skip("the daemon may not make cgroups")
	}
	left := func() (dirs []string) {
		places, err := os.ReadFile(filepath.Join(c.dir, "n1", "cgroups"))
		c.check(err)
		for place := range strings.FieldsSeq(string(places)) {
			found, _ := filepath.Glob(filepath.Join(place, prefix+"[0-9]*"))
			dirs = append(dirs, found...)
		}
		return dirs
	}
	c.await("the first task's cgroup removed", func() bool { return left() == nil })

	p := c.start("gfrun", "--mem", "64M", "sh", "-c", "setsid sleep 100 & echo $! >pid.1; wait")
	pids := c.awaitPIDs(1)
	c.kill("n1")
	if left() == nil {
		t.Error("the task had no cgroup")
	}
	p.signal(syscall.SIGKILL)
	p.finish(-1)
	c.restart()
	c.awaitGone(pids)
	c.await("cgroups removed", func() bool { return left() == nil })
}
