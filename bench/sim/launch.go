package sim

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"time"

	"gridfield/client"
)

// Launch is the three stages of one, which are timed one after another although real ones overlap.
type Launch struct {
	// Ordering is from the client's call until the leader has sent the last order. It is measured.
	Ordering Cost
	// Down is from then until the last task has started, and Round until the last result has reached the leader. They are modelled.
	Down, Round time.Duration
	// Telling is the CPU time in which the leader meanwhile tells the client where the tasks run.
	Telling time.Duration
	// Collecting is from then until the results are committed and the client's call has returned. It is measured.
	Collecting Cost
}

// Started is the time until every task has started.
func (l Launch) Started() time.Duration { return l.Ordering.Elapsed + l.Down }

// Finished is the time until the client has every result.
func (l Launch) Finished() time.Duration {
	return l.Ordering.Elapsed + max(l.Round, l.Telling) + l.Collecting.Elapsed
}

// CPU is all that the leader used.
func (l Launch) CPU() time.Duration { return l.Ordering.CPU + l.Telling + l.Collecting.CPU }

// trivialJob has an environment of the usual size, since every node is sent that.
func trivialJob() client.Job {
	job := client.Job{Args: []string{"/bin/true"}, Dir: "/home/" + owner}
	for i := range 40 {
		job.Env = append(job.Env, "VARIABLE"+strconv.Itoa(i)+"="+strings.Repeat("x", 40))
	}
	return job
}

// Launch runs a number of ranks on every node, as gfrun -N does, and checks their results.
func (c *Cluster) Launch(perNode int) (l Launch, err error) {
	if err := c.until("the last job to be cleared away", func() bool { return c.jobs == 0 }); err != nil {
		return l, err
	}
	c.gate = &gate{}
	defer func() { c.gate = nil }()
	var results []client.Task
	job := trivialJob()
	job.Ranks, job.Finished = c.Nodes*perNode, func(t client.Task) { results = append(results, t) }

	// The client shares its heap with the nodes, and is not to pay for their garbage.
	runtime.GC()
	cpu, began := c.leaderCPU(), time.Now()
	returned := c.begin(func() error {
		_, err := c.client.Run(c.ctx, job)
		return err
	})
	if err := c.until("the orders", func() bool { return c.gate.launches == c.Nodes }); err != nil {
		return l, err
	}
	l.Ordering = Cost{c.leaderCPU() - cpu, c.gate.last.Sub(began)}
	l.Telling = c.awaitQuiet()

	sent := c.agenda.now
	c.gate.open()
	c.agenda.run()
	l.Down, l.Round = c.lastStart-sent, c.lastArrival-sent

	runtime.GC()
	cpu, began = c.leaderCPU(), time.Now()
	c.gate.open()
	c.gate = nil
	if err := c.until("the job's end", func() bool { return !returned.IsZero() }); err != nil {
		return l, err
	}
	l.Collecting = Cost{c.leaderCPU() - cpu, returned.Sub(began)}
	return l, c.check(results, job.Ranks, c.Nodes)
}

// awaitQuiet returns the CPU time that the leader uses until it has nothing to do.
func (c *Cluster) awaitQuiet() time.Duration {
	const period = 20 * time.Millisecond
	first := c.leaderCPU()
	for last := first; ; {
		time.Sleep(period)
		now := c.leaderCPU()
		if now-last < period/20 {
			return now - first
		}
		last = now
	}
}

// check fails unless each rank has one result, which is that of the live node that it names, and it ran again only if it had to.
func (c *Cluster) check(results []client.Task, tasks, fewestNodes int) error {
	ranks, nodes := map[int]bool{}, map[string]bool{}
	for _, t := range results {
		n := c.byName[t.Node]
		switch {
		case t.ExitCode == nil || *t.ExitCode != 0 || n == nil || !n.alive:
			return fmt.Errorf("rank %d did not succeed on a live node: %+v", t.Rank, t)
		case t.CPUSeconds != n.signature(uint32(t.Rank)).Seconds():
			return fmt.Errorf("the result of rank %d is not the one that %s reported", t.Rank, t.Node)
		case (t.Attempts > 1) != (c.interrupted[uint32(t.Rank)] > 0):
			return fmt.Errorf("rank %d ran %d times, and lost its node %d times", t.Rank, t.Attempts, c.interrupted[uint32(t.Rank)])
		}
		ranks[t.Rank], nodes[t.Node] = true, true
	}
	if clear(c.interrupted); len(results) != tasks || len(ranks) != tasks || len(nodes) < fewestNodes {
		return fmt.Errorf("%d results are for %d ranks on %d nodes, not for %d on %d", len(results), len(ranks), len(nodes), tasks, fewestNodes)
	}
	return nil
}
