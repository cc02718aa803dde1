package gridfield_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gridfield/client"
)

func (c *cluster) submit(args ...string) (id string) {
	c.Helper()
	return strings.TrimSpace(c.run(append([]string{"gf", "submit"}, args...)...))
}

func (c *cluster) awaitLogs(id, want string) {
	c.Helper()
	c.await("logs of "+strconv.Quote(want), func() bool { return c.run("gf", "logs", id) == want })
}

func sortLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

func TestLogsOutliveTheirNode(t *testing.T) {
	c := newCluster(t, 3)
	log := c.putLog(3<<20, 3)
	large, many := c.submit("cat", "gf:/a.log"), c.submit("--array", "1-300", "printenv", "GF_RANK")
	c.same(c.run("gf", "logs", "-f", many), c.run("seq", "300"))
	c.run("gf", "wait", large)
	c.kill(query[job](c, "job", large).Tasks[0].Node)
	c.same(c.run("gf", "logs", large), log)
	c.same(c.run("gf", "logs", many), c.run("seq", "300"))
}

func TestLogsOfRunningTasks(t *testing.T) {
	c := newCluster(t, 2)
	// More is written first than rides along with a task's report.
	start, script := c.run("seq", "30000"), `seq 30000; printf $GF_RANK; `+atGate+`echo " ends"`
	ordered := c.submit("--array", "0-1", "sh", "-c", script)
	ranks := c.submit("-N", "2", "--label", "sh", "-c", `printf "one\nt"; `+atGate+`echo wo`)
	inOrder, inLines := c.start("gf", "logs", "-f", ordered), c.start("gf", "logs", "-f", ranks)
	c.same(inOrder.read(len(start)+1), start+"0")
	c.same(sortLines(inLines.read(len("0: one\n1: one\n"))), "0: one\n1: one\n")
	c.awaitLogs(ordered, start+"0"+start+"1")

	c.openGate()
	c.same(inOrder.finish(0), " ends\n"+start+"1 ends\n")
	c.same(sortLines(inLines.finish(0)), "0: two\n1: two\n")
	c.same(inOrder.stderr.String()+inLines.stderr.String(), "")
}

func TestStreamedLogsDoNotWaitForTheFirstTask(t *testing.T) {
	c := newCluster(t, 2)
	id := c.submit("--array", "100-299", "--stream", "sh", "-c", `[ $GF_RANK != 100 ] || { `+atGate+`}; echo $GF_RANK`)
	logs, others := c.start("gf", "logs", "-f", id), c.run("seq", "101", "299")
	c.same(sortLines(logs.read(len(others))), others)
	c.openGate()
	c.same(logs.finish(0), "100\n")
}

func TestLogsFollowATaskWhoseNodeIsLost(t *testing.T) {
	c := newCluster(t, 1)
	follow := func(first string) *process {
		return c.start("gf", "logs", "-f", c.submit("sh", "-c", first+"; "+atGate+`echo " ends"`))
	}
	same, other := follow("printf same"), follow("printf try$GF_ATTEMPT")
	c.same(same.read(4)+other.read(4), "sametry1")
	c.awaitPIDs(2)
	c.kill("n1")
	c.restart()
	c.awaitPIDs(4)
	c.openGate()
	c.same(same.finish(0)+same.stderr.String(), " ends\n")
	c.same(other.finish(0), "\ntry2 ends\n")
	other.said("task 0 ran again")
	c.same(c.run("gf", "logs", "last"), "try2 ends\n")
}

func TestQueueSurvivesARestart(t *testing.T) {
	c := newCluster(t, 2)
	done := c.submit("sh", "-c", "echo 0 | tee -a ran")
	c.run("gf", "wait", done)
	c.run("gf", "queue", "set", "later", "--paused")
	held := c.submit("--hold", "sh", "-c", "echo 1 >>ran")
	c.submit("--after", held, "sh", "-c", "echo 2 >>ran")
	last := c.submit("--queue", "later", "--array", "3-9", "sh", "-c", "echo $GF_RANK >>ran")
	c.run("gf", "down")
	c.restart()
	c.same(c.run("gf", "logs", done)+c.run("cat", "ran"), "0\n0\n")
	c.run("gf", "release", held)
	c.run("gf", "queue", "set", "later", "--paused=false")
	c.run("gf", "wait", done+"-"+last)
	c.same(c.run("sort", "ran"), c.run("seq", "0", "9"))
}

