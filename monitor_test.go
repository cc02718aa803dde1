package gridfield_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gridfield/client"
	"gridfield/internal/daemonlog"
)

func (c *cluster) text(name string) string {
	c.Helper()
	text, err := os.ReadFile(c.path(name))
	c.check(err)
	return string(text)
}

func (c *cluster) metricsURL(daemon string) string {
	return strings.TrimSpace(c.text("cluster/" + daemon + "/metrics.url"))
}

func (c *cluster) scrape(daemon, path string) (status int, body string) {
	c.Helper()
	reply, err := http.Get(c.metricsURL(daemon) + path)
	c.check(err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	c.check(err)
	return reply.StatusCode, string(text)
}

func (c *cluster) awaitMetrics(daemon string, lines ...string) {
	c.Helper()
	var body string
	if !poll(func() bool {
		_, body = c.scrape(daemon, "/metrics")
		return !slices.ContainsFunc(lines, func(line string) bool { return !strings.Contains(body, "\ngridfield_"+line+"\n") })
	}) {
		c.Fatalf("want %q in:\n%s", lines, body)
	}
}

func TestMetricsAndHealthFollowTheCluster(t *testing.T) {
	c := newCluster(t, 2)
	c.check(os.WriteFile(c.path("small"), []byte("12345\n"), 0o600))
	c.run("gf", "put", "small", "/")
	job := c.start("gfrun", "-N", "3", "sh", "-c", atGate)
	c.awaitMetrics("m1", "healthy 1", "leader 1", `cluster_nodes{state="up"} 2`, `cluster_jobs{state="running"} 1`, `cluster_slots{state="busy"} 3`, "cluster_replica_bytes 12")
	c.awaitMetrics("n1", "healthy 1", "replica_bytes 6", "log_errors_total 0")
	c.openGate()
	job.finish(0)

	manual, err := os.ReadFile("docs/operations.md")
	c.check(err)
	for _, daemon := range query[client.Diagnosis](c, "doctor").Daemons {
		status, body := c.scrape(daemon.Name, "/health")
		if status != http.StatusOK || body != "ok\n" || daemon.Metrics != c.metricsURL(daemon.Name) || !strings.HasPrefix(daemon.Metrics, "http://127.0.0.1:") {
			t.Errorf("%+v answered %d %q", daemon, status, body)
		}
		_, body = c.scrape(daemon.Name, "/metrics")
		for _, name := range regexp.MustCompile(`TYPE gridfield_(\w+)`).FindAllStringSubmatch(body, -1) {
			if !regexp.MustCompile("`" + name[1] + "[`{]").Match(manual) {
				t.Errorf("the manual lacks %s", name[1])
			}
		}
	}

	c.kill("n2")
	c.awaitMetrics("m1", `cluster_nodes{state="down"} 1`, "cluster_fragments_short 1", "cluster_fragments_missing 0")
	c.kill("m1")
	c.awaitMetrics("n1", "healthy 0")
	if status, body := c.scrape("n1", "/health"); status != http.StatusServiceUnavailable || body != "no session with the leader\n" {
		t.Errorf("got %d %q", status, body)
	}
}

func TestLogsFollowTheSettingsAndAreBounded(t *testing.T) {
	c := newCluster(t, 2)
	settle := func(daemon, settings string) {
		c.check(os.WriteFile(c.path("cluster/"+daemon+"/gfd.toml"), []byte(settings), 0o600))
	}
	taken := strings.TrimPrefix(c.metricsURL("m1"), "http://")
	c.kill("n1")
	for settings, complaint := range map[string]string{
		"log_level = 'loud'": "gfd.toml:1: log_level: want debug", "\nlog_format = 'xml'": "gfd.toml:2: log_format: want text or json",
		"metrics = '9470'": "metrics: want HOST:PORT", "metrics = '" + taken + "'": taken,
	} {
		settle("n1", settings)
		c.fails(1, []string{complaint}, "gfd", "serve", "--dir", "cluster/n1")
	}

	c.run("gf", "down")
	settle("m1", "log_format = 'JSON'\nlog_level = 'debug'\n")
	settle("n1", "log_level = 'error'\nmetrics = 'off'\n")
	quiet, full := c.text("cluster/n1/log"), bytes.Repeat([]byte{'\n'}, daemonlog.MaxSize)
	c.check(os.WriteFile(c.path("cluster/m1/log"), full, 0o600))
	c.restart()
	if _, err := os.Stat(c.path("cluster/n1/metrics.url")); err == nil {
		t.Error("n1 serves metrics")
	}
	c.run("gf", "down")
	c.same(c.text("cluster/n1/log"), quiet)
	c.same(c.text("cluster/m1/log.1"), string(full))
	type record struct{ Level, Msg, As string }
	var records []record
	for line := range strings.Lines(c.text("cluster/m1/log")) {
		records = append(records, record{})
		c.check(json.Unmarshal([]byte(line), &records[len(records)-1]))
	}
	if !slices.Contains(records, record{"INFO", "started", "meta:m1"}) || !slices.Contains(records, record{"DEBUG", "raft: entering leader state", ""}) {
		t.Errorf("m1 logged %v", records)
	}
}
