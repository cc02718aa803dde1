package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"gridfield/internal/shapes"
	"gridfield/launch/workflow/plan"
	"gridfield/launch/workflow/wfformat"
)

const (
	plannedTasks = 10_000
	// millionLimit is what a million tasks may take to plan.
	millionLimit = 10 * time.Second
)

// thousandNodes returns one site, or four unequal ones.
func thousandNodes(split bool, slots int) *plan.Platform {
	p := &plan.Platform{Sites: []plan.Site{{Nodes: 1000, Speed: 1}}, LAN: 125e6, WAN: 12.5e6}
	if split {
		p.Sites = []plan.Site{{Nodes: 400, Speed: 1}, {Nodes: 300, Speed: 1.5}, {Nodes: 200, Speed: 0.7}, {Nodes: 100, Speed: 2}}
	}
	for i := range p.Sites {
		p.Sites[i].Slots = slots
	}
	return p
}

// medianTime starts each run with a collected heap, so that none pays for another's garbage.
func medianTime(runs int, run func()) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		runtime.GC()
		began := time.Now()
		run()
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[runs/2]
}

func timePlanner(planner plan.Planner, w *plan.Workflow, p *plan.Platform, runs int) (took time.Duration, s plan.Schedule, err error) {
	took = medianTime(runs, func() { s, err = planner.Plan(w, p) })
	return took, s, err
}

// copyTimes reads each task once and writes its booking, as any planner must.
func copyTimes(w *plan.Workflow) plan.Schedule {
	s := make(plan.Schedule, len(w.Tasks))
	for i := range s {
		s[i].End = w.Tasks[i].Seconds
	}
	return s
}

// planningSpeed judges by the first shape, and reports the others.
func planningSpeed(planner plan.Planner, p *plan.Platform, wanted float64) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		var ours, theirs []string
		var ratios []float64
		all := []shapes.Shape{shapes.ForkJoin, shapes.Bag, shapes.Merge, shapes.Pipelines, shapes.Layers, shapes.Mosaic, shapes.Tangle, shapes.Dense, shapes.Chain}
		for _, shape := range all {
			w := shape.Make(plannedTasks, 1)
			slow, yardstick, err := timePlanner(plan.HEFT{}, w, p, b.runs)
			if err != nil {
				return "", err
			}
			fast, s, err := timePlanner(planner, w, p, b.runs)
			if err != nil {
				return "", err
			}
			ratios = append(ratios, slow.Seconds()/fast.Seconds())
			ours = append(ours, fmt.Sprintf("%s %.2f ms (%.1f× as fast, makespan %.3f)", shape.Name, 1000*fast.Seconds(), slow.Seconds()/fast.Seconds(), s.Makespan()/yardstick.Makespan()))
			theirs = append(theirs, fmt.Sprintf("%s %.1f ms", shape.Name, 1000*slow.Seconds()))
		}
		w := all[0].Make(plannedTasks, 1)
		floor := medianTime(b.runs, func() { runtime.KeepAlive(copyTimes(w)) })
		return fmt.Sprintf("%s | HEFT: %s | copying the times into a schedule: %.3f ms | 1/%v of HEFT's time on %s | %s", strings.Join(ours, "; "), strings.Join(theirs, "; "),
			1000*floor.Seconds(), wanted, all[0].Name, verdict(ratios[0] >= wanted, fmt.Sprintf("1/%.0f", ratios[0]))), nil
	}
}

func planMillion(b *bench) (string, error) {
	var figures []string
	var longest time.Duration
	for _, shape := range append(slices.Clone(shapes.Plain), shapes.Mosaic) {
		w := shape.Make(1_000_000, 1)
		adaptive, _, err := timePlanner(plan.Adaptive{}, w, thousandNodes(false, 1), min(b.runs, 3))
		if err != nil {
			return "", err
		}
		hierarchical, _, err := timePlanner(plan.Hierarchical{}, w, thousandNodes(true, 1), min(b.runs, 3))
		if err != nil {
			return "", err
		}
		longest, figures = max(longest, adaptive, hierarchical), append(figures, fmt.Sprintf("%s %.2f and %.2f s", shape.Name, adaptive.Seconds(), hierarchical.Seconds()))
	}
	return fmt.Sprintf("%s | | | under %v | %s", strings.Join(figures, "; "), millionLimit, verdict(longest < millionLimit, fmt.Sprintf("%.1f s at most", longest.Seconds()))), nil
}

func planRecorded(*bench) (string, error) {
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("GF_TEST_DATA"), "workflows", "*.json"))
	if len(paths) == 0 {
		return "| | | | not run: it needs GF_TEST_DATA to name a directory that holds workflows/*.json", nil
	}
	tallies := []*tally{{name: "adaptive", planner: plan.Adaptive{}}, {name: "hierarchical", planner: plan.Hierarchical{}}}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		g, err := wfformat.Read(data)
		if err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		for _, t := range tallies {
			if err := t.add(g.Model()); err != nil {
				return "", err
			}
		}
	}
	var figures []string
	var mean, worst float64
	for _, t := range tallies {
		mean, worst = max(mean, t.makespans/t.cases), max(worst, t.worst)
		figures = append(figures, fmt.Sprintf("%s: %.3f on average and %.3f at worst, moving %.2f of the bytes", t.name, t.makespans/t.cases, t.worst, t.bytes/t.cases))
	}
	return fmt.Sprintf("%s | HEFT is 1, in each of %v cases | | 1.05 on average, 1.15 at worst | %s", strings.Join(figures, "; "), tallies[0].cases,
		verdict(mean <= 1.05 && worst <= 1.15, fmt.Sprintf("%.3f and %.3f", mean, worst))), nil
}

// tally adds up a planner's makespans and remote bytes, each as a share of HEFT's.
type tally struct {
	name                           string
	planner                        plan.Planner
	cases, makespans, worst, bytes float64
}

func (t *tally) add(w *plan.Workflow) error {
	for _, p := range shapes.Platforms() {
		yardstick, err := plan.HEFT{}.Plan(w, p.Platform)
		if err != nil {
			return err
		}
		s, err := t.planner.Plan(w, p.Platform)
		if err != nil {
			return err
		}
		ratio := s.Makespan() / yardstick.Makespan()
		t.cases, t.makespans, t.worst = t.cases+1, t.makespans+ratio, max(t.worst, ratio)
		t.bytes += float64(s.RemoteBytes(w)+1) / float64(yardstick.RemoteBytes(w)+1)
	}
	return nil
}
