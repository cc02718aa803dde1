package sched

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func addSliced(s *Scheduler, id uint64, ranks int) *Job {
	j := &Job{ID: id, Sliced: true}
	j.EnqueueGang(Gang{Size: ranks})
	s.Add(j)
	return j
}

func expectTurns(t *testing.T, s *Scheduler, want string) {
	t.Helper()
	if tables, _ := s.Timetables(); fmt.Sprint(tables) != want {
		t.Fatalf("the timetables are %v, want %s", tables, want)
	}
}

func TestSlicedJobsTakeTurnsOrShareASlice(t *testing.T) {
	s := cluster(2)
	s.Slices = 2
	first := addSliced(s, 1, 2)
	expect(t, s, start, "1.0@1 1.1@1")
	expectTurns(t, s, "map[]")
	addSliced(s, 2, 1)
	addSliced(s, 3, 1)
	addSliced(s, 4, 1)
	expect(t, s, start, "2.0@1 3.0@1")
	expectTurns(t, s, "map[1:{2 map[1:1 2:2 3:2]}]")

	s.Release(Placement{Job: first, Node: 1}, start)
	s.Release(Placement{Job: first, Node: 1}, start)
	expectTurns(t, s, "map[]")
	expect(t, s, start, "4.0@1")
	expectTurns(t, s, "map[1:{2 map[2:1 3:2]}]")
}

func TestSlicedJobsDoNotKeepAnOlderJobWaiting(t *testing.T) {
	s := cluster(1)
	s.Slices = 4
	first := addSliced(s, 1, 1)
	expect(t, s, start, "1.0@1")
	add(s, 2, nil)
	addSliced(s, 3, 1)
	expect(t, s, start, "")
	s.Release(Placement{Job: first, Node: 1}, start)
	expect(t, s, start, "2.0@1")
}

func TestTaskThatRunsAgainReturnsToItsSlice(t *testing.T) {
	s := cluster(2)
	s.Slices = 3
	addSliced(s, 1, 2)
	second := addSliced(s, 2, 2)
	expect(t, s, start, "1.0@1 1.1@1 2.0@1 2.1@1")
	s.Release(Placement{Job: second, Node: 1}, start)
	second.Enqueue(Task{Index: 1})
	expect(t, s, start, "2.1@1")
	expectTurns(t, s, "map[1:{2 map[1:1 2:2]}]")
}

func TestSlicedJobsShareNodesThatAnOlderJobDoesNotName(t *testing.T) {
	s := sited("ab")
	s.Slices = 2
	addSliced(s, 1, 4)
	expect(t, s, start, "1.0@1 1.1@2 1.2@1 1.3@2")
	older := &Job{ID: 2}
	older.EnqueueGang(Gang{Size: 2, Hosts: []NodeID{1, 1}})
	s.Add(older)
	addSliced(s, 3, 2)
	expect(t, s, start, "3.0@2 3.1@2")
}

func TestSlicedJobsShareASiteThatAnOlderJobHasGivenBack(t *testing.T) {
	s := sited("ab")
	s.Slices = 2
	add(s, 1, []NodeID{2})
	expect(t, s, start, "1.0@2")
	addSubjobs(s, 2, Subjob{Site: "a", Size: 2}, Subjob{Site: "b", Size: 2})
	addSliced(s, 3, 2).Site = "a"
	addSliced(s, 4, 2).Site = "a"
	expect(t, s, expect(t, s, start, ""), "3.0@1 3.1@1 4.0@1 4.1@1")
}

func TestSlicedJobsSpreadOverFullSites(t *testing.T) {
	s := sited("ab")
	s.Slices = 2
	var sites string
	for id := range uint64(8) {
		j := &Job{ID: id + 1, Sliced: true}
		j.EnqueueGang(Gang{Size: 2})
		j.Site = s.BestSite(j, nil, nil)
		sites += j.Site
		// Some come in a burst, with no plan between them.
		if s.Add(j); id%3 == 2 {
			s.Plan(start)
		}
	}
	if sites != "abababab" {
		t.Errorf("the jobs went to %s", sites)
	}
}

func TestSlicedJobGoesWhereItCanShare(t *testing.T) {
	s := sited("ab")
	s.Slices = 3
	add(s, 1, anywhere(2)...).Site = "a"
	addSliced(s, 2, 2).Site = "b"
	addSliced(s, 3, 2).Site = "b"
	s.Plan(start)
	if site := s.BestSite(&Job{Sliced: true}, nil, nil); site != "b" {
		t.Errorf("it went to site %s, which an ordinary job fills", site)
	}
}

