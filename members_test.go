package gridfield_test

import (
	"os"
	"testing"
)

func TestMembersChangeUnderLoad(t *testing.T) {
	c := newCluster(t, 2)
	c.fails(1, []string{"last metadata server"}, "gf", "meta", "rm", "m1")
	c.fails(1, []string{"no metadata server m7"}, "gf", "meta", "rm", "m7")
	c.run("gf", "user", "add", "ann", "--profile", "early.json")
	c.fails(1, []string{"only an admin"}, "env", "GF_CONFIG=early.json", "gf", "meta", "rm", "m1")
	stop := c.makeDirectories()
	// This job's client starts out knowing only m1, and so do the nodes.
	run := c.start("gfrun", "-N", "2", "sh", "-c", `echo $GF_RANK >>ran; `+atGate+`echo done`)
	c.awaitPIDs(2)

	c.run("gf", "up", "--metas", "3")
	c.hasThreeMembers()
	c.fails(1, []string{"has 3 metadata servers"}, "gf", "up", "--metas", "2")
	c.kill("m1")
	c.run("gf", "status")
	c.restart()
	c.same(c.run("env", "GF_CONFIG=early.json", "gf", "whoami"), "ann\n")

	leader := c.leadingMeta().Name
	c.run("gf", "meta", "rm", leader)
	c.await("the removed leader stopped", func() bool { return c.pid(leader) == 0 })
	c.run("gf", "up", "--metas", "3")
	// One that is removed while it is down does not hear of it.
	absent := c.followers()[0]
	c.kill(absent)
	c.run("gf", "meta", "rm", absent)
	c.restart()
	if members := c.metas(); len(members) != 2 || c.pid(leader)+c.pid(absent) != 0 {
		t.Fatalf("%s and %s were removed, but one runs or the members are %+v", leader, absent, members)
	}
	c.openGate()
	c.same(run.finish(0), "done\ndone\n")
	c.ranOnce(2)
	c.same(c.run("gfrun", "gf", "ls", "/home"), c.run("gf", "ls", "/home"))
	stop()
}

func TestWipedMemberJoinsAnew(t *testing.T) {
	c := newCluster(t, 2, "--metas", "3")
	log := c.putLog(1<<20, 2)
	c.kill("m1")
	c.check(os.RemoveAll(c.dir + "/m1"))
	c.restart()
	c.hasThreeMembers()

	c.run("gf", "down")
	c.check(os.Remove(c.dir + "/m2/raft.db"))
	c.restart()
	c.hasThreeMembers()

	// The two that were wiped are now the only majority.
	c.run("gf", "down")
	c.check(os.WriteFile(c.dir+"/m3/raft.db", []byte("junk"), 0o600))
	c.run("gf", "up")
	c.same(c.run("gf", "cat", "/a.log"), log)

	c.run("gf", "down")
	c.check(os.RemoveAll(c.dir + "/m1"))
	c.check(os.RemoveAll(c.dir + "/m3"))
	c.fails(1, []string{"no majority", "m1", "m3", "gfd restore"}, "gf", "up")
	if c.replicas() != 4 {
		t.Fatalf("%d replicas are left of 4", c.replicas())
	}
}
