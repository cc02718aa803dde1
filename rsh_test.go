package gridfield_test

import (
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func skipWithout(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("%s is not installed", program)
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestRshIsLikeRsh(t *testing.T) {
	c := newCluster(t, 2)
	c.same(c.run("gf", "rsh", "n2", "echo", "$GF_NODE", "gf:/x", "|", "tr", "n", "N"), "N2 gf:/x\n")
	c.same(c.run("gf", "rsh", "-2", "-ax", "-oBatchMode=yes", "-o", "A=b", "ann@n1", "-l", "ann", "-n", "cat; echo", "-l"), "-l\n")
	c.same(c.run("env", "HOME=/usr", "gf", "rsh", "n1", "pwd"), "/usr\n")
	c.fails(7, []string{"oops"}, "gf", "rsh", "n1", "echo oops >&2; exit 7")
	c.fails(255, []string{"n9"}, "gf", "rsh", "n9", "true")
	c.fails(255, []string{"name a command"}, "gf", "rsh", "n1")
	c.fails(255, []string{"no option -L"}, "gf", "rsh", "-L", "1:a:1", "n1", "true")
	c.fails(255, []string{"-l needs a value"}, "gf", "rsh", "n1", "-l")
	c.run("gf", "links", "bin")
	c.same(c.run(c.path("bin/gfrcmd"), "-n", "n1", "echo $GF_NODE"), "n1\n")
}

func TestRshHoldsAConversation(t *testing.T) {
	c := newCluster(t, 1)
	p := c.start("gf", "rsh", "n1", "cat")
	// The output comes first along the tree, and then from the node.
	for _, size := range []int{1, 3, 1 << 20, 1, 3} {
		said := string(noise(size))
		go func() { _, _ = io.WriteString(p.stdin, said) }()
		c.same(p.read(size), said)
	}
	c.check(p.stdin.Close())
	c.same(p.finish(0), "")
}

func TestRshNamesTheNodeThatItLost(t *testing.T) {
	c := newCluster(t, 2)
	p := c.start("gf", "rsh", "n2", "echo; cat")
	p.read(1)
	c.kill("n2")
	p.finish(255)
	p.said("n2")
}

func TestRsyncOverRsh(t *testing.T) {
	skipWithout(t, "rsync")
	c := newCluster(t, 1)
	data := noise(20 << 20)
	c.check(os.WriteFile(c.path("sent"), data, 0o600))
	c.run("rsync", "-a", "-e", "gf rsh", "sent", "ann@n1:"+c.path("there"))
	c.run("rsync", "-a", "-e", "gf rsh", "n1:"+c.path("there"), "back")
	back, err := os.ReadFile(c.path("back"))
	c.check(err)
	c.same(string(back), string(data))
}

func TestPdshOverRsh(t *testing.T) {
	skipWithout(t, "pdsh")
	c := newCluster(t, 2)
	out := c.run("pdsh", "-S", "-R", "exec", "-w", "n[1-2]", "gf", "rsh", "%h", "echo $GF_NODE")
	c.same(strings.Join(slices.Sorted(strings.Lines(out)), ""), "n1: n1\nn2: n2\n")
}
