package sched

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// world keeps its own account of what a scheduler has been given and has placed.
type world struct {
	*Scheduler
	now     time.Time
	free    []int
	ready   []bool
	waiting map[*Job]map[int]Task
	gangs   map[*Job]bool
	running []Placement
}

func (w *world) submit(t *rapid.T) {
	j := &Job{ID: uint64(len(w.waiting)), CPUs: rapid.IntRange(1, 2).Draw(t, "cpus")}
	size, tasks := rapid.IntRange(1, 6).Draw(t, "size"), map[int]Task{}
	if w.gangs[j] = rapid.Bool().Draw(t, "gang"); w.gangs[j] {
		j.EnqueueGang(Gang{Size: size, PerNode: rapid.IntRange(0, 2).Draw(t, "ppn")})
	}
	if w.Fits(j) != nil {
		t.Skip("the cluster is too small")
	}
	for i := range size {
		if tasks[i] = (Task{Index: i}); !w.gangs[j] {
			near := rapid.SliceOfN(rapid.Uint32Range(1, NodeID(len(w.free))), 0, 2).Draw(t, "near")
			tasks[i] = Task{Index: i, Near: near, Only: len(near) > 0 && rapid.Bool().Draw(t, "only")}
			j.Enqueue(tasks[i])
		}
	}
	w.waiting[j] = tasks
	w.Add(j)
}

func (w *world) finish(i int) {
	p := w.running[i]
	w.running = slices.Delete(w.running, i, i+1)
	w.free[p.Node-1] += p.Job.CPUs
	w.Release(p, start)
}

func (w *world) plan(t *rapid.T) time.Time {
	placements, again := w.Plan(w.now)
	for _, p := range placements {
		task, waited := w.waiting[p.Job][p.Index]
		delete(w.waiting[p.Job], p.Index)
		w.free[p.Node-1] -= p.Job.CPUs
		if !waited || w.free[p.Node-1] < 0 || !w.ready[p.Node-1] || task.Only && !slices.Contains(task.Near, p.Node) {
			t.Fatalf("placed %v (waiting: %v) on node %d; free %v, ready %v", task, waited, p.Node, w.free, w.ready)
		}
	}
	for _, p := range placements {
		if w.gangs[p.Job] && len(w.waiting[p.Job]) > 0 {
			t.Fatalf("gang %d started without %v", p.Job.ID, w.waiting[p.Job])
		}
	}
	w.running = append(w.running, placements...)
	return again
}

func TestEveryTaskRunsOnceWithinTheSlots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		slots := rapid.SliceOfN(rapid.IntRange(2, 4), 1, 4).Draw(t, "slots")
		w := &world{
			Scheduler: cluster(slots...), now: start, free: slices.Clone(slots), ready: slices.Repeat([]bool{true}, len(slots)),
			waiting: map[*Job]map[int]Task{}, gangs: map[*Job]bool{},
		}
		setReady := func(i int, ready bool) {
			w.ready[i] = ready
			w.SetNode(Node{ID: NodeID(i + 1), Slots: slots[i], State: map[bool]State{false: Away, true: Ready}[ready]})
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit": w.submit,
			"wait":   func(*rapid.T) { w.now = w.now.Add(w.LocalityWait / 2) },
			"ready": func(t *rapid.T) {
				setReady(rapid.IntRange(0, len(slots)-1).Draw(t, "node"), rapid.Bool().Draw(t, "ready"))
			},
			"finish": func(t *rapid.T) {
				if len(w.running) > 0 {
					w.finish(rapid.IntRange(0, len(w.running)-1).Draw(t, "task"))
				}
			},
			"": func(t *rapid.T) { w.plan(t) },
		})
		for i := range slots {
			setReady(i, true)
		}
		for again := w.plan(t); len(w.running) > 0 || !again.IsZero(); again = w.plan(t) {
			if len(w.running) > 0 {
				w.finish(0)
			} else {
				w.now = again
			}
		}
		for j, tasks := range w.waiting {
			if len(tasks) > 0 {
				t.Fatalf("job %d never ran %v", j.ID, tasks)
			}
		}
	})
}
