package gridfield_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gridfield/client"
)

func TestRestoreBringsBackALostGroup(t *testing.T) {
	c := newCluster(t, 2, "--metas", "3")
	log := c.putLog(1<<20, 2)
	c.run("gf", "user", "add", "ann", "--profile", "ann.json")
	c.fails(1, []string{"only an admin"}, "env", "GF_CONFIG=ann.json", "gf", "backup", "saved")
	stop := c.makeDirectories()
	run := c.start("gfrun", "sh", "-c", atGate)
	c.awaitPIDs(1)
	before := c.run("gf", "ls", "/load")
	c.run("gf", "backup", "saved")
	c.same(c.run("stat", "-c", "%a", "saved"), "600\n")
	stop()
	c.openGate()
	run.finish(0)
	after := c.run("gf", "ls", "/load")
	c.fails(1, []string{"is running", "gf down"}, "gfd", "restore", "saved")

	// The nodes run on.
	c.kill("m1", "m2", "m3")
	c.run("sh", "-c", "rm -r cluster/m?")
	c.fails(1, []string{"no metadata server", "gfd restore"}, "gf", "up", "--dir", c.dir)
	c.run("gfd", "restore", "saved")
	c.restart()
	c.hasThreeMembers()
	if restored := c.run("gf", "ls", "/load"); !strings.HasPrefix(restored, before) || !strings.HasPrefix(after, restored) {
		t.Fatalf("the backup has %q, which is not between %q and %q", restored, before, after)
	}
	if job := c.lastJob(); job.State != client.JobCancelled {
		t.Fatalf("the job that was running is %s", job.State)
	}
	// The others got it all from m1's first snapshot.
	c.kill("m1")
	c.same(c.run("env", "GF_CONFIG=ann.json", "gf", "whoami"), "ann\n")
	c.same(c.run("gfrun", "cat", "gf:/a.log"), log)
}

func TestOldBackupDestroysNothing(t *testing.T) {
	c := newCluster(t, 2, "--metas", "3")
	log := c.putLog(1<<20, 2)
	c.run("gf", "backup", "saved")
	c.run("sh", "-c", "echo made later | gf put - /later")
	later := c.where("/later")[0]
	c.run("gf", "down")

	c.run("sh", "-c", "head -c -1 saved >short; cp saved flipped; printf X | dd of=flipped bs=1 seek=100 conv=notrunc; gf up --nodes 1 -- gf backup foreign")
	for file, complaint := range map[string]string{"short": "cut short", "flipped": "damaged", "a.log": "not a Gridfield backup", "foreign": "another cluster"} {
		c.fails(1, []string{complaint}, "gfd", "restore", file, "--dir", c.dir)
	}
	c.same(c.run("ls", c.dir), "env\nm1\nm2\nm3\nn1\nn2\nprofile.json\n")

	c.run("gfd", "restore", "--dir", c.dir+"/m2", "saved")
	if kept, _ := filepath.Glob(c.dir + "/m?.old-*/raft.db"); len(kept) != 3 {
		t.Fatalf("of three old logs, these are kept: %v", kept)
	}
	c.restart()
	c.hasThreeMembers()
	c.same(c.run("gf", "ls", "/"), "a.log\nhome\n")
	c.same(c.run("gf", "cat", "/a.log"), log)
	for _, node := range later.Nodes {
		c.await("the later file's bytes set aside", func() bool {
			kept, _ := os.ReadFile(filepath.Join(c.dir, node, "set-aside", later.ID))
			return string(kept) == "made later\n"
		})
	}
}

func TestOldBackupSparesWhatARetryPublished(t *testing.T) {
	c := newCluster(t, 2)
	log := c.putLog(1<<20, 2)
	c.fails(1, []string{"task 1"}, "gfrun", "-o", "/out", "-G", "/a.log", "sh", "-c", `[ $GF_RANK = 0 -o -e "$0" ] && cat`, c.path("gate"))
	c.run("gf", "backup", "old")
	c.openGate()
	c.run("sh", "-c", "gf retry last && gf wait last && gf backup new")
	kept := c.where("/out")[0]
	restore := func(file string) {
		c.run("gf", "down")
		c.run("gfd", "restore", "--dir", c.dir, file)
		c.restart()
	}

	restore("old")
	c.run("gf", "config", "set", "retry.keep", "1s")
	for _, node := range kept.Nodes {
		c.await("the first try's output set aside", func() bool {
			_, err := os.Stat(filepath.Join(c.dir, node, "set-aside", kept.ID))
			return err == nil
		})
	}
	restore("new")
	c.await("the output's return", func() bool { return c.replicas() == 8 })
	c.run("gf", "rep", "--wait", "/out")
	c.same(c.run("gf", "cat", "/out"), log)
}
