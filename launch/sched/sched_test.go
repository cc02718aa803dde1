package sched

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gridfield/internal/wire"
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
	parent := add(s, 1, nil, nil)
	expect(t, s, start, "1.0@1")
	s.Lend(Placement{Job: parent, Node: 1}, +1)
	expect(t, s, start, "")
	add(s, 2, nil, nil).Nested = true
	expect(t, s, start, "2.0@1")
}

func TestAwaitedJobBorrowsOnlyWhatIsLent(t *testing.T) {
	s := cluster(4)
	limit := func(paused bool) { s.SetPolicy([]Queue{{Queue: &wire.Queue{Slots: 1, Paused: paused}}}, nil) }
	limit(false)
	waiter := Placement{Job: add(s, 1, nil, nil), Node: 1}
	expect(t, s, start, "1.0@1")
	awaited := add(s, 2, anywhere(3)...)
	add(s, 3, nil)
	s.Lend(waiter, +1)
	s.SetAwaited(waiter.Job, true)
	expect(t, s, start, "")
	s.SetAwaited(waiter.Job, false)
	s.SetAwaited(awaited, true)
	limit(true)
	expect(t, s, start, "")
	limit(false)
	expect(t, s, start, "2.0@1")
	s.Release(Placement{Job: awaited, Node: 1}, start)
	expect(t, s, start, "2.1@1")
	s.Release(Placement{Job: awaited, Node: 1}, start)
	s.Lend(waiter, -1)
	expect(t, s, start, "")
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

func TestNestedJobsPassQueueLimitsAndWindows(t *testing.T) {
	s := cluster(2)
	shut := []*wire.Window{{Days: 1 << time.Monday, FromMinute: 0, ToMinute: 60}}
	s.SetPolicy([]Queue{{Queue: &wire.Queue{Name: "q", Slots: 1, UserSlots: 1, Windows: shut}}}, nil)
	add(s, 1, nil).Queue = "q"
	if again := expect(t, s, start, ""); !again.Equal(time.Date(1970, 1, 5, 0, 0, 0, 0, time.UTC)) {
		t.Fatalf("asked to plan again at %v", again)
	}
	nested := add(s, 2, nil, nil)
	nested.Queue, nested.Nested = "q", true
	expect(t, s, start, "2.0@1 2.1@1")
}

func TestRestingJobLendsItsPartOfAQueue(t *testing.T) {
	s := cluster(4)
	s.SetPolicy([]Queue{{Queue: &wire.Queue{UserSlots: 1}}}, nil)
	resting := add(s, 1, nil, nil)
	expect(t, s, start, "1.0@1")
	s.SetResting(resting, true)
	add(s, 2, nil, nil)
	expect(t, s, start, "2.0@1")
}

func TestTaskFoundRunningCountsFromItsStart(t *testing.T) {
	s := cluster(1)
	old := Placement{Job: &Job{ID: 1, CPUs: 1, User: "ann"}, Node: 1, Start: start.Add(-time.Hour)}
	s.Charge("ann", 0, start)
	s.Charge("bob", 50*time.Minute, start)
	s.Occupy(old)
	s.Release(old, start)
	add(s, 2, nil).User = "ann"
	add(s, 3, nil).User = "bob"
	expect(t, s, start, "3.0@1")
}
