package gridfield_test

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gridfield/client"
)

func TestOutputIsExactWhenDaemonsDie(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*cluster){
		"a node":              func(c *cluster) { c.kill("n2") },
		"a frozen node":       func(c *cluster) { c.signal("n2", syscall.SIGSTOP) },
		"a restarted node":    func(c *cluster) { c.kill("n2"); c.restart() },
		"the metadata server": func(c *cluster) { c.kill("m1"); c.restart() },
		"a relay": func(c *cluster) {
			nodes := query[[]client.Node](c, "nodes")
			c.kill(nodes[slices.IndexFunc(nodes, func(n client.Node) bool { return n.Parent != "" })].Parent)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 4, "--set", "tree.fanout=2", "--slots", "4")
			log := c.putLog(12<<20, 12)
			// Each task has printed part of its output when the fault comes.
			script := `head -c 300000 "$0"; ` + atGate + `tail -c +300001 "$0"`
			stored := c.start("gfrun", "-o", "/copy", "-I", "0-3", "sh", "-c", script, "gf:/a.log")
			c.awaitPIDs(4)
			printed := c.start("gfrun", "sh", "-c", script, "gf:/a.log")
			start := printed.read(200000)
			c.awaitPIDs(16)
			fault(c)
			c.openGate()
			c.same(start+printed.finish(0), log)
			stored.finish(0)
			c.same(c.run("gf", "cat", "/copy"), log[:c.where("/a.log")[4].Offset])
		})
	}
}

func TestOutputLostAfterItsTaskEndedIsMadeAgain(t *testing.T) {
	c := newCluster(t, 3)
	log := c.putLog(6<<20, 6)
	p := c.start("gfrun", "sh", "-c", `if [ $GF_RANK = 0 ]; then `+atGate+`fi; cat "$0"`, "gf:/a.log")
	c.awaitPIDs(1)
	c.await("the others finished", func() bool { return c.lastJob().TasksFinished == 5 })
	c.kill(c.lastJob().Tasks[1].Node)
	c.openGate()
	c.same(p.finish(0), log)
	if attempts := c.lastJob().Tasks[1].Attempts; attempts != 2 {
		t.Fatalf("task 1 ran %d times", attempts)
	}
}

func TestRerunThatDiffersIsNoSuccess(t *testing.T) {
	c := newCluster(t, 2)
	p := c.start("gfrun", "--array", "0", "sh", "-c", `echo attempt $GF_ATTEMPT; `+atGate)
	c.same(p.read(10), "attempt 1\n")
	c.kill(c.lastJob().Tasks[0].Node)
	c.same(p.finish(125), "")
	p.said("task 0", "something else when run again")
}

func TestLostRankFailsItsJobByName(t *testing.T) {
	c := newCluster(t, 2)
	p := c.start("gfrun", "-N", "2", "sh", "-c", atGate)
	pids := c.awaitPIDs(2)
	c.kill("n2")
	p.finish(125)
	p.said("node n2")
	c.awaitGone(pids)
}

// damages change a replica's file. They keep its time, as a disk's own faults do.
var damages = map[string]func(file *os.File) error{
	"a flipped byte": func(file *os.File) error {
		_, err := file.WriteAt([]byte{'#'}, 700_000)
		return err
	},
	"cut short": func(file *os.File) error { return file.Truncate(700_000) },
	"deleted":   func(file *os.File) error { return os.Remove(file.Name()) },
}

func (c *cluster) damage(replica string, how func(*os.File) error) {
	c.Helper()
	before, err := os.Stat(replica)
	c.check(err)
	c.check(os.Chmod(replica, 0o600))
	file, err := os.OpenFile(replica, os.O_RDWR, 0)
	c.check(err)
	c.check(file.Chmod(before.Mode()))
	c.check(how(file))
	c.check(file.Close())
	_ = os.Chtimes(replica, before.ModTime(), before.ModTime())
}

func TestDamagedReplicaIsSkippedAndReplaced(t *testing.T) {
	t.Parallel()
	for name, how := range damages {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3)
			log := c.putLog(3<<20, 3)
			for _, read := range [][]string{
				{"gf", "cat", "/a.log"}, {"gfrun", "cat", "gf:/a.log"}, {"gfrun", "-G", "/a.log", "cat"},
			} {
				f := c.where("/a.log")[1]
				replica := c.replica(f, f.Nodes[0])
				c.damage(replica, how)
				c.same(c.run(read...), log)
				c.await("the replica replaced", func() bool {
					healed, _ := os.ReadFile(replica)
					return string(healed) == log[f.Offset:f.Offset+f.Size] && slices.Equal(c.where("/a.log")[1].Nodes, []string{f.Nodes[1], f.Nodes[0]})
				})
			}
		})
	}
}

func TestNoGoodReplicaIsNeverASuccess(t *testing.T) {
	t.Parallel()
	for name, how := range damages {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 2)
			log := c.putLog(3<<20, 3)
			f := c.where("/a.log")[1]
			for _, node := range f.Nodes {
				c.damage(c.replica(f, node), how)
			}
			for _, read := range [][]string{{"gfrun", "-G", "/a.log", "cat"}, {"gfrun", "-N", "1", "cat", "gf:/a.log"}, {"gf", "cat", "/a.log"}} {
				p := c.start(read...)
				out := p.finish(map[string]int{"gf": 1, "gfrun": 125}[read[0]])
				p.said("fragment 1 of /a.log")
				if strings.Contains(out, "#") || read[0] == "gf" && !strings.HasPrefix(log, out) {
					t.Fatalf("%v printed wrong bytes", read)
				}
			}
			c.fails(1, []string{"fragment 1 of /a.log"}, "gf", "get", "/a.log", "a.log")
			c.same(c.run("cat", "a.log"), log)
			c.await("it counts as missing", func() bool { return query[client.Status](c, "status").Missing == 1 })
		})
	}
}

