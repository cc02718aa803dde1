package gridfield_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"gridfield/client"
	"gridfield/internal/wallclock"
)

// followTestClock gives a command the clock that its test sets: a daemon's own if there is one, or else the whole cluster's.
// Only the tests that have called newClockedCluster pay for that.
func followTestClock() {
	work, daemon := filepath.Dir(filepath.Dir(os.Getenv("GF_CONFIG"))), "client"
	if i := slices.Index(os.Args, "--dir"); i > 0 && i+1 < len(os.Args) && filepath.Base(os.Args[0]) == "gfd" {
		daemon = filepath.Base(os.Args[i+1])
	}
	clocks := cmp.Or(os.Getenv("GF_TEST_CLOCKS"), filepath.Join(work, "clocks"))
	if _, err := os.Stat(clocks); err != nil || !filepath.IsAbs(clocks) {
		return
	}
	wallclock.Now = func() time.Time {
		own, _ := os.Readlink(filepath.Join(clocks, daemon))
		all, _ := os.Readlink(filepath.Join(clocks, "all"))
		offset, _ := time.ParseDuration(cmp.Or(own, all))
		return stepped(time.Now(), offset)
	}
}

// stepped moves the time of day and not the monotonic reading, as setting a clock does. No method of time.Time can.
func stepped(now time.Time, by time.Duration) time.Time {
	const nanosecondBits = 30
	*(*int64)(unsafe.Pointer(&now)) += int64(by/time.Second) << nanosecondBits
	return now
}

func TestSteppedMovesOnlyTheTimeOfDay(t *testing.T) {
	now := time.Now()
	if back := stepped(now, -time.Hour); back.Unix() != now.Unix()-3600 || back.Sub(now) != 0 {
		t.Fatalf("%v became %v", now, back)
	}
}

// newClockedCluster starts a cluster whose clocks can be set. offsets has the first ones.
func newClockedCluster(t *testing.T, offsets map[string]time.Duration, flags ...string) *cluster {
	c := newStoppedCluster(t, offsets)
	c.run(append([]string{"gf", "up", "--dir", c.dir, "--slots", "2"}, flags...)...)
	return c
}

// newStoppedCluster has only the clocks, and a place for the cluster.
func newStoppedCluster(t *testing.T, offsets map[string]time.Duration) *cluster {
	t.Parallel()
	c := &cluster{T: t, work: t.TempDir()}
	c.dir = c.path("cluster")
	c.check(os.Mkdir(c.path("clocks"), 0o700))
	for whose, offset := range offsets {
		c.setClock(whose, offset)
	}
	t.Cleanup(func() { c.check(shutDown(c.dir)) })
	return c
}

// setClock steps the clock of a daemon, of "client", or of "all" that have none of their own.
func (c *cluster) setClock(whose string, offset time.Duration) {
	c.check(os.Symlink(offset.String(), c.path("clocks/next")))
	c.check(os.Rename(c.path("clocks/next"), c.path("clocks/"+whose)))
}

func near(seconds float64, want time.Duration) bool {
	return (time.Duration(seconds*float64(time.Second)) - want).Abs() < 5*time.Second
}

func TestSlowNodeJoinsAndIsShown(t *testing.T) {
	c := newClockedCluster(t, map[string]time.Duration{"n2": -5 * time.Minute})
	c.await("skew shown", func() bool {
		status := query[client.Status](c, "status")
		return status.SkewedNode == "n2" && near(status.ClockSkew, -5*time.Minute)
	})
	if nodes := query[[]client.Node](c, "nodes"); !near(nodes[0].ClockSkew, 0) || !near(nodes[1].ClockSkew, -5*time.Minute) {
		t.Errorf("got %+v", nodes)
	}
	for command, want := range map[string]string{"status": `clock skew: +-(5m\ds|4m5\ds) on n2\n`, "nodes": `\nn2 .* -(5m\ds|4m5\ds) `} {
		if out := c.run("gf", command); !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("gf %s printed:\n%s", command, out)
		}
	}
	log := c.putLog(200_000, 4)
	c.same(c.run("gfrun", "cat", "gf:/a.log"), log)
	c.same(c.run("gfrun", "-N", "4", "sh", "-c", "gf cat /a.log | wc -l | grep -c ."), strings.Repeat("1\n", 4))
	c.diagnoses(finding{client.ClockSkew, "n2", "behind the leader's", "NTP"})

	c.setClock("n2", 0)
	c.setClock("client", time.Minute)
	c.diagnoses(finding{client.ClockSkew, "", "this machine", "NTP"})
}

func TestClockStepHarmsNothing(t *testing.T) {
	c := newClockedCluster(t, nil)
	log := c.putLog(4<<20, 4)
	// Over the steps: a job with a time limit and an output, a queued one, a reader of a removed file, and a writer.
	job := c.start("gfrun", "--time", "30m", "-o", "/copy", "sh", "-c", atGate+`cat "$0"`, "gf:/a.log")
	c.awaitPIDs(4)
	c.run("gf", "submit", "--time", "30m", "true")
	reader, writer := c.start("gf", "cat", "/a.log"), c.start("gf", "put", "--fragment-size", "256K", "-", "/b.log")
	start := reader.read(1)
	c.run("gf", "rm", "/a.log")
	steps := []struct {
		whose  string
		offset time.Duration
	}{{"m1", time.Hour}, {"n1", -time.Hour}, {"m1", -time.Hour}, {"n2", time.Hour}}
	for i, step := range steps {
		_, err := writer.stdin.Write([]byte(log[i*len(log)/len(steps) : (i+1)*len(log)/len(steps)]))
		c.check(err)
		c.setClock(step.whose, step.offset)
		c.run("gf", "mkdir", "/"+step.whose+step.offset.String())
		if made := query[[]struct{ Modified time.Time }](c, "ls", "-d", "/"+step.whose+step.offset.String())[0].Modified; step.whose == "m1" && time.Until(made).Round(time.Hour) != step.offset {
			t.Fatalf("the leader's clock did not step: it says %v", made)
		}
	}
	c.openGate()
	c.check(writer.stdin.Close())
	writer.finish(0)
	job.finish(0)
	c.same(start+reader.finish(0), log)
	c.same(c.run("gf", "cat", "/b.log", "/copy"), log+log)
	c.run("gf", "wait", "2")
	if pids := c.awaitPIDs(4); len(pids) != 4 {
		t.Errorf("4 tasks made %d attempts", len(pids))
	}
	c.await("the step shown", func() bool { return query[[]client.Node](c, "nodes")[1].ClockSkew > 3500 })
}
