package sched

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var start = time.Unix(1000, 0)

func cluster(slots ...int) *Scheduler {
	s := &Scheduler{LocalityWait: time.Second}
	for i, n := range slots {
		s.SetNode(Node{ID: NodeID(i + 1), Slots: n, State: Ready})
	}
	return s
}

// add makes a job with one task for each list of near nodes.
func add(s *Scheduler, id uint64, near ...[]NodeID) *Job {
	j := &Job{ID: id, CPUs: 1, Interactive: true}
	for i, nodes := range near {
		j.Enqueue(Task{Index: i, Near: nodes})
	}
	s.Add(j)
	return j
}

func anywhere(tasks int) [][]NodeID { return make([][]NodeID, tasks) }

// expect plans, and compares the placements with a list of job.index@node.
func expect(t *testing.T, s *Scheduler, now time.Time, want string) time.Time {
	t.Helper()
	placements, again := s.Plan(now)
	var got []string
	for _, p := range placements {
		got = append(got, fmt.Sprintf("%d.%d@%d", p.Job.ID, p.Index, p.Node))
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		t.Fatalf("placed %v, want %s", got, want)
	}
	return again
}

func TestTaskWaitsBrieflyForItsData(t *testing.T) {
	s := cluster(1, 1, 1)
	j := add(s, 1, []NodeID{2}, []NodeID{2}, []NodeID{2, 3})
	j.Enqueue(Task{Index: 3, Near: []NodeID{2}, Only: true})
	due := expect(t, s, start, "1.0@2 1.2@3")
	if !due.Equal(start.Add(s.LocalityWait)) {
		t.Fatalf("asked to plan again at %v", due)
	}
	expect(t, s, due.Add(-1), "")
	expect(t, s, due, "1.1@1")
	s.Release(Placement{Job: j, Node: 1}, start)
	expect(t, s, due.Add(time.Hour), "")
	s.Release(Placement{Job: j, Node: 2}, start)
	expect(t, s, due.Add(time.Hour), "1.3@2")
}

func TestSpread(t *testing.T) {
	s := cluster(4, 4, 4)
	add(s, 1, anywhere(6)...)
	expect(t, s, start, "1.0@1 1.1@2 1.2@3 1.3@1 1.4@2 1.5@3")
	s = cluster(4, 4, 4)
	add(s, 1, []NodeID{3, 1}, []NodeID{2, 1}, []NodeID{1, 2})
	expect(t, s, start, "1.0@3 1.1@2 1.2@1")
}

func TestJobsShareSlots(t *testing.T) {
	s := cluster(4)
	first := add(s, 1, anywhere(9)...)
	add(s, 2, anywhere(9)...)
	expect(t, s, start, "1.0@1 1.1@1 2.0@1 2.1@1")
	add(s, 3, nil, nil).Withdraw(0)
	s.Release(Placement{Job: first, Node: 1}, start)
	expect(t, s, start, "3.1@1")
}

func TestGangShapes(t *testing.T) {
	for want, gang := range map[string]Gang{
		"1.0@1 1.1@2 1.2@1": {Size: 3}, "1.0@1 1.1@1 1.2@2": {Size: 3, PerNode: 2},
		"1.0@2 1.1@2 1.2@1": {Size: 3, Hosts: []NodeID{2, 2, 1}}, "": {Size: 3, Hosts: []NodeID{2, 2, 2}},
	} {
		s := cluster(2, 2)
		j := add(s, 1)
		if j.EnqueueGang(gang); (s.Fits(j) == nil) != (want != "") {
			t.Errorf("%v: Fits is %v", gang, s.Fits(j))
		}
		expect(t, s, start, want)
	}
}

func TestLaterJobsDoNotStarveAGang(t *testing.T) {
	s := cluster(2)
	first := add(s, 1, nil)
	expect(t, s, start, "1.0@1")
	add(s, 2).EnqueueGang(Gang{Size: 2})
	add(s, 3, nil)
	expect(t, s, start, "")
	s.Release(Placement{Job: first, Node: 1}, start)
	expect(t, s, start, "2.0@1 2.1@1")
}

func TestOnlyNestedJobsTakeLentSlots(t *testing.T) {
	s := cluster(1)
	add(s, 1, nil, nil)
	expect(t, s, start, "1.0@1")
	s.Lend(1, 1)
	expect(t, s, start, "")
	add(s, 2, nil, nil).Nested = true
	expect(t, s, start, "2.0@1")
}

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

func TestSmallTasksDoNotStarveAWideOne(t *testing.T) {
	s := cluster(2)
	first := add(s, 1, nil)
	s.Plan(start)
	wide := add(s, 2, nil)
	wide.CPUs = 2
	add(s, 3, anywhere(100)...)
	if placed, _ := s.Plan(start); placed != nil {
		t.Fatalf("a later task took the slot that the wide one waits for: %+v", placed)
	}
	s.Release(Placement{Job: first, Node: 1}, start)
	if placed, _ := s.Plan(start); len(placed) != 1 || placed[0].Job != wide {
		t.Fatalf("placed %+v", placed)
	}
}

func TestLaterGangDoesNotStarveATask(t *testing.T) {
	s := cluster(1)
	old := add(s, 1, nil)
	add(s, 2).EnqueueGang(Gang{Size: 1})
	if placed, _ := s.Plan(start); len(placed) != 1 || placed[0].Job != old {
		t.Fatalf("placed %+v", placed)
	}
}

func TestRestingJobLendsOnlyToOthers(t *testing.T) {
	s := cluster(1)
	resting := add(s, 1, anywhere(2)...)
	s.Plan(start)
	s.SetResting(resting, true)
	other := add(s, 2, anywhere(2)...)
	if placed, _ := s.Plan(start); len(placed) != 1 || placed[0].Job != other {
		t.Fatalf("placed %+v", placed)
	}
}
