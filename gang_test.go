package gridfield_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// gangTask is a task with a child in its process group and an orphan in a session of its own. All ignore the SIGHUP
// that the kernel sends to some stopped orphans.
const gangTask = `trap '' HUP; trap 'echo >ended.$GF_JOB.$GF_RANK; exit' TERM
sleep 600 & child=$!
orphan=$(setsid sh -c 'echo $$; exec sleep 600 >&-' &)
echo $$ $child $orphan >>family.$GF_JOB; wait`

type gang struct {
	id   string
	pids []int
}

func newGangCluster(t *testing.T, quantum string, flags ...string) *cluster {
	return newCluster(t, 2, append(flags, "--set", "gang.quantum="+quantum)...)
}

func (c *cluster) submitGang(ranks int, flags ...string) string {
	return c.submit(slices.Concat([]string{"--gang", "-N", strconv.Itoa(ranks)}, flags, []string{"sh", "-c", gangTask})...)
}

func (c *cluster) awaitGang(id string, ranks int) gang {
	c.Helper()
	g := gang{id: id}
	c.await("job "+id+" started", func() bool {
		text, _ := os.ReadFile(c.path("family." + id))
		g.pids = nil
		for field := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(field)
			g.pids = append(g.pids, pid)
		}
		return len(g.pids) == 3*ranks
	})
	return g
}

func (c *cluster) startGang(ranks int, flags ...string) gang {
	return c.awaitGang(c.submitGang(ranks, flags...), ranks)
}

func isStopped(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Contains(string(stat), ") T ")
}

func (g gang) runs() bool {
	return !slices.ContainsFunc(g.pids, func(pid int) bool { return isStopped(pid) || !alive(pid) })
}

func (g gang) waits() bool {
	return !slices.ContainsFunc(g.pids, func(pid int) bool { return !isStopped(pid) })
}

// awaitTurns sees each slice twice, with every process of its jobs running and every other stopped.
func (c *cluster) awaitTurns(table ...[]gang) {
	c.Helper()
	for turn := range 2 * len(table) {
		c.await("the turn of job "+table[turn%len(table)][0].id, func() bool {
			for slice, gangs := range table {
				for _, g := range gangs {
					if due := slice == turn%len(table); due && !g.runs() || !due && !g.waits() {
						return false
					}
				}
			}
			return true
		})
	}
}

// holdOne makes the quantum so long that one of two jobs stays stopped.
func (c *cluster) holdOne(a, b gang) (running, held gang) {
	c.Helper()
	c.awaitTurns([]gang{a}, []gang{b})
	c.run("gf", "config", "set", "gang.quantum", "1h")
	// Orders arrive in turn, so a node that has started this job has the new timetable.
	c.run("gfrun", "-N", "2", "--ppn", "1", "true")
	c.await("one job held", func() bool {
		a, b = b, a
		return a.runs() && b.waits()
	})
	return a, b
}

func TestGangsTakeTurns(t *testing.T) {
	c := newGangCluster(t, "70ms")
	wide := c.startGang(4)
	left, right := c.startGang(2, "--ppn", "1"), c.startGang(2, "--ppn", "1")
	c.awaitTurns([]gang{wide}, []gang{left, right})

	c.run("gf", "cancel", wide.id)
	c.awaitGone(wide.pids)
	c.await("the others running", func() bool { return left.runs() && right.runs() })
	c.same(c.run("sh", "-c", "gfrun --gang -N 4 sh -c 'sleep 0.2; echo $GF_RANK' | sort"), "0\n1\n2\n3\n")
	c.same(c.run("gfrun", "--gang", "-N", "4", "--retries", "1", "sh", "-c", `[ $GF_RANK.$GF_ATTEMPT != 1.1 ]`), "")
	c.await("the others running again", func() bool { return left.runs() && right.runs() })
}

func TestGangAloneIsNeverStopped(t *testing.T) {
	c := newGangCluster(t, "5ms")
	c.same(c.run("gfrun", "--gang", "-N", "4", "sh", "-c", `trap 'echo continued' CONT; sleep 0.2`), "")
}

func TestGangsDoNotOversubscribeMemory(t *testing.T) {
	c := newGangCluster(t, "70ms", "--mem", "1G")
	first, second := c.startGang(4, "--mem", "200M"), c.startGang(4, "--mem", "200M")
	third := c.submitGang(4, "--mem", "200M")
	c.awaitTurns([]gang{first}, []gang{second})
	if state := query[job](c, "job", third).State; state != "queued" || exists(c.path("family."+third)) {
		t.Fatalf("a job for which there is no memory is %s", state)
	}
	c.run("gf", "cancel", first.id)
	c.awaitTurns([]gang{second}, []gang{c.awaitGang(third, 4)})
}

func TestStoppedGangCanBeCancelled(t *testing.T) {
	c := newGangCluster(t, "70ms", "--slots", "3")
	running, held := c.holdOne(c.startGang(4, "--ppn", "2"), c.startGang(4, "--ppn", "2"))
	c.run("gf", "cancel", held.id)
	c.awaitGone(held.pids)
	c.same(c.run("sh", "-c", "ls ended.* | cut -d. -f2 | uniq -c | xargs"), "4 "+held.id+"\n")
	c.await("the other running", running.runs)
}

func TestNoGangOutlivesItsDaemonStopped(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "stopped": syscall.SIGTERM} {
		t.Run(name, func(t *testing.T) {
			c := newGangCluster(t, "70ms", "--slots", "3")
			_, held := c.holdOne(c.startGang(4, "--ppn", "2"), c.startGang(4, "--ppn", "2"))
			c.signal("n1", signal)
			c.signal("n2", signal)
			c.awaitGone(held.pids)
		})
	}
}

func TestGangsTakeTurnsWithoutALeaderAndUnderTheNext(t *testing.T) {
	c := newGangCluster(t, "70ms", "--metas", "3")
	a, b := c.startGang(4), c.startGang(4)
	c.kill(c.leadingMeta().Name, c.followers()[0])
	c.awaitTurns([]gang{a}, []gang{b})
	c.restart()
	later := c.startGang(4)
	c.awaitTurns([]gang{a}, []gang{b}, []gang{later})
	c.run("gf", "cancel", a.id, later.id)
	c.awaitGone(slices.Concat(a.pids, later.pids))
	c.await("the last job running", b.runs)
}
