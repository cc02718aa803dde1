package gridfield_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gridfield/client"
	"gridfield/internal/address"
	"gridfield/internal/daemondir"
)

// permanent is a cluster that gfd init and gfd join have made, on loopback.
type permanent struct {
	*cluster
	serving map[string]*process
	// first is where its first metadata server listens.
	first string
}

func newPermanent(t *testing.T) *permanent {
	t.Parallel()
	c := &permanent{cluster: &cluster{T: t, work: t.TempDir()}, serving: map[string]*process{}}
	c.dir, c.first = c.work, c.freePorts()
	t.Cleanup(func() {
		for dir, p := range c.serving {
			if _ = p.Wait(); strings.Contains(p.stderr.String(), "\ngoroutine ") || strings.Contains(p.stderr.String(), "DATA RACE") {
				t.Errorf("%s crashed:\n%s", dir, &p.stderr)
			} else if t.Failed() {
				t.Logf("%s:\n%s", dir, &p.stderr)
			}
		}
	})
	c.run("gfd", "init", "--dir", "meta", "--listen", c.first, "--profile", c.profile())
	c.serve("meta")
	return c
}

// freePorts returns an address with room for gossip beside it, below the ports of "gf up".
func (c *permanent) freePorts() string {
	for {
		if a := (address.Address{Host: "127.0.0.1", Port: 10000 + 2*rand.IntN(5000)}); a.CheckFree(c.Context()) == nil {
			return a.String()
		}
	}
}

// serve returns when the daemon listens.
func (c *permanent) serve(dir string) {
	c.Helper()
	c.serving[dir] = c.start("gfd", "serve", "--dir", dir, "--tethered")
	c.await(dir+" started", func() bool { return c.pid(dir) != 0 || !alive(c.serving[dir].Process.Pid) })
	if strings.HasPrefix(dir, "meta") {
		c.await("a leader", func() bool { return c.start("gf", "meta").Wait() == nil })
	}
}

func (c *permanent) stop(dir string) {
	c.Helper()
	c.serving[dir].signal(syscall.SIGTERM)
	c.serving[dir].finish(0)
}

func (c *permanent) token(flags ...string) string {
	return strings.TrimSpace(c.run(append([]string{"gf", "token"}, flags...)...))
}

func joinArgs(token, name string, flags ...string) []string {
	return append([]string{"gfd", "join", token, "--dir", name, "--name", name, "--listen", "127.0.0.1:0"}, flags...)
}

func (c *permanent) awaitNodes(count int) (nodes []client.Node) {
	c.Helper()
	c.await(strconv.Itoa(count)+" nodes connected", func() bool {
		nodes = slices.DeleteFunc(query[[]client.Node](c.cluster, "nodes"), func(n client.Node) bool { return !n.Connected })
		return len(nodes) == count
	})
	return nodes
}

func (c *permanent) addNodes(names ...string) {
	token := c.token()
	for _, name := range names {
		c.run(joinArgs(token, name)...)
		c.serve(name)
	}
	c.awaitNodes(len(names))
}

func (c *permanent) absent(name string) {
	c.Helper()
	if _, err := os.Lstat(c.path(name)); err == nil {
		c.Fatalf("%s was left behind", name)
	}
}

func TestJoinedNodesRunTheMainJob(t *testing.T) {
	c := newPermanent(t)
	token, fixed := c.token(), c.freePorts()
	c.run(joinArgs(token, "a", "--slots", "3", "--site", "east", "--mem", "1G", "--listen", fixed)...)
	// From stdin, as a mail program has left it.
	p := c.start(joinArgs("-", "b")...)
	_, err := p.stdin.Write([]byte("\uFEFF" + token[:70] + "\r\n  " + token[70:] + "\r\n"))
	c.check(err)
	c.check(p.stdin.Close())
	p.finish(0)
	if nodes := query[[]client.Node](c.cluster, "nodes"); len(nodes) != 2 || nodes[0].State != "down" {
		t.Fatalf("nodes that have not started are listed as %+v", nodes)
	}
	c.serve("a")
	c.serve("b")
	if a := c.awaitNodes(2)[0]; a.Slots != 3 || a.Site != "east" || a.Memory != 1<<30 || a.Address != fixed {
		t.Fatalf("a is %+v", a)
	}
	log := c.putLog(100_000, 4)
	c.same(c.run("gfrun", "cat", "gf:/a.log"), log)
	c.same(c.run("gfrun", "-n", "1", "gf", "cat", "/a.log"), log)

	c.fails(1, []string{"in use by process"}, "gfd", "serve", "--dir", "a")
	c.stop("a")
	file := "a/" + daemondir.SettingsFile
	c.run("sed", "-i", "s/^slots = 3/slost = 5/", file)
	line, _, _ := strings.Cut(c.run("grep", "-n", "slost", file), ":")
	c.fails(1, []string{"gfd.toml:" + line + ":", "slost", "nearest is slots"}, "gfd", "serve", "--dir", "a")
	moved := c.freePorts()
	c.run("sed", "-i", "s/^slost/slots/; s/"+fixed+"/"+moved+"/", file)
	c.serve("a")
	c.await("a back", func() bool { a := c.awaitNodes(2)[0]; return a.Slots == 5 && a.Address == moved })
	c.same(c.run("gfrun", "cat", "gf:/a.log"), log)
}
