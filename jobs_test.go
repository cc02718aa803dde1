package gridfield_test

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gridfield/client"
)

func (c *cluster) allLocal(tasks int) {
	c.Helper()
	j := c.lastJob()
	if len(j.Tasks) != tasks || j.RemoteBytes != 0 || j.LocalBytes == 0 || slices.ContainsFunc(j.Tasks, func(t client.Task) bool { return !t.Local }) {
		c.Fatalf("want %d local tasks, got %+v", tasks, j)
	}
}

func TestTasksRunBesideTheirFragments(t *testing.T) {
	c := newCluster(t, 4, "--set", "locality.wait=10m")
	c.putLog(24<<20, 16)
	c.same(c.run("gfrun", "awk", "/ERROR/", "gf:/a.log"), c.run("awk", "/ERROR/", "a.log"))
	c.allLocal(16)

	c.run("gfrun", "-o", "/errors", "awk", "/ERROR/", "gf:/a.log")
	for i, task := range c.lastJob().Tasks {
		if nodes := c.where("/errors")[i].Nodes; len(nodes) != 2 || nodes[0] != task.Node {
			t.Fatalf("task %d ran on %s, and its output is on %v", i, task.Node, nodes)
		}
	}
	c.same(c.run("gfrun", "cut", "-d ", "-f3", "gf:/errors"), c.run("awk", "/ERROR/ { print $3 }", "a.log"))
	c.allLocal(16)
}

func TestLaunchesMakeNoHandshake(t *testing.T) {
	skipIfShort(t)
	c := newCluster(t, 63)
	for _, fanout := range []int{32, 2} {
		c.run("gf", "config", "set", "tree.fanout", strconv.Itoa(fanout))
		children := map[string]int{}
		for _, node := range query[[]client.Node](c, "nodes") {
			if children[node.Parent]++; children[node.Parent] > fanout || !node.Connected {
				t.Fatalf("at fan-out %d: %+v is child %d", fanout, node, children[node.Parent])
			}
		}
		// A relay's count of its children's handshakes reaches the leader with its next report.
		c.run("gfrun", "-N", "63", "true")
		before := query[client.Status](c, "status").Handshakes
		for range 3 {
			nodes := strings.Fields(c.run("gfrun", "-N", "63", "sh", "-c", "echo $GF_NODE"))
			if slices.Sort(nodes); len(slices.Compact(nodes)) != 63 {
				t.Fatalf("ran on %v", nodes)
			}
		}
		if after := query[client.Status](c, "status").Handshakes; after != before || before < 63 {
			t.Fatalf("at fan-out %d, handshakes went from %d to %d", fanout, before, after)
		}
	}
}

func TestLinesAreNeverTorn(t *testing.T) {
	c := newCluster(t, 4)
	// The long line passes every buffer on its way.
	p := c.start("gfrun", "-N", "8", "--label", "sh", "-c",
		`printf "first$GF_RANK "; `+atGate+`echo half; head -c 3000000 /dev/zero | tr '\0' $GF_RANK; echo`)
	c.awaitPIDs(8)
	c.openGate()
	var want []string
	for rank := range 8 {
		want = append(want, fmt.Sprintf("%d: first%[1]d half\n", rank), fmt.Sprintf("%d: %s\n", rank, strings.Repeat(strconv.Itoa(rank), 3000000)))
	}
	c.same(strings.Join(slices.Sorted(strings.Lines(p.finish(0))), ""), strings.Join(slices.Sorted(slices.Values(want)), ""))
}

func peakMemory(pid int) (kib int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &kib)
	return kib
}

func TestSlowReaderLosesNothingInBoundedMemory(t *testing.T) {
	skipIfShort(t)
	const each = 192 << 20
	c := newCluster(t, 2)
	// Nothing is read until the tasks that are not due have written everything.
	p := c.start("gfrun", "--array", "0-3", "sh", "-c", fmt.Sprintf(`yes $GF_RANK | head -c %d; echo $$ >pid.$GF_RANK`, each))
	c.awaitPIDs(3)
	for rank := range 4 {
		want := strings.Repeat(strconv.Itoa(rank)+"\n", 1<<19)
		for range each / len(want) {
			c.same(p.read(len(want)), want)
		}
		if rank == 2 {
			for _, pid := range []int{p.Process.Pid, c.pid("n1"), c.pid("n2")} {
				if kib := peakMemory(pid); kib == 0 || kib > each>>10 {
					t.Errorf("process %d took %d KiB", pid, kib)
				}
			}
		}
	}
	c.same(p.finish(0), "")
}

func TestClosedReaderEndsTheJobSilently(t *testing.T) {
	c := newCluster(t, 2)
	p := c.start("gfrun", "-N", "2", "sh", "-c", "echo $$ >pid.$GF_RANK; exec yes")
	c.same(p.read(2), "y\n")
	pids := c.awaitPIDs(2)
	c.check(p.stdout.Close())
	p.finish(141)
	c.same(p.stderr.String(), "")
	c.awaitGone(pids)
	c.same(string(c.lastJob().State), "cancelled")
}

