package gridfield_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gridfield/client"
	"gridfield/internal/daemondir"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

var (
	certificateLife = flag.Duration("certificate-life", 9*time.Second, "the life of certificates in TestCertificatesRenewDuringAJob")
	renewalJob      = flag.Duration("renewal-job", 10*time.Second, "how long its job runs")
)

const day = 24 * time.Hour

func (c *cluster) expiry(profile session.Profile, err error) time.Time {
	c.Helper()
	c.check(err)
	creds, err := profile.Credentials()
	c.check(err)
	return creds.Expires()
}

// savedExpiries returns the ends of the certificates in the daemons' configs.
func (c *cluster) savedExpiries(daemons ...string) (ends []time.Time) {
	for _, name := range daemons {
		config, err := daemondir.Dir(filepath.Join(c.dir, name)).Config()
		if ends = append(ends, c.expiry(config.Profile, err)); config.TaskProfile != nil {
			ends = append(ends, c.expiry(*config.TaskProfile, nil))
		}
	}
	return ends
}

func TestCertificatesRenewDuringAJob(t *testing.T) {
	skipIfShort(t)
	daemons := []string{"m1", "m2", "m3", "n1", "n2"}
	pids := func(c *cluster) (all []int) {
		for _, name := range daemons {
			all = append(all, c.pid(name))
		}
		return all
	}
	c := newCluster(t, 2, "--metas", "3")
	log := c.putLog(100_000, 2)
	c.run("gf", "config", "set", "certificate.life", certificateLife.String())
	c.await("short certificates", func() bool {
		return time.Until(slices.MaxFunc(c.savedExpiries(daemons...), time.Time.Compare)) <= *certificateLife
	})
	// Each task ends with new connections, to the leader and to the nodes, after its first certificate has expired.
	job := c.start("gfrun", "-N", "4", "sh", "-c", atGate+"gf cat /a.log | wc -c")
	c.awaitPIDs(4)
	before, began := pids(c), time.Now()
	first := slices.MaxFunc(append(c.savedExpiries(daemons...), c.expiry(session.ReadProfile(c.profile()))), time.Time.Compare)
	// A starved machine may hold an election, which makes handshakes even if the same server wins.
	term := func() string {
		_, metrics := c.scrape("m1", "/metrics")
		return regexp.MustCompile(`\ngridfield_raft_term .*`).FindString(metrics)
	}
	firstTerm, status := term(), query[client.Status](c, "status")
	// Only gfrun keeps the profile alive meanwhile.
	time.Sleep(max(time.Until(first.Add(time.Second)), *renewalJob-time.Since(began)))
	if now := query[client.Status](c, "status"); now.Handshakes != status.Handshakes && term() == firstTerm {
		t.Errorf("the handshakes went from %d to %d", status.Handshakes, now.Handshakes)
	}
	c.openGate()
	c.same(job.finish(0), strings.Repeat(fmt.Sprintln(len(log)), 4))
	if after := pids(c); !slices.Equal(before, after) || len(c.awaitPIDs(4)) != 4 {
		t.Errorf("the daemons were %v, and are %v; the tasks were %v", before, after, c.awaitPIDs(4))
	}
	if soonest := slices.MinFunc(c.savedExpiries(daemons...), time.Time.Compare); !soonest.After(first) {
		t.Errorf("a saved certificate still ends at %v", soonest)
	}
	c.run("gf", "put", "a.log", "/b.log")
	renewals := c.run("grep", "-c", "renewed the certificate", "cluster/n1/log")
	t.Logf("the job ran for %v, with %d handshakes before and after; n1 renewed %s times", time.Since(began), status.Handshakes, strings.TrimSpace(renewals))
}

// pass sets all clocks ahead, and waits for m1 and n1 to have renewed.
func (c *cluster) pass(elapsed time.Duration) {
	c.setClock("all", elapsed)
	// That has the leader look at the nodes now, and not within a minute.
	c.run("gf", "config", "set", "certificate.life", wire.CertificateLife.String())
	c.await("daemons renewed", func() bool {
		return time.Until(slices.MinFunc(c.savedExpiries("m1", "n1"), time.Time.Compare)) > elapsed+89*day
	})
}

