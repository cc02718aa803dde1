package gridfield_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gridfield/client"
	"gridfield/internal/daemon"
)

func (c *cluster) logged(daemon, phrase string) int {
	log, err := os.ReadFile(filepath.Join(c.dir, daemon, "log"))
	c.check(err)
	return strings.Count(string(log), phrase)
}

func (c *cluster) awaitRestarting(want int) {
	c.Helper()
	c.await(fmt.Sprint(want, " nodes restarting"), func() bool {
		return want == len(slices.DeleteFunc(query[[]client.Node](c, "nodes"), func(n client.Node) bool { return !n.Restarting }))
	})
}

// Every kind of job is under way, and has work left for the nodes that are back. The fan-out makes relays of the nodes.
func TestRollingRestartLosesNoJob(t *testing.T) {
	c := newCluster(t, 3, "--metas", "3", "--set", "repair.delay=1ms", "--set", "tree.fanout=2")
	const note = `echo $GF_JOB.$GF_RANK >>runs; `
	log := c.putLog(4<<20, 12)
	before := c.where("/a.log")
	ranks := c.start("gfrun", "-N", "3", "sh", "-c", note+atGate+"echo done")
	c.awaitPIDs(3)
	c.run("gf", "submit", "--array", "1-24", "sh", "-c", note+"sleep 0.1")
	queued := fmt.Sprint(c.lastJob().ID)
	stored := c.start("gfrun", "-o", "/b.log", "sh", "-c", note+`sleep 0.1; cat "$0"`, "gf:/a.log")
	printed := c.start("gfrun", "sh", "-c", note+`cat "$0"`, "gf:/a.log")

	restart := c.start("gf", "restart")
	c.awaitRestarting(1)
	c.openGate()
	c.same(printed.finish(0), log)
	back := strings.Fields(strings.ReplaceAll(restart.finish(0), " is back", ""))
	c.same(ranks.finish(0), "done\ndone\ndone\n")
	stored.finish(0)
	c.run("gf", "wait", queued)
	c.same(c.run("gf", "cat", "/b.log"), log)

	runs := strings.Fields(c.run("sort", "runs"))
	if want := 3 + 24 + 12 + 12; len(runs) != want || len(slices.Compact(slices.Clone(runs))) != want {
		t.Errorf("the tasks that ran: %v", runs)
	}
	if len(back) != 6 || !slices.Equal(back[3:], []string{"n1", "n2", "n3"}) || c.logged(back[2], "handed over") != 1 {
		t.Errorf("the order was %v", back)
	}
	for _, name := range back {
		if c.logged(name, "restarting") != 1 || c.logged(name, "a node is down") != 0 {
			t.Errorf("%s:\n%s", name, c.run("cat", filepath.Join(c.dir, name, "log")))
		}
	}
	c.same(fmt.Sprint(c.where("/a.log")), fmt.Sprint(before))
}

// A node waits for output that has yet to be read, and one that all jobs need still lets them finish.
func TestRestartWaitsAndCanBeInterrupted(t *testing.T) {
	c := newCluster(t, 1)
	outer := c.start("gfrun", "--cpus", "2", "sh", "-c", atGate+"gfrun head -c 3000000 /dev/zero")
	c.awaitPIDs(1)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		restart := c.start("gf", "restart", "n1")
		c.awaitRestarting(1)
		restart.signal(signal)
		_ = restart.Wait()
		c.awaitRestarting(0)
	}
	c.signal("n1", daemon.RestartSignal)
	c.awaitRestarting(1)
	restart := c.start("sh", "-c", "gf restart n1 2>&1")
	c.same(restart.read(len("n1: waiting for 1 task, of job 1\n")), "n1: waiting for 1 task, of job 1\n")
	later := c.start("gfrun", "grep", "-c", "restarting", filepath.Join(c.dir, "n1", "log"))
	c.openGate()
	c.same(outer.finish(0), string(make([]byte, 3000000)))
	restart.finish(0)
	c.same(later.finish(0), "1\n")

	// A lone metadata server only pauses.
	c.check(os.Remove(c.path("gate")))
	job := c.start("gfrun", "sh", "-c", atGate+"echo $GF_ATTEMPT")
	c.awaitPIDs(2)
	c.same(c.run("gf", "restart", "m1"), "m1 is back\n")
	c.openGate()
	c.same(job.finish(0), "1\n")

	c.fails(1, []string{"no node or metadata server", "n9"}, "gf", "restart", "n1", "n9")
	c.run("gf", "user", "add", "guest", "--profile", "guest.json")
	c.fails(1, []string{"only an admin"}, "env", "GF_CONFIG=guest.json", "gf", "restart")
}

