package plan_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gridfield/internal/shapes"
	"gridfield/launch/workflow/plan"
)

// Every run tries the same cases, unless the command line gives another seed.
func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
}

var planners = []plan.Planner{plan.HEFT{}, plan.Adaptive{}, plan.Hierarchical{}, plan.OnePass{}, plan.OnePass{Split: true}}

func before(a, b float64) bool { return a < b-1e-9*math.Max(1, b) }

// readyAt works out from the rules alone when a task could start on a node.
func readyAt(w *plan.Workflow, p *plan.Platform, s plan.Schedule, writers map[int32]int32, task int, site, node int32) (ready float64) {
	weights := map[int32]float64{}
	for _, parent := range w.Tasks[task].After {
		weights[parent] = 0
	}
	for _, file := range slices.Compact(slices.Sorted(slices.Values(w.Tasks[task].Inputs))) {
		if parent, written := writers[file]; written {
			weights[parent] += float64(w.Sizes[file])
		}
	}
	for parent, bytes := range weights {
		from := s[parent]
		if from.Site != site {
			from.End += bytes / p.WAN
		} else if from.Node != node {
			from.End += bytes / p.LAN
		}
		ready = max(ready, from.End)
	}
	return ready
}

func writersOf(w *plan.Workflow) map[int32]int32 {
	writers := map[int32]int32{}
	for i, task := range w.Tasks {
		for _, file := range task.Outputs {
			writers[file] = int32(i)
		}
	}
	return writers
}

// validate shares no code with the planners.
func validate(w *plan.Workflow, p *plan.Platform, s plan.Schedule) error {
	if len(s) != len(w.Tasks) {
		return fmt.Errorf("%d bookings for %d tasks", len(s), len(w.Tasks))
	}
	writers, slots := writersOf(w), map[[3]int32][]plan.Booking{}
	for i, b := range s {
		if b.Site < 0 || int(b.Site) >= len(p.Sites) || b.Node < 0 || int(b.Node) >= p.Sites[b.Site].Nodes || b.Slot < 0 || int(b.Slot) >= p.Sites[b.Site].Slots {
			return fmt.Errorf("task %d is on no slot: %+v", i, b)
		}
		if end := b.Start + w.Tasks[i].Seconds/p.Sites[b.Site].Speed; math.IsNaN(end+b.End) || before(end, b.End) || before(b.End, end) {
			return fmt.Errorf("task %d should end at %v: %+v", i, end, b)
		}
		if ready := readyAt(w, p, s, writers, i, b.Site, b.Node); before(b.Start, ready) {
			return fmt.Errorf("task %d starts before %v: %+v", i, ready, b)
		}
		slot := [3]int32{b.Site, b.Node, b.Slot}
		slots[slot] = append(slots[slot], b)
	}
	for _, bookings := range slots {
		slices.SortFunc(bookings, func(a, b plan.Booking) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End)) })
		for i := 1; i < len(bookings); i++ {
			if bookings[i].Start < bookings[i-1].End {
				return fmt.Errorf("%+v overlaps %+v", bookings[i], bookings[i-1])
			}
		}
	}
	return nil
}

// drawWorkflow shuffles its tasks, and has repeated inputs, files that nobody writes and tasks that take no time.
func drawWorkflow(t *rapid.T) *plan.Workflow {
	n := rapid.IntRange(0, 120).Draw(t, "tasks")
	w, places := &plan.Workflow{Tasks: make([]plan.Task, n), Sizes: []int64{1e9}}, make([]int32, n)
	for i := range places {
		places[i] = int32(i)
	}
	places = rapid.Permutation(places).Draw(t, "places")
	seconds := rapid.OneOf(rapid.SampledFrom([]float64{0, 1, 1, 10}), rapid.Float64Range(0.001, 100))
	for i, place := range places {
		task := plan.Task{Seconds: seconds.Draw(t, "seconds")}
		task.Inputs = rapid.SliceOfN(rapid.Int32Range(0, int32(len(w.Sizes)-1)), 0, 4).Draw(t, "inputs")
		if i > 0 {
			task.After = rapid.SliceOfN(rapid.SampledFrom(places[:i]), 0, 1).Draw(t, "after")
		}
		for _, size := range rapid.SliceOfN(rapid.Int64Range(0, 1e9), 0, 3).Draw(t, "outputs") {
			task.Outputs, w.Sizes = append(task.Outputs, int32(len(w.Sizes))), append(w.Sizes, size)
		}
		w.Tasks[place] = task
	}
	return w
}

func drawPlatform(t *rapid.T) *plan.Platform {
	site := rapid.Custom(func(t *rapid.T) plan.Site {
		return plan.Site{Nodes: rapid.IntRange(1, 9).Draw(t, "nodes"), Slots: rapid.IntRange(1, 3).Draw(t, "slots"), Speed: rapid.Float64Range(0.25, 4).Draw(t, "speed")}
	})
	bandwidth := rapid.SampledFrom([]float64{1e3, 1e6, 125e6, 1e10})
	return &plan.Platform{Sites: rapid.SliceOfN(site, 1, 4).Draw(t, "sites"), LAN: bandwidth.Draw(t, "lan"), WAN: bandwidth.Draw(t, "wan")}
}

func TestSchedulesAreValidAndRepeatable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, p := drawWorkflow(t), drawPlatform(t)
		for _, planner := range planners {
			s, err := planner.Plan(w, p)
			if err = cmp.Or(err, validate(w, p, s)); err != nil {
				t.Fatalf("%#v: %v", planner, err)
			}
			if again, _ := planner.Plan(w, p); !reflect.DeepEqual(s, again) {
				t.Fatalf("%#v made two schedules", planner)
			}
		}
	})
}

// mustPlan returns a valid schedule.
func mustPlan(t *testing.T, planner plan.Planner, w *plan.Workflow, p *plan.Platform) plan.Schedule {
	t.Helper()
	s, err := planner.Plan(w, p)
	if err == nil {
		err = validate(w, p, s)
	}
	if err != nil {
		t.Fatalf("%#v: %v", planner, err)
	}
	return s
}

func oneSite(nodes, slots int, lan float64) *plan.Platform {
	return &plan.Platform{Sites: []plan.Site{{Nodes: nodes, Slots: slots, Speed: 1}}, LAN: lan}
}

// Slots with thousands of tasks have more gaps than the fast planners keep.
func TestLongSchedulesAreValid(t *testing.T) {
	p := &plan.Platform{Sites: []plan.Site{{Nodes: 6, Slots: 2, Speed: 1}, {Nodes: 4, Slots: 1, Speed: 2}}, LAN: 1e7, WAN: 2e6}
	for _, shape := range shapes.Plain {
		w := shape.Make(3000, 1)
		for _, planner := range planners {
			mustPlan(t, planner, w, p)
		}
	}
}