func TestTaskCannotChangeItsReplica(t *testing.T) {
	c := newCluster(t, 2)
	log := c.putLog(1<<20, 2)
	c.run("gfrun", "sh", "-c", `chmod u+w "$0"; echo spoiled >>"$0"; true`, "gf:/a.log")
	// Whether this fails depends on who runs the daemon.
	_ = c.start("gfrun", "-N", "2", "sh", "-c", `chmod u+w "$@"; for f; do echo spoiled >>"$f"; done`, "_", "gfparts:/a.log").Wait()
	for _, f := range c.where("/a.log") {
		for _, node := range f.Nodes {
			c.same(c.run("cat", c.replica(f, node)), log[f.Offset:f.Offset+f.Size])
		}
	}
}

func TestWholeFileThatChangesIsFetchedAgain(t *testing.T) {
	c := newCluster(t, 2)
	log := c.putLog(1<<20, 1)
	p := c.start("gfrun", "--array", "0", "sh", "-c", `echo "$0" >input; `+atGate+`cat "$0" >"$1"`, "gf:/a.log", "gfout:/copy")
	c.awaitPIDs(1)
	staged := strings.Replace(strings.TrimSpace(c.run("cat", "input")), "/inputs/", "/links/", 1)
	c.run("sh", "-c", `chmod u+w "$0" && echo spoiled >>"$0"`, staged)
	c.openGate()
	p.finish(0)
	c.same(c.run("gf", "cat", "/copy"), log)
}

func TestKilledClientPublishesNothing(t *testing.T) {
	c := newCluster(t, 2)
	log := c.putLog(1<<10, 1)
	p := c.start("gfrun", "-o", "/a.log", "sh", "-c", atGate+"echo new")
	c.awaitPIDs(1)
	p.signal(syscall.SIGKILL)
	p.finish(-1)
	c.run("gf", "status")
	c.openGate()
	c.await("the job over", func() bool { return c.lastJob().ExitCode != nil })
	c.same(c.run("gf", "cat", "/a.log"), log)
}

func TestAcknowledgedFilesOutliveEveryDaemon(t *testing.T) {
	c := newCluster(t, 3)
	log := c.putLog(2<<20, 5)
	c.run("gfrun", "-o", "/copy", "cat", "gf:/a.log")
	writer := c.start("sh", "-c", `i=0; while echo "file $i" | gf put - /many/$i; do echo $i; i=$((i + 1)); done`)
	acknowledged := writer.read(len("0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n"))
	c.kill("m1", "n1", "n2", "n3")
	acknowledged += writer.finish(0)
	c.restart()
	for name := range strings.FieldsSeq(acknowledged) {
		c.same(c.run("gf", "cat", "/many/"+name), "file "+name+"\n")
	}
	c.same(c.run("gf", "cat", "/a.log", "/copy"), log+log)
}

func TestInterruptedWriteLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(fmt.Sprint(signal), func(t *testing.T) {
			c := newCluster(t, 2)
			log := c.putLog(1<<20, 2)
			put := c.start("gf", "put", "--fragment-size", "1M", "-", "/a.log")
			_, err := io.WriteString(put.stdin, makeLog(3_500_000))
			c.check(err)
			run := c.start("gfrun", "-o", "/a.log", "--array", "0-2", "sh", "-c", `echo new; [ $GF_RANK != 0 ] || { `+atGate+`}`)
			c.awaitPIDs(1)
			c.await("part of both stored", func() bool { return c.lastJob().TasksFinished == 2 && c.replicas() >= 4+6+4 })
			for _, p := range []*process{put, run} {
				p.signal(signal)
				p.finish(map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGKILL: -1}[signal])
			}
			c.await("the new bytes collected", func() bool { return c.replicas() == 4 })
			c.same(c.run("gf", "cat", "/a.log"), log)
		})
	}
}

func TestPutGoesRoundANodeThatDies(t *testing.T) {
	c := newCluster(t, 3)
	log := makeLog(8 << 20)
	put := c.start("gf", "put", "--fragment-size", "2M", "-", "/a.log")
	_, err := io.WriteString(put.stdin, log[:1<<20])
	c.check(err)
	c.await("the first fragment begun", func() bool { return c.replicas() == 2 })
	c.kill("n2")
	_, err = io.WriteString(put.stdin, log[1<<20:])
	c.check(err)
	c.check(put.stdin.Close())
	put.finish(0)
	c.same(c.run("gf", "cat", "/a.log"), log)
	for _, f := range c.where("/a.log") {
		c.same(fmt.Sprint(slices.Sorted(slices.Values(f.Nodes))), "[n1 n3]")
	}

	// One copy is never enough, unless it was asked for.
	c.kill("n3")
	c.fails(1, []string{"n3"}, "gf", "put", "/etc/passwd", "/b")
	c.await("n3 down", func() bool { return query[client.Status](c, "status").NodesUp == 1 })
	c.run("gf", "put", "--copies", "1", "/etc/passwd", "/b")
}
