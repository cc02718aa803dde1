package plan

import (
	"fmt"
	"math"
	"slices"
)

// MaxSeconds is the longest that a task may be.
const MaxSeconds = 1e12

// CycleError says that tasks wait for each other: each for the next, and the last for the first.
type CycleError struct{ Tasks []int32 }

func (e *CycleError) Error() string {
	return fmt.Sprintf("task %d waits for itself, in a cycle of %d", e.Tasks[0], len(e.Tasks))
}

// Order returns the tasks with each after those that it waits for. Tasks that are in such an order stay in it.
func (w *Workflow) Order() ([]int32, error) {
	g, err := newGraph(w)
	if err != nil {
		return nil, err
	}
	return g.order, nil
}

// edge comes from a parent, and weighs the files that the parent writes and the child reads.
type edge struct {
	parent int32
	bytes  float64
}

// graph is a checked workflow. It lists only parents: what needs children walks the order backwards.
type graph struct {
	seconds []float64
	// A task's edges start at firstEdge[task].
	firstEdge []int32
	edges     []edge
	files     []fileUse
	// mentions counts all Inputs and After, and so is the most edges that there can be.
	mentions int
	// order has each task after its parents.
	order []int32
	// shortest and work are the least and the sum of seconds.
	shortest, work float64
}

// fileUse counts tasks from 1, so that 0 is none.
type fileUse struct{ writer, lastReader int32 }

func (g *graph) parents(task int32) []edge { return g.edges[g.firstEdge[task]:g.firstEdge[task+1]] }

func newGraph(w *Workflow) (*graph, error) {
	n := len(w.Tasks)
	g := &graph{seconds: make([]float64, n), firstEdge: make([]int32, n+1), files: make([]fileUse, len(w.Sizes)), order: make([]int32, n)}
	if file := slices.IndexFunc(w.Sizes, func(size int64) bool { return size < 0 }); file >= 0 {
		return nil, fmt.Errorf("file %d has a negative size", file)
	}
	if err := g.noteTasks(w); err != nil {
		return nil, err
	}
	if g.mentions+n > math.MaxInt32 {
		return nil, fmt.Errorf("a workflow may have at most %d tasks and inputs", math.MaxInt32)
	}
	sorted, err := g.link(w)
	if err == nil && !sorted {
		g.order, err = g.walk(g.order)
	}
	return g, err
}

// noteTasks takes down seconds and writers.
func (g *graph) noteTasks(w *Workflow) error {
	shortest, work, mentions, files := float64(MaxSeconds), 0.0, 0, g.files
	for i := range w.Tasks {
		task := &w.Tasks[i]
		if !(task.Seconds >= 0 && task.Seconds <= MaxSeconds) {
			return fmt.Errorf("task %d takes %g seconds, not 0 to %g", i, task.Seconds, MaxSeconds)
		}
		seconds := math.Abs(task.Seconds) // -0 would not compare by its bits.
		g.seconds[i], g.order[i] = seconds, int32(i)
		shortest, work, mentions = sooner(shortest, seconds), work+seconds, mentions+len(task.Inputs)+len(task.After)
		for _, file := range task.Outputs {
			if uint(file) >= uint(len(files)) {
				return fmt.Errorf("task %d writes file %d, which does not exist", i, file)
			}
			if other := int(files[file].writer) - 1; other >= 0 && other != i {
				return fmt.Errorf("tasks %d and %d both write file %d", other, i, file)
			}
			files[file].writer = int32(i + 1)
		}
	}
	g.shortest, g.work, g.mentions = shortest, work, mentions
	return nil
}

// link makes one edge for each parent of each task, and reports whether all parents come before their children.
func (g *graph) link(w *Workflow) (sorted bool, err error) {
	edges, files, count := make([]edge, g.mentions), g.files, int32(0)
	// A parent's latest edge is the one before pastEdge[parent].
	pastEdge := make([]int32, len(w.Tasks))
	sorted = true
	for i := range w.Tasks {
		task, child, first := &w.Tasks[i], int32(i), count
		add := func(parent int32, bytes int64) {
			if pastEdge[parent] > first {
				edges[pastEdge[parent]-1].bytes += float64(bytes)
				return
			}
			edges[count] = edge{parent, float64(bytes)}
			count++
			pastEdge[parent], sorted = count, sorted && parent < child
		}
		for _, file := range task.Inputs {
			if uint(file) >= uint(len(files)) {
				return false, fmt.Errorf("task %d reads file %d, which does not exist", i, file)
			}
			if use := &files[file]; use.writer != 0 && use.lastReader != child+1 {
				use.lastReader = child + 1
				add(use.writer-1, w.Sizes[file])
			}
		}
		for _, parent := range task.After {
			if uint(parent) >= uint(len(w.Tasks)) {
				return false, fmt.Errorf("task %d follows task %d, which does not exist", i, parent)
			}
			add(parent, 0)
		}
		g.firstEdge[i+1] = count
	}
	g.edges = edges[:count]
	return sorted, nil
}

// walk lists each of the roots straight after those of its ancestors that are not listed yet.
func (g *graph) walk(roots []int32) ([]int32, error) {
	const unseen, open, listed = 0, 1, 2
	type visit struct{ task, nextEdge int32 }
	states, order := make([]uint8, len(g.seconds)), make([]int32, 0, len(g.seconds))
	var path []visit
	for _, root := range roots {
		if states[root] == unseen {
			states[root], path = open, append(path, visit{root, g.firstEdge[root]})
		}
		for len(path) > 0 {
			top := &path[len(path)-1]
			if top.nextEdge == g.firstEdge[top.task+1] {
				states[top.task], order, path = listed, append(order, top.task), path[:len(path)-1]
				continue
			}
			parent := g.edges[top.nextEdge].parent
			top.nextEdge++
			switch states[parent] {
			case unseen:
				states[parent], path = open, append(path, visit{parent, g.firstEdge[parent]})
			case open:
				cycle := new(CycleError)
				for _, v := range path[slices.IndexFunc(path, func(v visit) bool { return v.task == parent }):] {
					cycle.Tasks = append(cycle.Tasks, v.task)
				}
				return nil, cycle
			}
		}
	}
	return order, nil
}

// ranks returns the upward ranks: the longest way from each task's start to the end of the workflow, at the given
// cost of a second of work and of a byte.
func (g *graph) ranks(perSecond, perByte float64) []float64 {
	ranks := make([]float64, len(g.seconds))
	for i := len(g.order) - 1; i >= 0; i-- {
		task := g.order[i]
		rank := ranks[task] + g.seconds[task]*perSecond
		ranks[task] = rank
		for _, e := range g.parents(task) {
			ranks[e.parent] = later(ranks[e.parent], rank+e.bytes*perByte)
		}
	}
	return ranks
}