func TestWhyASlicedJobDoesNotShare(t *testing.T) {
	s := cluster()
	s.SetNode(Node{ID: 1, Slots: 1, Memory: 3, State: Ready})
	s.Slices = 2
	expectWhy := func(j *Job, want string) {
		t.Helper()
		if s.Plan(start); !strings.Contains(s.Why(j, start), want) {
			t.Errorf("job %d waits because %s, want %s", j.ID, s.Why(j, start), want)
		}
		s.Remove(j)
	}
	addSliced(s, 1, 1).Memory = 2
	large := addSliced(s, 2, 1)
	large.Memory = 2
	expectWhy(large, "too little memory is free to share slots")
	older := add(s, 3, nil)
	expectWhy(addSliced(s, 4, 1), "older job 3 waits")
	s.Remove(older)
	addSliced(s, 5, 1)
	expectWhy(addSliced(s, 6, 1), "too few can be shared")
}

// sliceWorld checks placements and timetables against its own account of a cluster.
type sliceWorld struct {
	*Scheduler
	slots   []int
	running []Placement
	tables  map[NodeID]Timetable
}

const sliceWorldMemory = 8

func (w *sliceWorld) check(t *rapid.T) {
	placements, _ := w.Plan(start)
	w.running = append(w.running, placements...)
	if tables, changed := w.Timetables(); changed {
		w.tables = tables
	}
	// Any count of slices divides this.
	const cycle = 6
	turns := map[*Job][cycle]bool{}
	busy, memory := map[[2]int]int{}, map[NodeID]int64{}
	for _, p := range w.running {
		var runs [cycle]bool
		for at := range runs {
			mask, listed := w.tables[p.Node].Jobs[p.Job.ID]
			if runs[at] = !listed || mask&(1<<(at%w.tables[p.Node].Slices)) != 0; runs[at] {
				busy[[2]int{int(p.Node), at}]++
			}
			if busy[[2]int{int(p.Node), at}] > w.slots[p.Node-1] {
				t.Fatalf("node %d is crowded in slice %d: %v", p.Node, at, w.tables)
			}
		}
		if others, seen := turns[p.Job]; seen && others != runs || !slices.Contains(runs[:], true) || !p.Job.Sliced && slices.Contains(runs[:], false) {
			t.Fatalf("job %d runs in %v, and elsewhere in %v", p.Job.ID, runs, others)
		}
		turns[p.Job] = runs
		if memory[p.Node] += p.Job.Memory; memory[p.Node] > sliceWorldMemory {
			t.Fatalf("node %d has too little memory", p.Node)
		}
	}
}

func (w *sliceWorld) finish(i int) {
	w.Release(w.running[i], start)
	w.running = slices.Delete(w.running, i, i+1)
}

func TestNoSliceIsCrowdedAndEveryGangRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &sliceWorld{Scheduler: &Scheduler{Slices: 3}, slots: rapid.SliceOfN(rapid.IntRange(1, 3), 1, 4).Draw(t, "slots")}
		for i, slots := range w.slots {
			w.SetNode(Node{ID: NodeID(i + 1), Slots: slots, Memory: sliceWorldMemory, State: Ready})
		}
		var jobs []*Job
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				j := &Job{ID: uint64(len(jobs) + 1), Sliced: rapid.IntRange(0, 4).Draw(t, "sliced") > 0, Memory: rapid.Int64Range(0, 2).Draw(t, "memory")}
				if j.EnqueueGang(Gang{Size: rapid.IntRange(1, 6).Draw(t, "ranks")}); w.Fits(j) == nil {
					jobs = append(jobs, j)
					w.Add(j)
				}
			},
			"finish": func(t *rapid.T) {
				if len(w.running) > 0 {
					w.finish(rapid.IntRange(0, len(w.running)-1).Draw(t, "task"))
				}
			},
			"": w.check,
		})
		for ; len(w.running) > 0; w.check(t) {
			w.finish(0)
		}
		if i := slices.IndexFunc(jobs, (*Job).HasGang); i >= 0 || w.Used(1) != 0 {
			t.Fatalf("job %d never ran, or %d slots are still in use", i+1, w.Used(1))
		}
	})
}
