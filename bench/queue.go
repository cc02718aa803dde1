package main

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gridfield/client"
)

const (
	queueTasks = 1000
	queueRanks = "1-1000"
	queueNodes = 4
	queueSlots = 16
	// Debian's qsub on the PATH is a shell script around this one.
	gridEngineQsub = "/usr/lib/gridengine/qsub"
)

// chore is what each task runs, and what it prints.
type chore struct {
	program []string
	prints  string
}

var (
	silentChore   = chore{[]string{"/bin/true"}, ""}
	printingChore = chore{[]string{"/bin/echo", "here"}, "here\n"}
)

func (c chore) after(launcher ...string) []string { return slices.Concat(launcher, c.program) }

func (c chore) check(a answer) error {
	if string(a.start) != strings.Repeat(c.prints, queueTasks) {
		return fmt.Errorf("it printed %d bytes, not %d times %q", a.size, queueTasks, c.prints)
	}
	return nil
}

// queueWay is one of Gridfield's ways to run an array to its end.
type queueWay func(*bench, chore) *contender

func viaGfrun(b *bench, c chore) *contender {
	return b.contender("gfrun", b.checkArray(c.check), c.after("gfrun", "--array", queueRanks)...)
}

func viaSubmit(b *bench, c chore) *contender {
	script := `id=$(gf submit --array "$0" "$@") && gf wait "$id"`
	if c.prints != "" {
		script += ` && gf logs "$id"`
	}
	return b.contender("gf submit", b.checkArray(c.check), c.after("sh", "-c", script, queueRanks)...)
}

func viaQsub(b *bench, c chore) *contender {
	return b.contender("qsub", b.checkArray(checkSynced), qsubArray(filepath.Join(b.dir, "links", "qsub"), c)...)
}

func qsubArray(qsub string, c chore) []string {
	return c.after(qsub, "-t", queueRanks, "-sync", "y", "-cwd", "-o", "/dev/null", "-j", "y", "-b", "y", "-shell", "n")
}

func checkSynced(a answer) error {
	if succeeded := bytes.Count(a.start, []byte("exited with exit code 0")); succeeded != queueTasks {
		return fmt.Errorf("%d tasks succeeded, not %d", succeeded, queueTasks)
	}
	return nil
}

func (b *bench) checkArray(output func(answer) error) func(answer) error {
	return func(a answer) error { return cmp.Or(output(a), b.checkJob(queueTasks, queueNodes)) }
}

func (b *bench) startQueue() error {
	if err := b.startGridfield(queueNodes, "--slots", strconv.Itoa(queueSlots/queueNodes)); err != nil {
		return err
	}
	_, err := b.output("sh", "-c", "rm -rf links && gf links links")
	return err
}

// queuePeer returns nil for one that is not installed.
type queuePeer func(*bench, chore) *contender

func queue(way queueWay, c chore, peers ...queuePeer) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		if err := b.startQueue(); err != nil {
			return "", err
		}
		// With -I, xargs does not add the number to the command.
		r := race{ours: way(b, c), floor: b.numbered("xargs -P16", c, "xargs", "-I{}", "-P"), target: nearFloor(2)}
		for _, peer := range peers {
			if present := peer(b, c); present != nil {
				r.peers = append(r.peers, present)
			}
		}
		return r.run(b.runs)
	}
}

// numbered gives a launcher one line for each task. Its last flag takes the number of slots.
func (b *bench) numbered(name string, c chore, launcher ...string) *contender {
	return b.contender(name, c.check, c.after(slices.Concat(
		[]string{"sh", "-c", `seq "$0" | "$@"`, strconv.Itoa(queueTasks)}, launcher, []string{strconv.Itoa(queueSlots)})...)...)
}

func gnuParallel(b *bench, c chore) *contender {
	if !installed(false, "parallel") {
		return nil
	}
	return b.numbered("parallel", c, "parallel", "--ungroup", "-N0", "-j")
}

// slurmArray watches squeue, since sbatch --wait sleeps for up to 32 s between looks.
// Without accounting Slurm forgets how tasks ended, so each that succeeds leaves a byte.
const slurmArray = `: >slurm/done && sbatch -Q -o /dev/null --array="$0" --wrap "$* && echo >>slurm/done" &&
	while left=$(squeue -h -o %i) || exit; [ "$left" ]; do sleep 0.2; done && wc -c <slurm/done`

