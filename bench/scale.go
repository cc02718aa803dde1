package main

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"time"

	"gridfield/bench/sim"
)

const streamedTasks = 200_000

// simulate runs do once all the model's nodes have joined.
func simulate(model sim.Model, do func(c *sim.Cluster, joining sim.Cost) error) error {
	return sim.Run(model, func(c *sim.Cluster) error {
		joining, err := c.Join()
		if err != nil {
			return err
		}
		return do(c, joining)
	})
}

// launches are the timed ones of a simulated cluster.
type launches []sim.Launch

func (b *bench) simulateLaunches(model sim.Model, perNode int) (all launches, err error) {
	err = simulate(model, func(c *sim.Cluster, _ sim.Cost) error {
		for range 1 + b.runs {
			l, err := c.Launch(perNode)
			if err != nil {
				return err
			}
			all = append(all, l)
		}
		all = all[1:]
		return nil
	})
	return all, err
}

func (all launches) of(figure func(sim.Launch) time.Duration) *contender {
	c := &contender{}
	for _, l := range all {
		c.times = append(c.times, figure(l))
	}
	return c
}

// simulatedLaunch has no target if limit is 0.
func simulatedLaunch(nodes, perNode int, limit time.Duration) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		all, err := b.simulateLaunches(sim.Grid(nodes), perNode)
		if err != nil {
			return "", err
		}
		finished, target := all.of(sim.Launch.Finished), "| "
		if limit > 0 {
			target = fmt.Sprintf("all results in under %v | %s", limit, verdict(finished.median() < limit, finished.median().Round(time.Millisecond).String()))
		}
		return fmt.Sprintf("all started %s; all results in %s, of which ordering %s, the tree and back %s, collecting %s; the leader's CPU %s | | | %s",
			all.of(sim.Launch.Started).figures(), finished.figures(),
			all.of(func(l sim.Launch) time.Duration { return l.Ordering.Elapsed }).figures(),
			all.of(func(l sim.Launch) time.Duration { return max(l.Round, l.Telling) }).figures(),
			all.of(func(l sim.Launch) time.Duration { return l.Collecting.Elapsed }).figures(), all.of(sim.Launch.CPU).figures(), target), nil
	}
}

func simulatedTrouble(nodes int) func(*bench) (string, error) {
	return func(*bench) (string, error) {
		var figures []string
		note := func(what string, cost sim.Cost) {
			figures = append(figures, fmt.Sprintf("%s %.2f s (%.2f)", what, cost.CPU.Seconds(), cost.Elapsed.Seconds()))
		}
		err := simulate(sim.Grid(nodes), func(c *sim.Cluster, joining sim.Cost) error {
			stream, err := c.Stream(streamedTasks)
			if err != nil {
				return err
			}
			trouble, err := c.Endure()
			if err != nil {
				return err
			}
			note("all join", joining)
			note(fmt.Sprint(streamedTasks, " queued tasks"), stream)
			note("churn", trouble.Churn)
			note("a new leader", trouble.Restart)
			note("a lost site", trouble.Site)
			note("`gf nodes`", trouble.Listing)
			peak, err := c.LeaderMemory()
			figures = append(figures, fmt.Sprintf("the new leader's memory at its peak %d MiB", peak>>20))
			return err
		})
		return "the leader's CPU, with the time that the simulation took: " + strings.Join(figures, "; ") + " | | | | ", err
	}
}

// checkModel predicts row L4 from what a task costs a node in row L2, and then measures it.
func checkModel(b *bench) (string, error) {
	const few, many = 15, 255
	small, err := b.realLaunches(few, 10*b.runs)
	if err := errors.Join(err, b.cleanUp()); err != nil {
		return "", err
	}
	// What a real node spends on packets is in the cost of its task.
	model := sim.Grid(many)
	model.Sites, model.Near, model.Packet, model.Task, model.Cores = 1, 0, 0, small.nodeCPU, runtime.NumCPU()
	all, err := b.simulateLaunches(model, 1)
	if err != nil {
		return "", err
	}
	large, err := b.realLaunches(many, 2*b.runs)
	if err != nil {
		return "", err
	}
	// A change of fan-out has every node join again.
	rejoining, err := b.cpuOf("m1", func() error {
		_, err := b.output("gf", "config", "set", "tree.fanout", "31")
		return err
	})
	predicted := all.of(func(l sim.Launch) time.Duration { return small.command + l.Finished() })
	return fmt.Sprintf("predicted %s, from %.2f ms of CPU a task on %d nodes and %.1f ms to start a command; real %s, with %.2f ms a task; "+
		"CPU of the simulated leader %s, and of the real one %.1f ms; a real rejoin costs the leader %.2f ms | | | | predicted ÷ real: %.2f",
		predicted.figures(), 1e3*small.nodeCPU.Seconds(), few, 1e3*small.command.Seconds(), large.whole.figures(), 1e3*large.nodeCPU.Seconds(),
		all.of(sim.Launch.CPU).figures(), 1e3*large.leaderCPU.Seconds(), 1e3*rejoining.Seconds()/many,
		predicted.median().Seconds()/large.whole.median().Seconds()), err
}

// realLaunch is gfrun with one rank on each node.
type realLaunch struct {
	whole *contender
	// command is the time of one that makes a single call. nodeCPU includes the task's own.
	command, nodeCPU, leaderCPU time.Duration
}

func (b *bench) realLaunches(nodes, runs int) (l realLaunch, err error) {
	if err := b.startGridfield(nodes, "--slots", "16"); err != nil {
		return l, err
	}
	unchecked := func(answer) error { return nil }
	stat := b.contender("stat", unchecked, "gf", "stat", "/")
	if err := (race{ours: stat}).time(b.runs); err != nil {
		return l, err
	}
	l.whole, l.command = b.contender("gfrun", unchecked, "gfrun", "-N", strconv.Itoa(nodes), "/bin/true"), stat.median()
	if _, err := l.whole.run(); err != nil {
		return l, err
	}
	l.nodeCPU, err = b.cpuOf("n*", func() (err error) {
		l.leaderCPU, err = b.cpuOf("m1", func() error { return race{ours: l.whole}.time(runs) })
		return err
	})
	// Each timed run follows an untimed one.
	l.nodeCPU, l.leaderCPU = l.nodeCPU/time.Duration(2*runs*nodes), l.leaderCPU/time.Duration(2*runs)
	return l, errors.Join(err, b.checkJob(nodes, nodes))
}

// cpuOf returns the CPU time that some daemons and their children use during a call.
func (b *bench) cpuOf(daemons string, during func() error) (time.Duration, error) {
	read := func() (time.Duration, error) {
		text, err := b.output("sh", "-c", `awk -v hz=$(getconf CLK_TCK) '{ ticks += $14 + $15 + $16 + $17 } END { printf "%.3fs", ticks / hz }' `+
			`$(awk '{ print "/proc/" $1 "/stat" }' gridfield/$0/pid)`, daemons)
		if err != nil {
			return 0, err
		}
		return time.ParseDuration(text)
	}
	before, err := read()
	if err := errors.Join(err, during()); err != nil {
		return 0, err
	}
	after, err := read()
	return after - before, err
}