func TestNoJobIsLostOrRunTwiceWithTheLeader(t *testing.T) {
	c := newCluster(t, 2, "--metas", "3")
	const count = 30
	gated := c.submit("--array", "100-102", "sh", "-c", "echo $GF_RANK | tee -a ran; "+atGate)
	waiting, logs := c.start("gf", "wait", gated), c.start("gf", "logs", "-f", gated)
	c.awaitPIDs(3)
	leader := c.leadingMeta().Name
	submitting := c.start("sh", "-c", `for i in $(seq $0); do gf submit sh -c "echo $i >>ran" || exit; done`, strconv.Itoa(count))
	ids := submitting.read(len("2\n3\n"))
	c.kill(leader)
	ids += submitting.finish(0)
	c.openGate()
	waiting.finish(0)
	c.same(logs.finish(0), "100\n101\n102\n")
	c.run(append([]string{"gf", "wait"}, strings.Fields(ids)...)...)
	c.same(fmt.Sprint(len(query[[]job](c, "jobs", "--all"))), fmt.Sprint(count+1))
	c.same(c.run("sort", "-n", "ran"), c.run("seq", strconv.Itoa(count))+"100\n101\n102\n")
}

func TestLeaderTakesOverAJobWhoseHostWasRemoved(t *testing.T) {
	skipIfShort(t)
	c := newCluster(t, 3)
	c.write("hosts", "n1\nn2\nn3\n")
	// The ranks are slow to die, so that the job is over but still live when the leader goes.
	id := c.submit("-H", "hosts", "--retries", "1", "sh", "-c", `trap "" TERM; `+atGate)
	c.await("the ranks", func() bool { return len(c.lastJob().Tasks) == 3 })
	c.lose("n2")
	c.run("gf", "node", "rm", "n2")
	c.await("the job's end", func() bool { return c.lastJob().State == "failed" })
	c.kill("m1")
	c.restart()
	c.fails(125, []string{"n2", "removed"}, "gf", "wait", id)
	c.openGate()
}

func TestMillionTasksAreSubmittedListedAndCancelled(t *testing.T) {
	c := newCluster(t, 1)
	id := c.submit("--array", "1-1000000", "--max-running", "1", "sh", "-c", "echo $GF_RANK; "+atGate)
	pids := c.awaitPIDs(1)
	if listed := query[[]job](c, "jobs"); len(listed) != 1 || listed[0].TaskCount != 1e6 || listed[0].TasksRunning != 1 || len(listed[0].Tasks) != 0 {
		t.Fatalf("listed %+v", listed)
	}
	if shown := c.lastJob(); len(shown.Tasks) != 1 || !shown.Tasks[0].Running {
		t.Fatalf("shown %+v", shown)
	}
	c.awaitLogs(id, "1\n")
	c.same(c.run("gfrun", "echo", "beside"), "beside\n")
	c.run("gf", "cancel", id)
	c.awaitGone(pids)
	c.fails(130, []string{"job " + id + " was cancelled"}, "gf", "wait", id)
	c.same(c.run("gf", "logs", "-f", id), "1\n")
}

func TestSetupIsItsOwnersAlone(t *testing.T) {
	c := newCluster(t, 1)
	account, err := user.Current()
	c.check(err)
	open := func(profile string) *client.Client {
		library, err := client.FromProfile(profile)
		c.check(err)
		t.Cleanup(func() { library.Close() })
		return library
	}
	for _, name := range []string{"ann", "bob"} {
		c.run("gf", "user", "add", name, "--profile", name+".json", "--allow-root", "--account", account.Username)
	}
	ann := open(c.path("ann.json"))
	info, err := ann.Submit(t.Context(), client.Job{Args: []string{"true"}, Env: append(os.Environ(), "KEY=secret"), Hold: true})
	c.check(err)
	if setup, err := ann.Setup(t.Context(), info.ID); err != nil || !slices.Contains(setup.Env, "KEY=secret") {
		t.Fatalf("its owner got %d variables, %v", len(setup.Env), err)
	}
	for _, other := range []*client.Client{open(c.path("bob.json")), open(c.profile())} {
		if _, err := other.Setup(t.Context(), info.ID); !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s got %v", other.User(), err)
		}
	}
}