func TestRestartRunsTheProgramOnTheDiskOnlyIfItCanTakeOver(t *testing.T) {
	c := newCluster(t, 1)
	gfd, err := exec.LookPath("gfd")
	c.check(err)
	c.kill("n1")
	dir := filepath.Join(c.dir, "n1")
	c.check(os.Symlink(gfd, c.path("gfd")))
	c.start("sh", "-c", `PATH=$PWD:$PATH exec gfd serve --dir "$0" 2>>"$0/log"`, dir)
	c.await("n1 back", func() bool { n := query[[]client.Node](c, "nodes")[0]; return n.Connected && n.PID == c.pid("n1") })
	install := func(script string) {
		c.run("sh", "-c", `printf '#!/bin/sh\n%s\n' "$0" >new && chmod +x new && mv new gfd`, script)
	}

	install("echo gfd: broken build; exit 1")
	c.fails(1, []string{"cannot restart n1", "keeps running", "broken build"}, "gf", "restart", "n1")
	install(`echo "$1" >>` + c.path("ran") + `; exec ` + gfd + ` "$@"`)
	c.check(os.WriteFile(filepath.Join(dir, "gfd.toml"), []byte("slot = 5\n"), 0o600))
	c.fails(1, []string{"keeps running", "gfd.toml", "slot"}, "gf", "restart", "n1")
	c.same(c.run("gfrun", "echo", "still"), "still\n")

	c.check(os.WriteFile(filepath.Join(dir, "gfd.toml"), []byte("slots = 5\n"), 0o600))
	pid := c.pid("n1")
	c.run("gf", "restart", "n1")
	c.same(c.run("cat", "ran"), "check\ncheck\nserve\n")
	if n := query[[]client.Node](c, "nodes")[0]; n.Slots != 5 || n.PID != pid || c.pid("n1") != pid {
		t.Errorf("process %d became %+v", pid, n)
	}
}

func TestLeaderHandsOverWhenStopped(t *testing.T) {
	c := newCluster(t, 1, "--metas", "3")
	leader := query[client.Status](c, "status").Leader
	c.signal(leader, syscall.SIGTERM)
	c.await("leader gone", func() bool { return c.pid(leader) == 0 })
	heir := query[client.Status](c, "status").Leader
	if c.logged(leader, "handed over the lead") != 1 || heir == leader {
		t.Errorf("%s leads after:\n%s", heir, c.run("cat", filepath.Join(c.dir, leader, "log")))
	}
	if !testing.Short() {
		c.fails(1, []string{"no majority", leader}, "sh", "-c", "gf restart "+heir+" 2>said; code=$?; tail -1 said >&2; exit $code")
	}
}

func TestRestartWaitsForMPI(t *testing.T) {
	c := newMPICluster(t, mishap, 3, "--metas", "3", "--set", "tree.fanout=2")
	run := c.start("gfrun", "-N", "4", "./mishap", "none")
	c.awaitPIDs(4)
	restart := c.start("gf", "restart", "--at-once", "2")
	c.awaitRestarting(2)
	// This one needs every slot, so it waits for nodes that are out of work, and is not refused.
	all := c.start("gfrun", "-N", "6", "./mishap", "none")
	c.openGate()
	c.same(run.finish(0), "6\n")
	c.same(all.finish(0), "15\n")
	restart.finish(0)
	for _, id := range []string{"1", "2"} {
		if tasks := query[job](c, "job", id).Tasks; slices.ContainsFunc(tasks, func(t client.Task) bool { return t.Attempts != 1 }) {
			t.Errorf("job %s: %+v", id, tasks)
		}
	}
}

// The reader holds the only node, and cannot end before a writer that came too late for a slot.
func TestRestartLetsAPipelineFinish(t *testing.T) {
	skipIfShort(t)
	c := newCluster(t, 1)
	pipeline := c.start("sh", "-c", `(`+atGate+`gfrun echo through) | gfrun sh -c 'echo $$ >pid.reader; cat'`)
	c.awaitPIDs(2)
	restart := c.start("gf", "restart", "n1")
	c.awaitRestarting(1)
	c.openGate()
	c.same(pipeline.finish(0), "through\n")
	restart.finish(0)
}