func TestNodeThatMissedRenewalRejoinsWithItsData(t *testing.T) {
	c := newClockedCluster(t, nil, "--nodes", "3")
	log := c.putLog(1000, 1)
	c.run("gf", "put", "--copies", "1", "--on", "n2", "a.log", "/lone")
	c.run("cp", c.profile(), "stale")
	clocks := "GF_TEST_CLOCKS=" + c.path("clocks")
	c.kill("n2", "n3")
	c.await("n3 removed", func() bool { return c.start("gf", "node", "rm", "--force", "n3").Wait() == nil })
	c.pass(50 * day)
	c.pass(100 * day)
	node := c.start("gfd", "serve", "--dir", "cluster/n2")
	if node.finish(1); !strings.Contains(node.stderr.String(), "node n2 expired at") || !strings.Contains(node.stderr.String(), "gfd join TOKEN --dir") {
		t.Fatalf("it said: %s", &node.stderr)
	}
	token := strings.TrimSpace(c.run("gf", "token"))
	c.fails(1, []string{"n3 has been removed"}, "gfd", "join", token, "--dir", "cluster/n3")
	c.fails(1, []string{"keeps its name and settings"}, "gfd", "join", token, "--dir", "cluster/n2", "--slots", "9")
	c.run("gfd", "join", token, "--dir", "cluster/n2")
	node = c.start("gfd", "serve", "--dir", "cluster/n2", "--tethered")
	c.await("n2 back", func() bool { return query[[]client.Node](c, "nodes")[1].Connected })
	c.same(c.run("gfrun", "-N", "4", "env", clocks, "gf", "cat", "/lone"), strings.Repeat(log, 4))
	c.check(node.stdin.Close())
	node.finish(0)

	c.fails(1, []string{"expired at", "gfd profile FILE"}, "env", clocks, "GF_CONFIG=stale", "gf", "ls")
	c.run("gfd", "profile", "fresh", "--dir", "cluster/m1")
	c.run("env", clocks, "GF_CONFIG=fresh", "gf", "ls")
}

func TestProfilesRenewWhenUsed(t *testing.T) {
	c := newClockedCluster(t, nil, "--nodes", "1")
	as := func(profile string, args ...string) []string {
		return append([]string{"env", "GF_TEST_CLOCKS=" + c.path("clocks"), "GF_CONFIG=" + profile, "gf"}, args...)
	}
	end := func(profile string) time.Time { return c.expiry(session.ReadProfile(c.path(profile))) }
	for _, user := range []string{"ann", "bob", "cy"} {
		c.run("gf", "user", "add", user, "--profile", user)
	}
	c.run("gf", "user", "rm", "cy")
	c.check(os.Symlink("ann", c.path("link")))
	c.check(os.Chmod(c.path("ann"), 0o640))
	c.check(os.Chmod(c.path("bob"), 0o400))
	first := end("cy")

	c.pass(50 * day)
	c.same(c.run(as("link", "whoami")...), "ann\n")
	c.same(c.run(as("bob", "whoami")...), "bob\n")
	c.fails(1, []string{"no longer valid"}, as("cy", "whoami")...)
	if info, err := os.Lstat(c.path("ann")); err != nil || info.Mode() != 0o640 || end("ann").Sub(first) < 49*day || end("bob").After(first) || !end("cy").Equal(first) {
		t.Fatalf("the profiles ended at %v, and now at %v, %v and %v; ann's is %v (%v)", first, end("ann"), end("bob"), end("cy"), info.Mode(), err)
	}
	c.diagnosesWith(as("bob", "doctor"), finding{client.Expiry, "", "renewal cannot be saved", "writable"})
	c.diagnosesWith(as("cy", "doctor"), finding{client.BadProfile, "", "no longer valid", "gf user add"})

	c.pass(100 * day)
	c.run(as("ann", "whoami")...)
	c.fails(1, []string{"user bob expired at", "gf user renew bob --profile FILE"}, as("bob", "whoami")...)
	c.diagnosesWith(as("bob", "doctor"), finding{client.Expiry, "", "user bob expired at", "gf user renew bob"})
	c.fails(1, []string{"only an admin"}, as("ann", "user", "renew", "bob", "--profile", "bob2")...)
	c.fails(1, []string{"no such user"}, "gf", "user", "renew", "cy", "--profile", "cy2")
	c.run("gf", "user", "renew", "bob", "--profile", "bob2")
	c.same(c.run(as("bob2", "whoami")...), "bob\n")
	c.fails(1, []string{"from 5s"}, "gf", "config", "set", "certificate.life", "0s")
}

func TestUpRevivesAClusterThatLayStopped(t *testing.T) {
	c := newClockedCluster(t, nil)
	log := c.putLog(100_000, 2)
	c.run("gf", "down")
	c.setClock("all", 400*day)
	c.fails(1, []string{"expired at", `"gf up"`}, "gf", "ls")
	c.restart()
	c.same(c.run("gfrun", "env", "GF_TEST_CLOCKS="+c.path("clocks"), "gf", "cat", "/a.log"), log)
	c.diagnoses()

	c.run("gf", "down")
	c.setClock("all", (50*365-100)*day)
	c.restart()
	c.diagnoses(finding{client.Expiry, "", "CA ends at", "new cluster"})
	c.run("gf", "down")
	c.setClock("all", 51*365*day)
	c.fails(1, []string{"CA expired at"}, "gf", "up")
}
