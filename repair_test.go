package gridfield_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gridfield/client"
)

func (c *cluster) status() client.Status { return query[client.Status](c, "status") }

func (c *cluster) node(name string) client.Node {
	nodes := query[[]client.Node](c, "nodes")
	return nodes[slices.IndexFunc(nodes, func(n client.Node) bool { return n.Name == name })]
}

// lose kills a node, and waits until it is known to be down.
func (c *cluster) lose(name string) {
	c.kill(name)
	c.await(name+" down", func() bool { return c.node(name).State == client.NodeDown })
}

// awaitCopies waits until every fragment of a file has that many copies on nodes that are up, on disk as in the catalogue.
func (c *cluster) awaitCopies(path string, copies int) {
	c.Helper()
	c.await(fmt.Sprint(copies, " copies of ", path), func() bool {
		return !slices.ContainsFunc(c.where(path), func(f client.Fragment) bool {
			return len(f.Nodes) != copies || slices.ContainsFunc(f.Nodes, func(node string) bool { return !exists(c.replica(f, node)) })
		})
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (c *cluster) holders(path string) (all []string) {
	for _, f := range c.where(path) {
		all = append(all, strings.Join(slices.Sorted(slices.Values(f.Nodes)), "+"))
	}
	return all
}

func (c *cluster) putSmallFiles(count int) {
	c.check(os.Mkdir(c.path("small"), 0o700))
	for i := range count {
		c.check(os.WriteFile(c.path(fmt.Sprint("small/", i)), fmt.Append(nil, "file ", i), 0o600))
	}
	c.run("gf", "put", "-r", "small", "/")
}

func (c *cluster) sameSmallFiles() {
	c.Helper()
	c.check(os.RemoveAll(c.path("back")))
	c.run("gf", "get", "-r", "/small", "back")
	c.run("diff", "-r", "small", "back")
}

func TestBlipCopiesNothingAndLossIsRepaired(t *testing.T) {
	c := newCluster(t, 4, "--set", "repair.delay=1h")
	log := c.putLog(6<<20, 12)
	c.putSmallFiles(600)
	before, files := c.holders("/a.log"), c.replicas()
	c.lose("n2")
	if c.status().UnderReplicated == 0 {
		t.Fatal("nothing counts as short of copies")
	}
	c.restart()
	if after := c.holders("/a.log"); !slices.Equal(after, before) || c.replicas() != files {
		t.Fatalf("a blip changed %d replicas on %v to %d on %v", files, before, c.replicas(), after)
	}

	c.run("gf", "config", "set", "repair.delay", "1s")
	c.lose("n2")
	c.await("repair", func() bool {
		c.same(c.run("gf", "cat", "/a.log"), log)
		return c.status().UnderReplicated == 0
	})
	c.awaitCopies("/a.log", 2)
	c.kill("n3")
	c.same(c.run("gf", "cat", "/a.log"), log)
	c.sameSmallFiles()

	c.restart()
	c.await("the extra copies trimmed", func() bool { return c.replicas() == files })
	c.run("gf", "check", "--deep")
}

// The rate gives a least time, which no load on the machine can shorten.
func TestRepairKeepsToItsRate(t *testing.T) {
	c := newCluster(t, 2, "--set", "copies=1", "--set", "repair.rate=1M")
	c.check(os.WriteFile(c.path("a.log"), []byte(makeLog(3<<20)), 0o600))
	c.run("gf", "put", "-n", "4", "--on", "n1", "a.log", "/")
	began := time.Now()
	c.run("gf", "rep", "--copies", "2", "--wait", "/a.log")
	if took := time.Since(began); took < 2*time.Second {
		t.Fatalf("3 MiB were copied in %v", took)
	}
	c.awaitCopies("/a.log", 2)
}

func TestSilentLossIsFoundAndRepaired(t *testing.T) {
	t.Parallel()
	for name, find := range map[string]func(*cluster){
		"by the scrub": func(c *cluster) { c.run("gf", "config", "set", "scrub.period", "1s") },
		"by a check": func(c *cluster) {
			shallow, deep := c.start("gf", "check").finish(1), c.start("gf", "check", "--deep", "/a.log").finish(1)
			if !strings.Contains(shallow, " 0  ") || strings.Contains(shallow, " 2  /a.log") || !strings.Contains(deep, "corrupt") {
				c.Fatalf("the checks found\n%s%s", shallow, deep)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3)
			log := c.putLog(3<<20, 3)
			fragments := c.where("/a.log")
			c.damage(c.replica(fragments[0], fragments[0].Nodes[1]), damages["deleted"])
			c.damage(c.replica(fragments[2], fragments[2].Nodes[1]), damages["a flipped byte"])
			find(c)
			c.await("every replica whole", func() bool {
				return !slices.ContainsFunc(fragments, func(f client.Fragment) bool {
					stored, _ := os.ReadFile(c.replica(f, f.Nodes[1]))
					return string(stored) != log[f.Offset:f.Offset+f.Size]
				})
			})
			c.awaitCopies("/a.log", 2)
			c.run("gf", "check", "--deep")
		})
	}
}

func TestReplicaLostWhileANodeWasDownIsMadeAgain(t *testing.T) {
	c := newCluster(t, 2)
	c.putLog(1<<20, 4)
	lost := c.replica(c.where("/a.log")[2], "n1")
	c.kill("n1")
	c.check(os.Remove(lost))
	c.restart()
	c.await("the replica back", func() bool { return exists(lost) })
}

func TestTrimmingKeepsTheCopyThatIsReallyGood(t *testing.T) {
	t.Parallel()
	for rotten := range 2 {
		t.Run(fmt.Sprint(rotten), func(t *testing.T) {
			c := newCluster(t, 2)
			log := c.putLog(1<<20, 1)
			f := c.where("/a.log")[0]
			c.damage(c.replica(f, f.Nodes[rotten]), damages["a flipped byte"])
			c.run("gf", "rep", "--copies", "1", "--wait", "/a.log")
			c.await("one replica left", func() bool { return c.replicas() == 1 })
			c.same(c.run("gf", "cat", "/a.log"), log)
		})
	}
}

func TestOnlyCopyThatIsPutBackIsTakenUp(t *testing.T) {
	c := newCluster(t, 2, "--set", "copies=1")
	log := c.putLog(1<<20, 1)
	f := c.where("/a.log")[0]
	c.check(os.Rename(c.replica(f, f.Nodes[0]), c.path("rescued")))
	c.start("gf", "check").finish(1)
	c.fails(1, []string{"fragment 0 of /a.log", "no good replica"}, "gf", "rep", "--wait", "/a.log")
	// It turns up on the other node, which the catalogue has never heard of.
	other := map[string]string{"n1": "n2", "n2": "n1"}[f.Nodes[0]]
	c.kill(other)
	c.check(os.Rename(c.path("rescued"), c.replica(f, other)))
	c.restart()
	c.awaitCopies("/a.log", 1)
	c.same(c.run("gf", "cat", "/a.log"), log)
}

func TestWipedNodeIsRefilled(t *testing.T) {
	t.Parallel()
	for _, wiped := range []string{"n2", "n2/fragments"} {
		t.Run(wiped, func(t *testing.T) {
			c := newCluster(t, 2, "--set", "repair.delay=1h")
			log := c.putLog(1<<20, 4)
			c.kill("n2")
			c.check(os.RemoveAll(filepath.Join(c.dir, wiped)))
			c.restart()
			c.awaitCopies("/a.log", 2)
			c.kill("n1")
			c.same(c.run("gf", "cat", "/a.log"), log)
		})
	}
}

func TestDiskOfAnotherClusterLosesNothing(t *testing.T) {
	c := newCluster(t, 1)
	log := c.putLog(1<<20, 4)
	c.await("the node has its mark", func() bool { return exists(filepath.Join(c.dir, "n1/fragments/mark")) })
	c.run("gf", "down")
	other := &cluster{T: t, work: c.work, dir: c.path("other")}
	t.Cleanup(func() { c.check(shutDown(other.dir)) })
	other.run("gf", "up", "--dir", other.dir, "--nodes", "1")
	other.run("gf", "down")
	carry := func(from, to *cluster) {
		for _, name := range []string{"n1/fragments", "n1/set-aside"} {
			c.check(os.RemoveAll(filepath.Join(to.dir, name)))
			_ = os.Rename(filepath.Join(from.dir, name), filepath.Join(to.dir, name))
		}
		to.restart()
	}
	carry(c, other)
	other.await("all set aside", func() bool { return other.node("n1").BytesSetAside == int64(len(log)) })
	other.run("gf", "down")
	carry(other, c)
	c.await("all back", func() bool {
		return c.replicas() == 4 && c.status().Missing == 0 && c.start("gf", "check").Wait() == nil
	})
	c.same(c.run("gf", "cat", "/a.log"), log)
}

func TestOldCopyOfTheMetadataDestroysNothing(t *testing.T) {
	c := newCluster(t, 2)
	c.run("gf", "put", "/etc/passwd", "/early")
	c.run("gf", "down")
	c.run("cp", "-a", "--sparse=always", "cluster/m1", "old")
	c.restart()
	log := c.putLog(1<<20, 4)
	swap := func(in, out string) {
		c.run("gf", "down")
		c.run("sh", "-c", `mv cluster/m1 "$1" && mv "$0" cluster/m1`, in, out)
		c.restart()
	}
	swap("old", "new")
	c.await("the later file set aside", func() bool { return c.node("n1").BytesSetAside+c.node("n2").BytesSetAside == 2*int64(len(log)) })
	c.run("gf", "cat", "/early")
	swap("new", "old")
	c.awaitCopies("/a.log", 2)
	c.same(c.run("gf", "cat", "/a.log"), log)
}

func TestFilesPutAlikeStayTogether(t *testing.T) {
	c := newCluster(t, 3, "--set", "repair.delay=0s")
	c.putLog(2<<20, 12)
	c.run("gf", "put", "--like", "/a.log", "a.log", "/b.log")
	c.run("gf", "put", "--like", "/b.log", "a.log", "/c.log")
	together := func(after string, files ...string) {
		t.Helper()
		for _, file := range files {
			c.awaitCopies(file, 2)
		}
		if first := c.holders(files[0]); slices.ContainsFunc(files, func(file string) bool { return !slices.Equal(c.holders(file), first) }) {
			t.Fatalf("after %s they are on %v, and the last on %v", after, first, c.holders(files[len(files)-1]))
		}
	}
	c.run("gf", "up", "--nodes", "6")
	c.run("gf", "rebalance")
	together("a rebalance", "/a.log", "/b.log", "/c.log")
	for _, n := range query[[]client.Node](c, "nodes") {
		if held := strings.Count(fmt.Sprint(c.holders("/a.log")), n.Name); held < 3 || held > 5 {
			t.Fatalf("%s has %d of 24 replicas", n.Name, held)
		}
	}
	c.run("gf", "drain", "--wait", "n1")
	together("a drain", "/a.log", "/b.log", "/c.log")
	c.run("gf", "rm", "/a.log")
	c.lose("n3")
	together("a repair", "/b.log", "/c.log")
}

func TestDrainWaitsForTasksAndDisturbsNoReader(t *testing.T) {
	c := newCluster(t, 3, "--set", "copies=1")
	log := c.putLog(12<<20, 6)
	reader := c.start("gf", "cat", "/a.log")
	start := reader.read(10)
	job := c.start("gfrun", "sh", "-c", atGate+`cat "$0"`, "gf:/a.log")
	c.awaitPIDs(6)
	drain := c.start("gf", "drain", "--wait", "n1", "n2")
	c.await("the replicas moved", func() bool { return c.node("n1").BytesUsed+c.node("n2").BytesUsed == 0 })
	c.same(string(c.node("n1").State), "draining")
	c.openGate()
	c.same(job.finish(0), log)
	c.same(start+reader.finish(0), log)
	drain.finish(0)
	c.same(c.run("gfrun", "--array", "0-3", "sh", "-c", "echo $GF_NODE"), "n3\nn3\nn3\nn3\n")
}

func TestRotUnderARunningTaskIsNoSuccess(t *testing.T) {
	c := newCluster(t, 2)
	log := c.putLog(1<<20, 1)
	// The first line shows that the input has passed its first check.
	p := c.start("gfrun", "sh", "-c", `echo checked; `+atGate+`cat "$0" >"$1"`, "gf:/a.log", "gfout:/copy")
	p.read(len("checked\n"))
	c.damage(c.replica(c.where("/a.log")[0], c.lastJob().Tasks[0].Node), damages["a flipped byte"])
	c.openGate()
	p.finish(0)
	c.same(c.run("gf", "cat", "/copy"), log)
}
