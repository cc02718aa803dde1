package gridfield_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gridfield/client"
	"gridfield/internal/session"
)

// finding is a problem that gf doctor should report, with a phrase of each of its texts.
type finding struct {
	kind                 client.AilmentKind
	daemon, what, advice string
}

func (c *cluster) diagnoses(want ...finding) {
	c.Helper()
	c.diagnosesWith([]string{"gf", "doctor"}, want...)
}

// diagnosesWith waits until a doctor command finds just those problems, in that order.
func (c *cluster) diagnosesWith(command []string, want ...finding) {
	c.Helper()
	var found client.Diagnosis
	if !poll(func() bool {
		p := c.start(append(slices.Clone(command), "--json")...)
		c.check(json.NewDecoder(p.stdout).Decode(&found))
		p.finish(min(1, len(found.Problems)))
		return slices.EqualFunc(found.Problems, want, func(p client.Ailment, f finding) bool {
			return p.Kind == f.kind && p.Daemon == f.daemon && strings.Contains(p.What, f.what) && strings.Contains(p.Advice, f.advice)
		})
	}) {
		c.Fatalf("got %+v, want %+v", found.Problems, want)
	}
}

func TestDoctorNamesWhatIsDown(t *testing.T) {
	c := newCluster(t, 2, "--metas", "3")
	c.putLog(1000, 1)
	c.run("gf", "put", "--copies", "1", "--on", "n2", "a.log", "/lone")
	c.same(c.run("gf", "doctor"), "Nothing is wrong with the 5 daemons.\n")
	c.check(os.WriteFile(c.path("broken"), []byte("{"), 0o600))
	c.diagnosesWith([]string{"env", "GF_CONFIG=broken", "gf", "doctor"}, finding{client.BadProfile, "", "broken is not a profile", "GF_CONFIG"})
	c.diagnosesWith([]string{"env", "GF_CONFIG=absent", "gf", "doctor"}, finding{client.BadProfile, "", "no such file", "GF_CONFIG"})

	metas := query[[]client.Meta](c, "meta")
	followers := slices.DeleteFunc(metas, func(m client.Meta) bool { return m.Leader })
	c.kill("n2", followers[0].Name)
	c.diagnoses(finding{client.ServerDown, followers[0].Name, followers[0].Address, "start it"}, finding{client.NodeIsDown, "n2", "is down", "gf node rm n2"},
		finding{client.LostReplicas, "", "1 fragment has no good copy", "gf check"}, finding{client.LostReplicas, "", "1 fragment has too few", "gf check"})
	if out := c.start("gf", "doctor").finish(1); !strings.Contains(out, "\nnode: node n2, on ") || strings.Count(out, "\n  to do: ") != 4 {
		t.Errorf("gf doctor printed:\n%s", out)
	}
	c.kill(followers[1].Name)
	c.diagnoses(finding{client.NoMajority, "", followers[1].Name, "gfd restore"})
	c.run("gf", "down")
	c.diagnoses(slices.Repeat([]finding{{client.ServerDown, "", "connection refused", "gf up"}}, 3)...)
}

func TestDoctorNamesMixedVersions(t *testing.T) {
	skipIfShort(t)
	c := newCluster(t, 2)
	// Another release is this program, with another version in what Go recorded of its build.
	gfd, err := exec.LookPath("gfd")
	c.check(err)
	program, err := os.ReadFile(gfd)
	c.check(err)
	info, _ := debug.ReadBuildInfo()
	record, other := "mod\t"+info.Main.Path+"\t", "v"+strings.Repeat("9", len(info.Main.Version)-1)
	c.check(os.WriteFile(c.path("image"), bytes.ReplaceAll(program, []byte(record+info.Main.Version), []byte(record+other)), 0o600))
	// A file that this process has written may still be open in another test's child, and so could not be run.
	c.run("install", "image", "gfd")
	c.kill("n2")
	node := c.start("./gfd", "serve", "--dir", "cluster/n2")
	c.diagnoses(finding{client.MixedVersions, "", other + " on n2", "one version"})
	node.signal(syscall.SIGTERM)
	node.finish(0)

	c.check(os.WriteFile(c.path("image"), bytes.ReplaceAll(program, []byte(session.Calls), []byte("gf-calls/0")), 0o600))
	c.run("install", "image", "gf")
	c.diagnosesWith([]string{"./gf", "doctor"}, finding{client.MixedVersions, "", "speaks gf-calls/0", "cluster's release"})
}
