package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gridfield/client"
)

// mixedLoad is a cluster, a mount and a console that are kept busy for a long time.
type mixedLoad struct {
	*bench
	library *client.Client
	console string
	// input is what the jobs read, as /input.log.
	input string
	// lastJob is a queued job that has ended, and lastFlow a workflow.
	lastJob, lastFlow atomic.Uint64
	watched           []watched
}

// habit is one client. It takes a step in each period, or less often if the machine is slow.
type habit struct {
	period time.Duration
	step   func(ctx context.Context, random *rand.Rand) error
}

const inputFragments = 4

// mixed judges whether what the processes hold levels off, under a load whose working set is bounded.
func mixed(b *bench) (string, error) {
	m := &mixedLoad{bench: b}
	if err := m.setUp(); err != nil {
		return "", err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	habits := []habit{
		{200 * time.Millisecond, m.newShelf("a").churn}, {200 * time.Millisecond, m.newShelf("b").churn},
		{1500 * time.Millisecond, m.runJob}, {3 * time.Second, m.queueJob}, {5 * time.Second, m.runFlow}, {500 * time.Millisecond, m.browse},
	}
	began, failures := time.Now(), make([]error, len(habits))
	var steps atomic.Int64
	var clients sync.WaitGroup
	for i, h := range habits {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for tick := time.Tick(h.period); time.Since(began) < b.length && ctx.Err() == nil; <-tick {
				// The others go on, since what has grown may explain the failure.
				if failures[i] = h.step(ctx, random); failures[i] != nil {
					log.Printf("a client stopped after %v: %v", time.Since(began).Round(time.Second), failures[i])
					return
				}
				steps.Add(1)
			}
		})
	}
	all, err := record(ctx, m.watched, b.length)
	clients.Wait()
	if err != nil {
		return "", err
	}
	all.print(os.Stderr)
	cpu, err := cpuSeconds(m.watched)
	var jobs struct{ ID uint64 }
	err = errors.Join(err, b.decode(&jobs, "gf", "job", "last", "--json"), b.shell("gf check --deep"), errors.Join(failures...))
	growing := all.growing()
	return fmt.Sprintf("%v: %d steps and %d jobs, on %.2f of a core | | | nothing grows by over %d%% from the third quarter to the fourth | %s",
		b.length, steps.Load(), jobs.ID, cpu/time.Since(began).Seconds(), mostGrowth, verdict(growing == nil, cmp.Or(strings.Join(growing, "; "), "all level"))), err
}

func (m *mixedLoad) setUp() (err error) {
	// What jobs leave must expire within the run, as it would within a month.
	if err := m.startGridfield(4, "--metas", "3", "--slots", "4", "--set", "logs.keep=1m", "--set", "retry.keep=1m"); err != nil {
		return err
	}
	dir := filepath.Join(m.dir, "gridfield")
	if m.library, err = client.FromProfile(filepath.Join(dir, "profile.json")); err != nil {
		return err
	}
	m.undo = append(m.undo, m.library.Close)
	m.input = randomLines(rand.New(rand.NewPCG(0, 1)), 400<<10)
	if _, err := m.library.Put(context.Background(), "/input.log", strings.NewReader(m.input), client.PutOptions{Fragments: inputFragments}); err != nil {
		return err
	}
	if err := cmp.Or(os.WriteFile(filepath.Join(m.dir, "mixed.mf"), []byte(mixedRules), 0o644), m.shell("mkdir -p mixed && gf mkdir /a /b")); err != nil {
		return err
	}
	if m.watched, err = watchDaemons(dir, "m1", "m2", "m3", "n1", "n2", "n3", "n4"); err != nil {
		return err
	}
	m.watched = append(m.watched, watched{name: "library", pid: os.Getpid()})
	if _, err := m.serve("mount", "exec gf mount -f mixed 2>gridfield/mount.log"); err != nil {
		return err
	} else if err := m.shell("timeout 60 sh -c 'until [ -e mixed/input.log ]; do sleep 0.05; done' || { cat gridfield/mount.log >&2; false; }"); err != nil {
		return err
	}
	said, err := m.serve("console", "exec gf console")
	if err == nil {
		m.console, err = said.ReadString('\n')
		m.console = strings.TrimSpace(m.console)
	}
	return err
}

// serve starts a process that is watched, and that runs until the row is over.
func (m *mixedLoad) serve(name, script string) (*bufio.Reader, error) {
	server := m.command("sh", "-c", script)
	stdout, err := server.StdoutPipe()
	if err = cmp.Or(err, server.Start()); err != nil {
		return nil, err
	}
	m.watched = append(m.watched, watched{name: name, pid: server.Process.Pid})
	m.undo = append(m.undo, func() error { return errors.Join(server.Process.Signal(syscall.SIGTERM), server.Wait()) })
	return bufio.NewReader(stdout), nil
}

func randomLines(random *rand.Rand, size int) string {
	lines := make([]byte, 0, size+32)
	for len(lines) < size {
		lines = fmt.Appendf(lines, "%x\n", random.Uint64())
	}
	return string(lines)
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func expect(what, got, want string) error {
	if got != want {
		return fmt.Errorf("%s gave %d bytes, %.60q, and not %d, %.60q", what, len(got), got, len(want), want)
	}
	return nil
}

func sortedLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }
