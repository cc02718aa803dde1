package plan_test

import (
	"cmp"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gridfield/launch/workflow/plan"
)

func outsideData(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(os.Getenv("GF_TEST_DATA"), name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("GF_TEST_DATA does not name a directory that holds %s", name)
	}
	return path
}

func TestHEFTGivesThePublishedSchedule(t *testing.T) {
	var example struct {
		Processors int
		Tasks      []struct {
			Cost []float64
			Rank float64 `json:"rank_up"`
		}
		Edges    []struct{ From, To, Cost int64 }
		Schedule []struct {
			Task, Processor int32
			Start, End      float64
		}
	}
	data, err := os.ReadFile(outsideData(t, "heft-example.json"))
	if err := cmp.Or(err, json.Unmarshal(data, &example)); err != nil {
		t.Fatal(err)
	}
	w, p := &plan.Workflow{}, &plan.Platform{Sites: slices.Repeat([]plan.Site{{Nodes: 1, Slots: 1, Speed: 1}}, example.Processors), WAN: 1}
	var costs [][]float64
	for _, task := range example.Tasks {
		mean := 0.0
		for _, cost := range task.Cost {
			mean += cost / float64(example.Processors)
		}
		w.Tasks, costs = append(w.Tasks, plan.Task{Seconds: mean}), append(costs, task.Cost)
	}
	for file, e := range example.Edges {
		from, to := &w.Tasks[e.From-1], &w.Tasks[e.To-1]
		from.Outputs, to.Inputs, w.Sizes = append(from.Outputs, int32(file)), append(to.Inputs, int32(file)), append(w.Sizes, e.Cost)
	}
	s, ranks, err := plan.HEFTWithCosts(w, p, costs)
	if err != nil || s.Makespan() != 80 {
		t.Fatalf("makespan %v, %v", s.Makespan(), err)
	}
	for _, want := range example.Schedule {
		i := want.Task - 1
		if s[i] != (plan.Booking{Site: want.Processor - 1, Start: want.Start, End: want.End}) || math.Abs(ranks[i]-example.Tasks[i].Rank) > 0.001 {
			t.Errorf("got %+v and rank %v, want %+v and %v", s[i], ranks[i], want, example.Tasks[i].Rank)
		}
	}
}

// Task 2 waits beside task 0 for 5 s after both its parents have ended. The tasks of lower rank fit into that gap.
func TestTasksAreInsertedIntoGaps(t *testing.T) {
	w := &plan.Workflow{Sizes: []int64{50, 5, 50}, Tasks: []plan.Task{
		{Seconds: 10, Outputs: []int32{0}},
		{Seconds: 10, Outputs: []int32{1, 2}},
		{Seconds: 20, Inputs: []int32{0, 1}},
		{Seconds: 25, Inputs: []int32{2}},
		{Seconds: 3},
		{Seconds: 2},
	}}
	for _, planner := range planners {
		s := mustPlan(t, planner, w, oneSite(2, 1, 1))
		node := s[0].Node
		if s.Makespan() != 35 || s[4] != (plan.Booking{Node: node, Start: 10, End: 13}) || s[5] != (plan.Booking{Node: node, Start: 13, End: 15}) {
			t.Errorf("%#v: %+v", planner, s)
		}
	}
}

// firstFit tries every idle period of a slot.
func firstFit(booked []plan.Booking, ready, length float64) float64 {
	slices.SortFunc(booked, func(a, b plan.Booking) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End)) })
	for _, b := range booked {
		if ready+length <= b.Start {
			break
		}
		ready = max(ready, b.End)
	}
	return ready + length
}

// HEFT's short cuts must change nothing: no slot could have ended any task sooner.
func TestHEFTTakesTheEarliestFinish(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, p := drawWorkflow(t), drawPlatform(t)
		s, err := plan.HEFT{}.Plan(w, p)
		if err != nil {
			t.Fatal(err)
		}
		writers, booked := writersOf(w), map[[3]int32][]plan.Booking{}
		for _, task := range plan.HEFTOrder(w, p) {
			for i, site := range p.Sites {
				for n := range site.Nodes * site.Slots {
					slot := [3]int32{int32(i), int32(n / site.Slots), int32(n % site.Slots)}
					ready := readyAt(w, p, s, writers, int(task), slot[0], slot[1])
					// A gap that fits exactly may or may not after rounding.
					if end := firstFit(booked[slot], ready, w.Tasks[task].Seconds/site.Speed*(1+1e-5)); before(end, s[task].End) {
						t.Fatalf("task %d got %+v, but could end at %v on %v", task, s[task], end, slot)
					}
				}
			}
			slot := [3]int32{s[task].Site, s[task].Node, s[task].Slot}
			booked[slot] = append(booked[slot], s[task])
		}
	})
}
