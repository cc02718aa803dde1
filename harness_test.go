package gridfield_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gridfield/client"
	"gridfield/internal/daemondir"
)

// cluster is a running cluster, and a directory in which commands run.
type cluster struct {
	*testing.T
	work, dir string
}

func newCluster(t *testing.T, nodes int, flags ...string) *cluster {
	t.Parallel()
	c := &cluster{T: t, work: t.TempDir()}
	c.dir = filepath.Join(c.work, "cluster")
	t.Cleanup(func() { c.check(shutDown(c.dir)) })
	c.run(append([]string{"gf", "up", "--dir", c.dir, "--nodes", strconv.Itoa(nodes), "--slots", "2"}, flags...)...)
	return c
}

func (c *cluster) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) profile() string { return filepath.Join(c.dir, "profile.json") }

func (c *cluster) path(name string) string { return filepath.Join(c.work, name) }

// process is a command whose stdout is read only when the test says so.
type process struct {
	*exec.Cmd
	c      *cluster
	stdin  io.WriteCloser
	stdout io.ReadCloser
	stderr bytes.Buffer
}

func (c *cluster) start(args ...string) *process {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), 2*patience)
	c.Cleanup(cancel)
	return c.startUntil(ctx, args...)
}

// compile runs a command that builds Go programs. No patience would cover that, with cold caches on a busy machine.
func (c *cluster) compile(args ...string) string {
	c.Helper()
	return c.startUntil(c.Context(), args...).finish(0)
}

func (c *cluster) startUntil(ctx context.Context, args ...string) *process {
	c.Helper()
	p := &process{Cmd: exec.CommandContext(ctx, args[0], args[1:]...), c: c}
	p.Dir, p.Env, p.Stderr = c.work, append(os.Environ(), "GF_CONFIG="+c.profile(), "LC_ALL=C"), &p.stderr
	var err error
	p.stdin, err = p.StdinPipe()
	c.check(err)
	p.stdout, err = p.StdoutPipe()
	c.check(err)
	c.check(p.Start())
	return p
}

// finish returns the rest of stdout, and fails the test unless the command exits with code.
func (p *process) finish(code int) string {
	p.c.Helper()
	out, _ := io.ReadAll(p.stdout)
	if got := exitCode(p.Wait()); got != code {
		p.c.Fatalf("%q: exit code %d, want %d; stderr:\n%s", p.Args, got, code, &p.stderr)
	}
	return string(out)
}

func (p *process) read(size int) string {
	p.c.Helper()
	start := make([]byte, size)
	_, err := io.ReadFull(p.stdout, start)
	p.c.check(err)
	return string(start)
}

func (p *process) signal(signal syscall.Signal) { p.c.check(p.Process.Signal(signal)) }

func (c *cluster) run(args ...string) string {
	c.Helper()
	return c.start(args...).finish(0)
}

// fails runs a command that must exit with code, and say each of the phrases on one line.
func (c *cluster) fails(code int, phrases []string, args ...string) {
	c.Helper()
	p := c.start(args...)
	p.finish(code)
	p.said(phrases...)
}

func (p *process) said(phrases ...string) {
	p.c.Helper()
	message := p.stderr.String()
	if strings.Count(message, "\n") != 1 || slices.ContainsFunc(phrases, func(s string) bool { return !strings.Contains(message, s) }) {
		p.c.Fatalf("%q said %q, want one line with %q", p.Args, message, phrases)
	}
}

func (c *cluster) same(got, want string) {
	c.Helper()
	if got == want {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	c.Fatalf("got %d bytes, want %d; from offset %d: %.80q, want %.80q", len(got), len(want), at, got[at:], want[at:])
}

func (c *cluster) await(what string, condition func() bool) {
	c.Helper()
	if !poll(condition) {
		c.Fatalf("never happened: %s", what)
	}
}

func query[T any](c *cluster, args ...string) (value T) {
	c.Helper()
	c.check(json.Unmarshal([]byte(c.run(slices.Concat([]string{"gf"}, args, []string{"--json"})...)), &value))
	return value
}

type job struct {
	client.JobInfo
	Tasks []client.Task
}

func (c *cluster) lastJob() job { return query[job](c, "job", "last") }

func (c *cluster) where(path string) []client.Fragment {
	return query[[]client.Fragment](c, "where", path)
}

func (c *cluster) replica(f client.Fragment, node string) string {
	return filepath.Join(c.dir, node, "fragments", f.ID)
}

// replicas counts the files that hold, or are about to hold, replicas.
func (c *cluster) replicas() int {
	stored, _ := filepath.Glob(filepath.Join(c.dir, "n*", "fragments", "[0-9a-f][0-9a-f]*"))
	incoming, _ := filepath.Glob(filepath.Join(c.dir, "n*", "incoming", "*"))
	return len(stored) + len(incoming)
}

func (c *cluster) pid(daemon string) int { return daemondir.Dir(filepath.Join(c.dir, daemon)).PID() }

func (c *cluster) signal(daemon string, signal syscall.Signal) {
	c.Helper()
	pid := c.pid(daemon)
	if pid == 0 {
		c.Fatalf("%s is not running", daemon)
	}
	c.check(syscall.Kill(pid, signal))
}

func (c *cluster) kill(daemons ...string) {
	c.Helper()
	for _, daemon := range daemons {
		c.signal(daemon, syscall.SIGKILL)
	}
	c.await("daemons dead", func() bool { return !slices.ContainsFunc(daemons, func(d string) bool { return c.pid(d) != 0 }) })
}

func (c *cluster) restart() { c.run("gf", "up", "--dir", c.dir) }

func (c *cluster) awaitFreeSlots() {
	c.Helper()
	c.await("slots free", func() bool {
		return !slices.ContainsFunc(query[[]client.Node](c, "nodes"), func(n client.Node) bool { return n.SlotsUsed != 0 })
	})
}

// atGate starts a shell script: the task leaves its process ID in a file, and waits for openGate.
const atGate = `echo $$ >pid.$GF_JOB.$GF_RANK.$GF_ATTEMPT; until [ -e gate ]; do sleep 0.05; done; `

func (c *cluster) openGate() { c.check(os.WriteFile(c.path("gate"), nil, 0o600)) }

// awaitPIDs returns the process IDs in files named pid.*, once there are at least count.
func (c *cluster) awaitPIDs(count int) (pids []int) {
	c.Helper()
	c.await("tasks started", func() bool {
		pids = nil
		files, _ := filepath.Glob(c.path("pid.*"))
		for _, file := range files {
			text, _ := os.ReadFile(file)
			if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
				pids = append(pids, pid)
			}
		}
		return len(pids) >= count
	})
	return pids
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

func (c *cluster) awaitGone(pids []int) {
	c.Helper()
	c.await("processes gone", func() bool { return !slices.ContainsFunc(pids, alive) })
}

func makeLog(size int) string {
	var log strings.Builder
	for random := rand.New(rand.NewPCG(uint64(size), 0)); log.Len() < size; {
		fmt.Fprintf(&log, "%d %s %x\n", log.Len(), []string{"INFO", "WARN", "ERROR"}[random.IntN(3)], random.Uint64()>>random.IntN(64))
	}
	return log.String()
}

// putLog stores a made-up log as /a.log, and returns it.
func (c *cluster) putLog(size, fragments int) string {
	log := makeLog(size)
	c.check(os.WriteFile(c.path("a.log"), []byte(log), 0o600))
	c.run("gf", "put", "-n", strconv.Itoa(fragments), "a.log", "/")
	return log
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("too large for -short")
	}
}
