package gridfield_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gridfield/client"
)

// twoSites has n1 and n2 in site a, and n3 in site b.
var twoSites = []string{"--sites", "a=2,b=1"}

func (c *cluster) subjobStates(id string) string {
	var states []string
	for _, sub := range query[struct{ Subjobs []client.SubjobInfo }](c, "job", id).Subjobs {
		states = append(states, strings.TrimSpace(string(sub.State)+" "+string(sub.Killed)))
	}
	return strings.Join(states, ", ")
}

func (c *cluster) awaitSubjobs(id, states string) {
	c.Helper()
	c.await("subjobs "+states, func() bool { return c.subjobStates(id) == states })
}

func (c *cluster) submitRequest(text string, flags ...string) (id string) {
	c.write("job.rsl", text)
	return strings.TrimSpace(c.run(append([]string{"gf", "submit", "--rsl", "job.rsl"}, flags...)...))
}

func (c *cluster) lacks(name string) {
	c.Helper()
	if _, err := os.Stat(c.path(name)); !errors.Is(err, fs.ErrNotExist) {
		c.Fatalf("%s is there: %v", name, err)
	}
}

func TestPiOverTwoSites(t *testing.T) {
	c := newMPICluster(t, []string{"examples/mpi/pi.c"}, 3, twoSites...)
	request, err := filepath.Abs("examples/mpi/pi.rsl")
	c.check(err)
	c.same(c.run("gfrun", "--rsl", request), "4 ranks in 2 sites: pi is 3.1415926536\n")
}

func TestRanksLearnTheirSiteAndNode(t *testing.T) {
	c := newCluster(t, 3, twoSites...)
	c.write("show", `echo $PMI_RANK $GF_SUBJOB $GF_SITE $GF_SITE_INDEX:$GF_SITE_RANK/$GF_SITE_SIZE $GF_NODE_INDEX:$GF_LOCAL_RANK/$GF_LOCAL_SIZE`)
	c.write("job.rsl", `+(&(resourceManagerContact=b)(executable=sh)(arguments=show))
		(&(resourceManagerContact=a)(executable=sh)(arguments=show)(count=4)(hostCount=2))
		(&(executable=sh)(arguments=show))`)
	c.same(c.run("sh", "-c", "gfrun --rsl job.rsl | sort"), `0 0 b 0:0/2 0:0/2
1 1 a 1:0/4 1:0/2
2 1 a 1:1/4 1:1/2
3 1 a 1:2/4 2:0/2
4 1 a 1:3/4 2:1/2
5 2 b 0:1/2 0:1/2
`)
}

const touchInA = `+(&(resourceManagerContact=a)(count=4)(executable=touch)(arguments=started))`

func TestNoSubjobStartsUntilAllCan(t *testing.T) {
	c := newCluster(t, 3, append(twoSites, "--metas", "3")...)
	c.write("job.rsl", touchInA+`(&(resourceManagerContact=b)(executable=/no/such/program))`)
	c.fails(127, []string{"task 4 on n3", "/no/such/program"}, "gfrun", "--rsl", "job.rsl")
	c.same(c.subjobStates("last"), "stopped, failed")
	c.lacks("started")

	c.awaitFreeSlots()
	// A lease on the program makes the node wait to open it, as a slow disk would.
	c.run("sh", "-c", "echo '#!/bin/sh' >slow && chmod +x slow")
	id := c.submitRequest(touchInA+`(&(resourceManagerContact=b)(executable="`+c.path("slow")+`"))`, "--hold")
	slow, err := os.Open(c.path("slow"))
	c.check(err)
	defer slow.Close()
	if _, err := unix.FcntlInt(slow.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		t.Skipf("the filesystem has no leases: %v", err)
	}
	c.run("gf", "release", id)
	c.awaitSubjobs(id, "ready, preparing")
	c.lacks("started")
	// The next leader opens the gate.
	c.kill(c.leadingMeta().Name)
	_, err = unix.FcntlInt(slow.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	c.check(err)
	c.run("gf", "wait", id)
	c.same(c.subjobStates(id), "done, done")
	c.run("test", "-e", "started")
}

func TestFullSiteDoesNotHoldTheOther(t *testing.T) {
	c := newCluster(t, 3, twoSites...)
	c.run("gf", "submit", "--site", "b", "sh", "-c", atGate)
	c.awaitPIDs(1)
	id := c.submitRequest(touchInA + `(&(resourceManagerContact=b)(count=2)(executable=true))`)
	if why := c.run("gf", "why", id); !strings.Contains(why, "subjob 1 in site b") {
		t.Errorf("it waits because %s", why)
	}
	c.run("sh", "-c", "gf wait $(gf submit --site a -N 4 true)")
	c.same(c.subjobStates(id), "queued, queued")
	c.lacks("started")
	c.openGate()
	c.run("gf", "wait", id)
}

func TestLoneRankRunsAgainOnlyInItsSite(t *testing.T) {
	c := newCluster(t, 4, "--sites", "a=2,b=2")
	c.run("gf", "submit", "--site", "a", "-N", "2", "--ppn", "2", "sh", "-c", atGate)
	c.awaitPIDs(2)
	// The first choice cannot start a task.
	tasks := filepath.Join(c.dir, "n3", "tasks")
	c.check(os.RemoveAll(tasks))
	c.check(os.WriteFile(tasks, nil, 0o600))
	c.write("job.rsl", `&(resourceManagerContact=b)(executable=sh)(arguments=-c 'echo $GF_NODE $GF_ATTEMPT')`)
	c.same(c.run("gfrun", "--rsl", "job.rsl"), "n4 2\n")
}

func TestEachSubjobHasItsOwnLimits(t *testing.T) {
	if _, err := exec.LookPath("perl"); err != nil {
		t.Skip("the tasks need perl")
	}
	c := newCluster(t, 3, append(twoSites, "--mem", "1G")...)
	// The second starts to eat once the first has had its fill.
	const eater = `(&(resourceManagerContact=%s)(maxMemory=%d)(executable=perl)
		(arguments=-e 'select $_, $_, $_, 0.05 until -e "%s"; $n = 8e7; $x = "a" x $n; mkdir "fed"; sleep 1000'))`
	c.write("job.rsl", "+"+fmt.Sprintf(eater, "a", 512, ".")+fmt.Sprintf(eater, "b", 32, "fed"))
	c.fails(137, []string{"task 1", "memory limit of 32MiB"}, "gfrun", "--rsl", "job.rsl")
	c.same(c.subjobStates("last"), "stopped, failed memory")

	sleep := []string{"sleep", "1000"}
	info, err := c.library().Run(t.Context(), client.Job{
		Env: os.Environ(), TimeLimit: time.Hour,
		Subjobs: []client.Subjob{{Args: sleep, Site: "a", TimeLimit: 100 * time.Millisecond}, {Args: sleep, Site: "b"}},
	})
	c.check(err)
	c.same(fmt.Sprintln(*info.ExitCode, c.subjobStates("last")), "143 failed time, stopped\n")

	for _, job := range []client.Job{
		{Args: sleep, Subjobs: []client.Subjob{{Args: sleep}}},
		{Subjobs: []client.Subjob{{}}},
		{Subjobs: []client.Subjob{{Args: sleep, Ranks: -1}}},
		{Subjobs: []client.Subjob{{Args: sleep, Dir: "relative"}}},
		{Subjobs: []client.Subjob{{Args: sleep}}, Array: []client.Range{{First: 1, Last: 2}}},
	} {
		if _, err := c.library().Submit(t.Context(), job); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("%+v: got %v", job, err)
		}
	}
}