func TestUnevenTasksSucceed(t *testing.T) {
	c := newCluster(t, 2)
	p := c.start("gfrun", "-N", "4", "sh", "-c", `[ $GF_RANK = 0 ] && exit; `+atGate+`echo done`)
	c.awaitPIDs(3)
	c.await("rank 0 finished", func() bool { return c.lastJob().TasksFinished == 1 })
	c.openGate()
	c.same(p.finish(0), "done\ndone\ndone\n")
}

// family starts three processes that outlive a careless kill.
const family = `sleep 999 & echo $! >pid.child; setsid sleep 999 & echo $! >pid.session; trap '' TERM; echo $$ >pid.task; wait; sleep 999`

func TestNoDescendantIsLeft(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*cluster, *process){
		"cancel": func(c *cluster, p *process) {
			c.run("gf", "cancel", "last")
			p.finish(130)
			p.said("job 1 was cancelled")
		},
		"Ctrl-C": func(_ *cluster, p *process) {
			p.signal(syscall.SIGINT)
			p.finish(130)
		},
		"node killed and restarted": func(c *cluster, p *process) {
			c.kill("n1")
			p.finish(125)
			p.said("n1")
			c.restart()
		},
		"node killed and cluster stopped": func(c *cluster, p *process) {
			c.kill("n1")
			p.finish(125)
			c.run("gf", "down", "--dir", c.dir)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 1)
			p := c.start("gfrun", "sh", "-c", family)
			pids := c.awaitPIDs(3)
			if end(c, p); slices.ContainsFunc(pids, alive) {
				t.Fatalf("of %v, some are alive", pids)
			}
			c.restart()
			c.awaitFreeSlots()
		})
	}
}

func TestKilledClientEndsItsTasks(t *testing.T) {
	c := newCluster(t, 1)
	p := c.start("gfrun", "sh", "-c", family)
	pids := c.awaitPIDs(3)
	p.signal(syscall.SIGKILL)
	c.awaitGone(pids)
	c.awaitFreeSlots()
	c.same(string(c.lastJob().State), "cancelled")
}

func TestFrozenNodeHoldsNobodyUp(t *testing.T) {
	c := newCluster(t, 2)
	p := c.start("gfrun", "-N", "2", "sh", "-c", atGate)
	pids := c.awaitPIDs(2)
	c.signal("n1", syscall.SIGSTOP)
	p.signal(syscall.SIGINT)
	c.await("the job cancelled", func() bool { return c.lastJob().State == client.JobCancelled })
	_ = p.Process.Signal(syscall.SIGINT)
	p.finish(130)
	if !slices.ContainsFunc(pids, alive) {
		t.Fatal("the frozen node's task ended, so the node was not frozen")
	}
	c.signal("n1", syscall.SIGCONT)
	c.awaitGone(pids)
	c.awaitFreeSlots()
}

func TestStdinReachesEveryAttemptOfRankZero(t *testing.T) {
	c := newCluster(t, 2)
	input := makeLog(3 << 20)
	p := c.start("gfrun", "-N", "2", "--retries", "1", "sh", "-c", `cat; [ $GF_ATTEMPT = 2 ]`)
	_, err := io.WriteString(p.stdin, input)
	c.check(err)
	c.check(p.stdin.Close())
	c.same(p.finish(0), input)

	talk := c.start("gfrun", "sh", "-c", `printf 'name? '; read name; echo "hello, $name"`)
	c.same(talk.read(6), "name? ")
	_, err = io.WriteString(talk.stdin, "grid\n")
	c.check(err)
	c.same(talk.finish(0), "hello, grid\n")
}

func TestJobKeepsTheVersionItOpened(t *testing.T) {
	c := newCluster(t, 2)
	log := c.putLog(1<<20, 12)
	p := c.start("gfrun", "sh", "-c", atGate+`cat "$0"`, "gf:/a.log")
	c.awaitPIDs(4)
	c.run("gf", "rm", "/a.log")
	c.openGate()
	c.same(p.finish(0), log)
	c.await("the bytes collected", func() bool { return c.replicas() == 0 })
}

func TestTaskProfileEndsWithItsTask(t *testing.T) {
	c := newCluster(t, 1)
	c.same(c.run("gfrun", "sh", "-c", `cp "$GF_CONFIG" kept.json; gf mkdir made; gf ls`), "made\n")
	c.fails(1, []string{"ended with it"}, "env", "GF_CONFIG=kept.json", "gf", "ls")
}

func TestPipelineOfJobsSharesOneSlot(t *testing.T) {
	c := newCluster(t, 1, "--slots", "1")
	log := c.putLog(24<<20, 2)
	// Whichever job has the slot first, it cannot finish without the other.
	for _, pipeline := range []string{
		`gfrun sh -c 'touch a; cat $0' gf:/a.log | { until [ -e a ]; do sleep 0.05; done; gfrun wc -c; }`,
		`{ until [ -e b ]; do sleep 0.05; done; gfrun cat gf:/a.log; } | gfrun sh -c 'touch b; wc -c'`,
	} {
		c.same(c.run("sh", "-c", pipeline), fmt.Sprintln(len(log)))
	}
}
