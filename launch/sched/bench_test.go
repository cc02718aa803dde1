package sched

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// load is a full cluster. Each of its jobs always has window tasks waiting.
type load struct {
	nodes, slots, users, jobs, window int
	copies                            int
	// batch tasks end before each plan.
	batch int
	// One job in every wideEvery has tasks of 4 CPUs.
	wideEvery int
}

// BenchmarkTask measures a task's whole cost: Enqueue, its part of a Plan, and Release.
func BenchmarkTask(b *testing.B) {
	for _, c := range []struct {
		name string
		load
	}{
		{"16 slots", load{nodes: 4, slots: 4, users: 1, jobs: 1, window: taskWindow, batch: 1}},
		{"16 slots, data", load{nodes: 4, slots: 4, users: 1, jobs: 1, window: taskWindow, copies: 2, batch: 1}},
		{"1000 nodes", load{nodes: 1000, slots: 16, users: 100, jobs: 2000, window: 256, batch: 1}},
		{"1000 nodes, batches", load{nodes: 1000, slots: 16, users: 100, jobs: 2000, window: 256, batch: 32}},
		{"1000 nodes, batches, data", load{nodes: 1000, slots: 16, users: 100, jobs: 2000, window: 256, copies: 2, batch: 32}},
		{"1000 nodes, batches, wide", load{nodes: 1000, slots: 16, users: 100, jobs: 2000, window: 256, batch: 32, wideEvery: 7}},
		{"10000 nodes", load{nodes: 10000, slots: 16, users: 100, jobs: 2000, window: 256, batch: 1}},
		{"10000 nodes, batches", load{nodes: 10000, slots: 16, users: 100, jobs: 2000, window: 256, batch: 32}},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := c.fill()
			b.ReportAllocs()
			runtime.GC()
			b.ResetTimer()
			before := cpuTime(b)
			for placed := 0; placed < b.N; {
				placed += r.turnOver()
			}
			b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
		})
	}
}

// cpuTime, unlike the time that passes, means something on a busy machine.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkPlanWithNothingFree(b *testing.B) {
	r := load{nodes: 10000, slots: 16, users: 100, jobs: 2000, window: 256}.fill()
	for b.Loop() {
		r.Plan(r.now)
	}
}

type rig struct {
	*Scheduler
	load    load
	random  *rand.Rand
	now     time.Time
	next    int
	running []Placement
}

func (l load) fill() *rig {
	r := &rig{Scheduler: &Scheduler{LocalityWait: 3 * time.Second}, load: l, random: rand.New(rand.NewPCG(1, 1)), now: start}
	for i := range l.nodes {
		r.SetNode(Node{ID: NodeID(i + 1), Name: fmt.Sprint("n", i), Slots: l.slots, State: Ready})
	}
	for i := range l.jobs {
		j := &Job{ID: uint64(i + 1), CPUs: 1, User: fmt.Sprint("user", i%l.users)}
		if l.wideEvery > 0 && i%l.wideEvery == 0 {
			j.CPUs = 4
		}
		for range l.window {
			r.enqueue(j)
		}
		r.Add(j)
	}
	for r.plan() > 0 {
		continue
	}
	return r
}

func (r *rig) enqueue(j *Job) {
	var near []NodeID
	for range r.load.copies {
		near = append(near, NodeID(1+r.random.IntN(r.load.nodes)))
	}
	r.next++
	j.Enqueue(Task{Index: r.next, Near: near})
}

func (r *rig) plan() int {
	placements, _ := r.Plan(r.now)
	for _, p := range placements {
		r.enqueue(p.Job)
	}
	r.running = append(r.running, placements...)
	return len(placements)
}

func (r *rig) turnOver() int {
	r.now = r.now.Add(time.Millisecond)
	for range min(r.load.batch, len(r.running)) {
		i, last := r.random.IntN(len(r.running)), len(r.running)-1
		r.Release(r.running[i], r.now)
		r.running[i], r.running = r.running[last], r.running[:last]
	}
	return r.plan()
}
