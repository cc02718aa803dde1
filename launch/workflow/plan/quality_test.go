package plan_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gridfield/internal/shapes"
	"gridfield/launch/workflow/plan"
	"gridfield/launch/workflow/wfformat"
)

func readRecorded(t *testing.T, path string) *plan.Workflow {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	g, err := wfformat.Read(data)
	if err != nil {
		t.Fatal(path, err)
	}
	return g.Model()
}

// checkNearHEFT holds each planner to 5% over HEFT's makespan on average, on each platform, and 15% at worst.
func checkNearHEFT(t *testing.T, workflows map[string]*plan.Workflow) {
	others := planners[1:]
	for _, p := range shapes.Platforms() {
		means := make([]float64, len(others))
		for name, w := range workflows {
			yardstick := mustPlan(t, plan.HEFT{}, w, p.Platform).Makespan()
			for i, planner := range others {
				ratio := mustPlan(t, planner, w, p.Platform).Makespan() / yardstick
				if means[i] += ratio / float64(len(workflows)); ratio > 1.15 {
					t.Errorf("%#v takes %.3f of HEFT's makespan for %s on %s", planner, ratio, name, p.Name)
				}
			}
		}
		if slices.Max(means) > 1.05 {
			t.Errorf("on %s, %#v take %.3f of HEFT's makespan on average", p.Name, others, means)
		}
	}
}

func TestRecordedWorkflowsAreNearHEFT(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(outsideData(t, "workflows"), "*.json"))
	if len(paths) == 0 {
		t.Fatal("there are no workflows")
	}
	workflows := map[string]*plan.Workflow{}
	for _, path := range paths {
		workflows[filepath.Base(path)] = readRecorded(t, path)
	}
	checkNearHEFT(t, workflows)
}

func TestGeneratedWorkflowsAreNearHEFT(t *testing.T) {
	workflows := map[string]*plan.Workflow{}
	for _, shape := range slices.Concat(shapes.Science, shapes.Plain) {
		for _, tasks := range []int{70, 350} {
			workflows[fmt.Sprint(shape.Name, " of ", tasks)] = shape.Make(tasks, 7)
		}
	}
	checkNearHEFT(t, workflows)
}

// remoteShare returns the bytes that are fetched, as a share of all that tasks read from each other.
func remoteShare(w *plan.Workflow, s plan.Schedule) float64 {
	writers, read := writersOf(w), int64(0)
	for _, task := range w.Tasks {
		for _, file := range task.Inputs {
			if _, written := writers[file]; written {
				read += w.Sizes[file]
			}
		}
	}
	return float64(s.RemoteBytes(w)) / float64(read)
}

func TestMontageReadsLittleRemotely(t *testing.T) {
	recorded := readRecorded(t, outsideData(t, "workflows/montage-chameleon-dss-15d-001.json"))
	untimed := &plan.Workflow{Tasks: slices.Clone(recorded.Tasks), Sizes: recorded.Sizes}
	for i := range untimed.Tasks {
		untimed.Tasks[i].Seconds = 1
	}
	for name, w := range map[string]*plan.Workflow{"recorded": recorded, "equal": untimed} {
		for _, slots := range []int{1, 2, 4} {
			share := remoteShare(w, mustPlan(t, plan.Adaptive{}, w, oneSite(8, slots, 125e6)))
			if t.Logf("%s times, %d slots: %.1f%%", name, slots, 100*share); share >= 0.1 {
				t.Error("that is 10% or more")
			}
		}
	}
}

func TestPipelinesStayBesideTheirInputs(t *testing.T) {
	w := shapes.Pipelines.Make(1000, 1)
	if share := remoteShare(w, mustPlan(t, plan.Adaptive{}, w, oneSite(8, 2, 125e6))); share > 0.1 {
		t.Errorf("%.0f%% is read remotely", 100*share)
	}
}

func TestSplitCutsFewBytes(t *testing.T) {
	p := &plan.Platform{Sites: []plan.Site{{Nodes: 8, Slots: 2, Speed: 1}, {Nodes: 4, Slots: 2, Speed: 2}, {Nodes: 6, Slots: 1, Speed: 0.5}}, LAN: 125e6, WAN: 12.5e6}
	for _, shape := range []shapes.Shape{shapes.Pipelines, shapes.Mosaic} {
		w := shape.Make(2000, 1)
		split, whole := mustPlan(t, plan.OnePass{Split: true}, w, p).WANBytes(w), mustPlan(t, plan.HEFT{}, w, p).WANBytes(w)
		if split > whole*2/3 {
			t.Errorf("%s: %d bytes cross the WAN, and %d under HEFT", shape.Name, split, whole)
		}
	}
}
