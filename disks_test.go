package gridfield_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gridfield/client"
)

func (c *cluster) useDisks(node string, disks ...string) {
	c.check(os.WriteFile(filepath.Join(c.dir, node, "gfd.toml"), []byte("disks = ['"+strings.Join(disks, "', '")+"']\n"), 0o600))
}

func replicasIn(disk string) []string {
	stored, _ := filepath.Glob(filepath.Join(disk, "fragments", "[0-9a-f][0-9a-f]*"))
	return stored
}

func TestDisksOnSeparateFilesystems(t *testing.T) {
	if os.Geteuid() != 0 || exec.Command("unshare", "--mount", "true").Run() != nil {
		t.Skip("mounting disks needs root")
	}
	t.Parallel()
	skipIfShort(t)
	script, err := filepath.Abs("testdata/disks.sh")
	if err != nil {
		t.Fatal(err)
	}
	for _, account := range []string{"root", "nobody"} {
		t.Run(account, func(t *testing.T) {
			t.Parallel()
			c := &cluster{T: t, work: t.TempDir()}
			c.run("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", script, account)
		})
	}
}

// This needs no root: its disks are directories of one filesystem.
func TestDisksAreAddedAndLost(t *testing.T) {
	c := newCluster(t, 2)
	a, b := t.TempDir(), t.TempDir()
	c.useDisks("n1", a, b)
	c.run("gf", "restart", "n1")
	// What is stored at once may share a disk.
	library, log := c.library(), ""
	for i := range 40 {
		part := makeLog(20_000 + i)
		c.check(errOf(library.Put(t.Context(), fmt.Sprintf("/parts/%02d", i), strings.NewReader(part), client.PutOptions{})))
		log += part
	}
	c.useDisks("n2", b)
	c.fails(1, []string{"n2", b, "another node"}, "gf", "restart", "n2")
	if len(replicasIn(a)) == 0 || len(replicasIn(a))+len(replicasIn(b)) != 40 {
		t.Fatalf("%d and %d replicas", len(replicasIn(a)), len(replicasIn(b)))
	}

	kept := replicasIn(a)
	c.check(os.Rename(b, b+".away"))
	c.run("gf", "restart", "n1")
	c.await("the lost replicas made again", func() bool { return len(replicasIn(a)) == 40 && query[client.Status](c, "status").UnderReplicated == 0 })
	if slices.ContainsFunc(kept, func(replica string) bool { return !slices.Contains(replicasIn(a), replica) }) {
		t.Error("the other disk lost replicas")
	}
	nodes := c.start("gf", "nodes")
	nodes.finish(0)
	nodes.said("n1", b, "not mounted")
	if said := c.start("gf", "doctor").finish(1); !strings.Contains(said, "a disk of n1 is out of service") {
		t.Errorf("gf doctor said: %s", said)
	}

	// It comes back with replicas that the node now has twice.
	c.check(os.Rename(b+".away", b))
	c.run("gf", "restart", "n1")
	c.same(c.run("gfrun", "cat", "gf:/parts"), log)
	c.run("gf", "rm", "-r", "/parts")
	c.await("every copy deleted", func() bool { return len(replicasIn(a))+len(replicasIn(b)) == 0 })
	c.same(fmt.Sprint(len(query[[]client.Node](c, "nodes")[0].Disks)), "2")
}
