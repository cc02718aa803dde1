package gridfield_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gridfield/client"
	"gridfield/internal/address"
	"gridfield/internal/daemondir"
	"gridfield/internal/session"
	"gridfield/internal/wire"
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

const portPairs = 5000

var (
	// firstPair is random for the sake of other runs on this machine.
	firstPair  = rand.IntN(portPairs)
	pairsTaken atomic.Int64
)

// freePorts returns an address with room for gossip beside it, below the ports of "gf up". No two tests get the
// same one, since it is free until its daemon starts, and while that is stopped.
func (c *permanent) freePorts() string {
	for {
		if a := (address.Address{Host: "127.0.0.1", Port: 10000 + 2*((firstPair+int(pairsTaken.Add(1)))%portPairs)}); a.CheckFree(c.Context()) == nil {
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

func TestJoinRefusesBadInputAndLeavesNothing(t *testing.T) {
	c := newPermanent(t)
	token, brief := c.token(), c.token("--ttl", "1s")
	refused := func(code int, token string, flags []string, phrases ...string) {
		t.Helper()
		c.fails(code, phrases, joinArgs(token, "new", append([]string{"--dir", "deep/new"}, flags...)...)...)
		c.absent("deep")
	}
	c.run(joinArgs(token, "a")...)
	before := c.run("cat", "a/config.json", "a/gfd.toml")
	c.fails(1, []string{"already holds a", "gfd serve"}, joinArgs(token, "a")...)
	c.same(c.run("cat", "a/config.json", "a/gfd.toml"), before)

	refused(1, "hello", nil, "not a join token", "gf token")
	refused(1, token[:len(token)-9], nil, "cut short")
	refused(1, "gfjoin2"+token[7:], nil, "version 2", "version 1")
	refused(1, token, []string{"--name", "a"}, "a is in use", "gf node rm a")
	refused(1, token, []string{"--name", "meta1"}, "meta1 is in use")
	refused(1, token, []string{"--name", "A"}, "cannot name")
	refused(1, token, []string{"--listen", c.first}, c.first, "already in use")
	refused(1, token, []string{"--advertise", c.first}, "leader cannot reach", "something else")
	refused(1, token, []string{"--disk", "nowhere"}, "nowhere", "no such file")
	refused(1, token, []string{"--dir", "."}, "not empty")
	refused(2, token, []string{"--listen", "1.2.3"}, "--listen", "HOST:PORT")
	refused(2, token, []string{"--advertise", "0.0.0.0"}, "--advertise")
	refused(2, token, []string{"--site", "a b"}, "--site")
	refused(2, token, []string{"--mem", "lots"}, "mem", "size")
	refused(2, c.token("--meta"), []string{"--slots", "2"}, "for a metadata server")
	c.fails(1, []string{"30 days"}, "gf", "token", "--ttl", "9999h")
	c.fails(1, []string{"no daemon", "gfd join"}, "gfd", "serve", "--dir", "new")
	c.fails(1, []string{"already holds meta1"}, "gfd", "init", "--dir", "meta", "--profile", "second.json")
	c.fails(1, []string{"already in use"}, "gfd", "init", "--dir", "deep/meta", "--listen", c.first, "--profile", "second.json")
	c.fails(1, []string{"already there"}, "gfd", "init", "--dir", "deep/meta", "--listen", c.freePorts(), "--profile", c.profile())
	c.absent("deep")
	c.absent("second.json")

	expiring, err := session.ParseToken(brief)
	c.check(err)
	c.await("expiry", func() bool { return time.Now().After(expiring.Expires) })
	refused(1, brief, nil, "expired", "gf token")
	if nodes := query[[]client.Node](c.cluster, "nodes"); len(nodes) != 1 {
		t.Fatalf("refusals have left the nodes %+v", nodes)
	}

	c.stop("meta")
	refused(1, token, nil, "cannot reach", c.first, "refused")
	c.run("gfd", "init", "--dir", "meta-other", "--listen", c.first, "--profile", "other.json")
	c.check(os.Rename(c.path("other.json"), c.profile()))
	c.serve("meta-other")
	refused(1, token, nil, "another cluster's")
	c.fails(1, []string{"a node of another cluster"}, joinArgs(c.token(), "a")...)
}

func TestATokenCanOnlyEnrol(t *testing.T) {
	c := newPermanent(t)
	c.run("gf", "user", "add", "ann", "--profile", "ann.json")
	c.run("gf", "user", "add", "bea", "--admin", "--profile", "bea.json")
	c.fails(1, []string{"only an admin"}, "env", "GF_CONFIG=ann.json", "gf", "token")
	beas := c.run("env", "GF_CONFIG=bea.json", "gf", "token")
	c.run(joinArgs(beas, "a")...)
	c.run("gf", "user", "rm", "bea")
	c.fails(1, []string{"bea", "removed"}, joinArgs(beas, "b")...)

	node, err := daemondir.Dir(c.path("a")).Config()
	c.check(err)
	if node.Authority != nil {
		t.Fatal("a node was given the CA")
	}
	token, err := session.ParseToken(c.token())
	c.check(err)
	c.check(daemondir.WriteSecret(c.path("token.json"), token.Profile))
	for _, call := range []string{"ls /", "token", "token --meta", "user add eve --profile eve.json", "backup stolen", "meta rm meta1"} {
		c.fails(1, []string{"may not make this call"}, append([]string{"env", "GF_CONFIG=token.json", "gf"}, strings.Fields(call)...)...)
	}
	meta := token.Credentials.DialMeta(token.Profile.Servers, "")
	defer meta.Close()
	denied := func(call string, err error) {
		t.Helper()
		if !wire.IsKind(meta.Explain(err), wire.Fault_DENIED) {
			t.Errorf("%s: got %v, want a denial", call, err)
		}
	}
	_, err = meta.Join(t.Context(), &wire.Node{Address: c.first, Disk: "disk"})
	denied("joining with a token", err)
	_, err = meta.Group.TakeSeat(t.Context(), &wire.Member{Name: "meta1", Address: c.first})
	denied("a seat for a token", err)

	// Neither a client that ignores the expiry nor a connection from before it gets past the server.
	brief, err := session.ParseToken(c.token("--ttl", "3s"))
	c.check(err)
	held := brief.Credentials.DialMeta(brief.Profile.Servers, "")
	defer held.Close()
	_ = held.Connect(t.Context())
	c.await("expiry", func() bool { return time.Now().After(brief.Expires) })
	_, err = held.Group.Enrol(t.Context(), &wire.Applicant{Name: "late", Address: c.first})
	denied("enrolling after the expiry", err)
}

func TestOtherVersionsAreRefusedByName(t *testing.T) {
	c := newPermanent(t)
	text := c.token("--meta")
	token, err := session.ParseToken(text)
	c.check(err)
	meta := token.Credentials.DialMeta(token.Profile.Servers, "")
	defer meta.Close()
	for want, dialect := range map[string]*wire.Dialect{
		"this program (v99.0.0) speaks gf-tree/99, and the cluster": {Release: "v99.0.0", Protocols: []string{"gf-tree/99"}},
		"metadata in format 99, and the cluster":                    {Format: 99},
	} {
		_, err := meta.Group.Enrol(t.Context(), &wire.Applicant{Address: c.first, Dialect: dialect})
		if err = meta.Explain(err); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	// A stand-in for a server of a later release, which shares only the way to say so.
	c.stop("meta")
	config, err := daemondir.Dir(c.path("meta")).Config()
	c.check(err)
	creds, err := config.Profile.Credentials()
	c.check(err)
	later, err := creds.Listen(t.Context(), c.first)
	c.check(err)
	defer later.Close()
	later.Dialect = &wire.Dialect{Release: "v99.0.0", Protocols: []string{"gf-calls/99"}}
	go later.Serve(nil)
	both := []string{string(session.Calls), "meta1 (v99.0.0) gf-calls/99", "same release"}
	c.fails(1, both, "gfd", "join", text, "--dir", "new", "--listen", c.freePorts())
	c.absent("new")
	c.fails(1, both, "gf", "status")
}

func TestJoinedMetadataServersTakeOver(t *testing.T) {
	c := newPermanent(t)
	c.addNodes("a", "b")
	log, token := c.putLog(10_000, 2), c.token("--meta")
	// Both enrol before either starts, and still get different names.
	for _, dir := range []string{"meta2", "meta3"} {
		c.run("gfd", "join", token, "--dir", dir, "--listen", c.freePorts())
	}
	c.fails(1, []string{"meta2 is in use"}, "gfd", "join", token, "--dir", "new", "--listen", c.freePorts(), "--name", "meta2")
	c.serve("meta2")
	c.serve("meta3")
	c.await("three voters", func() bool {
		return len(slices.DeleteFunc(query[[]client.Meta](c.cluster, "meta"), func(m client.Meta) bool { return m.Joining })) == 3
	})
	c.kill("meta")
	// The admin's profile was written when there was one server.
	c.await("a new leader", func() bool { return c.start("gf", "meta").Wait() == nil })
	c.same(c.run("gfrun", "cat", "gf:/a.log"), log)
	c.run(joinArgs(c.token(), "c")...)
	c.serve("c")
	c.awaitNodes(3)
	c.run("gf", "meta", "rm", "meta1")
	c.run("gfd", "profile", "--dir", "meta3", "again.json")
	c.same(c.run("env", "GF_CONFIG=again.json", "gf", "cat", "/a.log"), log)
}

func TestAPermanentClusterIsRestoredAndMoved(t *testing.T) {
	c := newPermanent(t)
	c.addNodes("a", "b")
	log := c.putLog(10_000, 2)
	c.run("gf", "backup", "saved")
	c.fails(1, []string{"is running"}, "gfd", "restore", "saved", "--dir", "meta")
	c.fails(1, []string{"of a node"}, "gfd", "restore", "saved", "--dir", "a")
	c.run("sh", "-c", "echo '# a note' >>meta/gfd.toml")
	for _, lose := range []string{"true", "rm -r meta"} {
		c.run("gf", "mkdir", "/later")
		c.stop("meta")
		c.run("sh", "-c", lose)
		c.run("gfd", "restore", "saved", "--dir", "meta")
		c.run("sh", "-c", "[ '"+lose+"' != true ] || grep -q 'a note' meta/gfd.toml")
		c.serve("meta")
		c.awaitNodes(2)
		c.same(c.run("gfrun", "cat", "gf:/a.log"), log)
		c.fails(1, []string{"no such file"}, "gf", "stat", "/later")
	}

	// From a new address, the leader calls in the nodes that it can find. The others need a token.
	moved := c.freePorts()
	c.stop("a")
	c.stop("meta")
	c.run("sed", "-i", "s/"+c.first+"/"+moved+"/", "meta/gfd.toml")
	c.check(os.Remove(c.profile()))
	c.run("gfd", "profile", "--dir", "meta", c.profile())
	c.serve("meta")
	c.await("the new address", func() bool { return query[[]client.Meta](c.cluster, "meta")[0].Address == moved })
	c.awaitNodes(1)
	c.run("gfd", "join", c.token(), "--dir", "a")
	c.serve("a")
	c.awaitNodes(2)
	c.same(c.run("gfrun", "cat", "gf:/a.log"), log)
}