func slurm(b *bench, c chore) *contender {
	if !installed(true, "slurmd", "slurmctld", "munged", "sbatch", "squeue") {
		return nil
	}
	check := func(a answer) error {
		if succeeded := strings.TrimSpace(string(a.start)); succeeded != strconv.Itoa(queueTasks) {
			return fmt.Errorf("%s tasks succeeded, not %d", succeeded, queueTasks)
		}
		return nil
	}
	limited := fmt.Sprintf("%s%%%d", queueRanks, queueSlots)
	return b.slowPeer("slurm", queueNodes, b.contender("Slurm", check, c.after("sh", "-c", slurmArray, limited)...))
}

func gridEngine(b *bench, c chore) *contender {
	if !installed(true, gridEngineQsub, "/usr/lib/gridengine/sge_qmaster", "/usr/lib/gridengine/sge_execd") {
		return nil
	}
	return b.slowPeer("sge", queueSlots, b.contender("Grid Engine", checkSynced, qsubArray(gridEngineQsub, c)...))
}

// slowPeer runs once, and that time stands for every round. Its daemons are up only meanwhile.
func (b *bench) slowPeer(script string, size int, c *contender) *contender {
	run := sync.OnceValues(func() (took time.Duration, err error) {
		undo, env := b.undo, b.env
		b.undo = nil
		defer func() { err, b.undo, b.env = cmp.Or(err, b.cleanUp()), undo, env }()
		if err := b.startPeer(script, size); err != nil {
			return 0, err
		}
		return c.run()
	})
	return &contender{name: c.name + ", one run,", run: run}
}

const (
	backlogTasks = 1_000_000
	// promptAnswer is how long gf jobs may take, and still seem to answer at once.
	promptAnswer = 100 * time.Millisecond
)

// fillBacklog takes every slot, and then queues $1 arrays of $2 tasks.
const fillBacklog = `gf submit --array "1-$0" sleep 900 && for _ in $(seq 300); do
		gf job last --json | grep -q "\"tasks_running\": *$0," && break; sleep 0.1
	done && for _ in $(seq "$1"); do gf submit --array "1-$2" /bin/true || exit; done`

func backlog(arrays int) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		if err := b.startQueue(); err != nil {
			return "", err
		}
		took, _, err := b.timed("sh", "-c", fillBacklog, strconv.Itoa(queueSlots), strconv.Itoa(arrays), strconv.Itoa(backlogTasks/arrays))
		if err != nil {
			return "", err
		}
		listing := b.contender("gf jobs", func(a answer) error {
			if lines := bytes.Count(a.start, []byte("\n")); lines <= arrays {
				return fmt.Errorf("it printed %d lines for %d arrays", lines, arrays)
			}
			return nil
		}, "gf", "jobs")
		if _, err := (race{ours: listing, target: under(promptAnswer)}).run(b.runs); err != nil {
			return "", err
		}
		peak, err := b.metaPeak()
		result := fmt.Sprintf("%v; %d MiB at its peak", listing.median().Round(time.Millisecond), peak>>20)
		return fmt.Sprintf("queued in %.3g s; `gf jobs` %s | | | `gf jobs` under %v; metadata server under %d MiB | %s",
			took.Seconds(), listing.figures(), promptAnswer, metaMemoryLimit>>20,
			verdict(listing.median() < promptAnswer && peak < metaMemoryLimit, result)), cmp.Or(err, b.checkBacklog())
	}
}

// metaPeak is the metadata server's resident memory at its highest, in bytes.
func (b *bench) metaPeak() (int64, error) {
	text, err := b.output("sh", "-c", `awk '/^VmHWM/ { print $2 }' /proc/$(cat gridfield/m1/pid)/status`)
	kib, notNumber := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return kib << 10, cmp.Or(err, notNumber)
}

func (b *bench) checkBacklog() error {
	var jobs []client.JobInfo
	if err := b.decode(&jobs, "gf", "jobs", "--json"); err != nil {
		return err
	}
	waiting := 0
	for _, job := range jobs {
		waiting += job.TaskCount - job.TasksFinished - job.TasksRunning
	}
	if waiting != backlogTasks {
		return fmt.Errorf("%d tasks are waiting, not %d", waiting, backlogTasks)
	}
	return nil
}
