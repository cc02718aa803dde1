package gridfield_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gridfield/client"
	"gridfield/internal/session"
	"gridfield/torture/rig"
)

var newArchive = flag.String("write-cluster", "", "have TestWriteCluster write testdata/formats/`NAME`.tar.gz")

// archived is the time of day in the archives' clusters. It is long past, so their certificates have always needed a test's clock.
var archived = time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)

func TestWriteCluster(t *testing.T) {
	if *newArchive == "" {
		t.Skip("only with -write-cluster NAME")
	}
	c := &cluster{T: t}
	script, err := os.ReadFile("testdata/formats/write.sh")
	c.check(err)
	// Nothing of this machine gets into the archive.
	host := rack{t, rig.LANFor(t, rig.LANOptions{Hosts: []string{"head"}}, "gf", "gfrun", "gfd")}
	archive := host.on("head", rig.Root, string(script), time.Until(archived).String())
	file, err := os.OpenFile("testdata/formats/"+*newArchive+".tar.gz", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	c.check(err)
	c.check(errors.Join(errOf(file.WriteString(archive)), file.Close()))
}

// TestClustersOfEarlierVersionsOpen must pass with the archives as they are: users have such directories.
func TestClustersOfEarlierVersionsOpen(t *testing.T) {
	t.Parallel()
	archives, err := filepath.Glob("testdata/formats/*.tar.gz")
	if archives == nil {
		t.Fatalf("there is no archive: %v", err)
	}
	for _, archive := range archives {
		holdPort(t, archive)
		name := strings.TrimSuffix(filepath.Base(archive), ".tar.gz")
		t.Run(name+" as it is", func(t *testing.T) {
			c := unpack(t, archive)
			c.resume("lasting", "passing")
			c.lacks("cluster/m1/state.damaged")
			c.finishesItsJobs()
		})
		t.Run(name+" from its snapshot and log", func(t *testing.T) {
			c := unpack(t, archive)
			c.check(os.RemoveAll(c.path("cluster/m1/state")))
			c.resume("lasting", "passing")
			c.finishesItsJobs()
		})
		t.Run(name+" from its backup", func(t *testing.T) {
			c := unpack(t, archive)
			// That moves the server off its old port.
			c.restart()
			c.run("gf", "down")
			c.run("gfd", "restore", "backup")
			c.resume("lasting")
		})
	}
}

// unpack returns a copy of an archive's cluster, stopped, an hour after it was written.
func unpack(t *testing.T, archive string) *cluster {
	c := newStoppedCluster(t, map[string]time.Duration{"all": time.Until(archived.Add(time.Hour))})
	archive, err := filepath.Abs(archive)
	c.check(err)
	c.run("tar", "--no-same-owner", "-xpzf", archive)
	return c
}

// holdPort takes the port of an archive's server, unless something has. So it moves, and its copies do not race for that.
func holdPort(t *testing.T, archive string) {
	c := &cluster{T: t}
	var profile session.Profile
	text, err := exec.Command("tar", "-xzOf", archive, "cluster/profile.json").Output()
	c.check(errors.Join(err, json.Unmarshal(text, &profile)))
	if listener, err := net.Listen("tcp", profile.Servers[0]); err == nil {
		t.Cleanup(func() { listener.Close() })
	}
}

// resume starts the cluster, and checks it against the archive's sources and the answers in those directories.
func (c *cluster) resume(answers ...string) {
	c.restart()
	for _, dir := range answers {
		questions, _ := filepath.Glob(c.path(dir + "/*.sh"))
		if questions == nil {
			c.Fatalf("%s has no questions", dir)
		}
		for _, question := range questions {
			was, err := os.ReadFile(strings.TrimSuffix(question, ".sh") + ".out")
			c.check(err)
			if now := c.run("env", "TZ=UTC", "sh", "-e", question); !says([]byte(now), was) {
				c.Errorf("%sprinted\n%s\nand now\n%s", c.run("cat", question), was, now)
			}
		}
	}
	c.run("gf", "get", "-r", "/data", "got")
	c.run("diff", "-r", "source", "got")
	c.same(c.run("gfrun", "cat", "gf:/data/lines.log"), c.text("source/lines.log"))
	c.run("gf", "check", "--deep")
	c.flow("0 tasks ran", "--dir", "/flow")
	if nodes := query[[]client.Node](c, "nodes"); len(nodes) != 3 || nodes[2].Site != "west" || nodes[2].Slots != 3 {
		c.Errorf("the nodes are %+v", nodes)
	}

	c.same(c.run(c.withOldProfile("ann.json", "cat", "/lab/notes")...), "notes\n")
	c.fails(1, []string{"quota"}, c.withOldProfile("ann.json", "put", "source/lines.log", "/lab/")...)
	c.fails(1, []string{"no longer valid"}, c.withOldProfile("gone.json", "whoami")...)
}

// withOldProfile returns a command line for gf. Only the server's address is changed in the profile.
func (c *cluster) withOldProfile(name string, args ...string) []string {
	old, err := session.ReadProfile(c.path(name))
	c.check(err)
	owners, err := session.ReadProfile(c.profile())
	c.check(err)
	c.write("cluster/"+name, strings.Replace(c.text(name), old.Servers[0], owners.Servers[0], 1))
	return append([]string{"env", "GF_CONFIG=" + c.path("cluster/"+name), "gf"}, args...)
}

// finishesItsJobs needs all that they have kept, which a restore gives up.
func (c *cluster) finishesItsJobs() {
	c.run("gf", "retry", "3")
	c.run("gf", "release", "4")
	c.run("gf", "wait", "3-5")
	c.same(c.run("gf", "cat", "/retried")+c.run("gf", "logs", "4"), "0\n1\nshipped\nkept\n")
	c.same(c.run("gf", "logs", "5"), c.text("source/table.csv"))
}

// says reports whether an answer is the old one, byte for byte, but for fields that its JSON has gained.
func says(now, was []byte) bool {
	var nowFields, wasFields map[string]json.RawMessage
	var nowItems, wasItems []json.RawMessage
	switch {
	case bytes.Equal(now, was):
		return true
	case json.Unmarshal(now, &nowFields) == nil && json.Unmarshal(was, &wasFields) == nil:
		for name, value := range wasFields {
			if !says(nowFields[name], value) {
				return false
			}
		}
		return wasFields != nil
	case json.Unmarshal(now, &nowItems) == nil && json.Unmarshal(was, &wasItems) == nil:
		return slices.EqualFunc(nowItems, wasItems, func(now, was json.RawMessage) bool { return says(now, was) })
	}
	return false
}
