// Package dag is a workflow as its front ends describe it: files, and the steps that make them from each other.
package dag

import (
	"time"

	"gridfield/launch/workflow/plan"
)

// Graph is a workflow. Each step comes after those that it depends on.
type Graph struct {
	Files []File
	Steps []Step
}

// File is in the cluster or, if it is only read, may be a local one that is shipped.
type File struct {
	// Name is where commands find it or leave it, within their working directory.
	Name string
	// One of Path, in the cluster, and Local is set.
	Path, Local string
	// Size is what it is expected to weigh, if that is known.
	Size int64
}

// Step is one command. It is one task or, if it has split inputs, one for each fragment of those.
type Step struct {
	// Command is for /bin/sh. Env, as NAME=VALUE, is added to the job's and counts as part of the command.
	Command string
	Env     []string
	// These are places in Files, each at most once. Task i gets only fragment i of a split input, and writes
	// fragment i of each output. A step with no outputs always runs.
	Inputs, SplitInputs, Outputs []int
	// After lists steps that must be over first, besides those that make its inputs.
	After []int
	// OutHeader is how many lines at the start of each task's outputs are a header.
	OutHeader *int

	// CPUs, Memory and TimeLimit are for each task. What is 0 is the job's.
	CPUs      int
	Memory    int64
	TimeLimit time.Duration

	// Steps of one Kind are expected to take equally long, in this workflow and in later ones.
	Kind string
	// Seconds is how long a task is expected to take, if that is known.
	Seconds *float64
	// Place names the step in messages, such as "Makeflow:12".
	Place string
}

// unknownSeconds is what a step is taken to last if nothing says.
const unknownSeconds = 1

// Model returns the graph as planners see it, with one task for each step.
func (g *Graph) Model() *plan.Workflow {
	w := &plan.Workflow{Tasks: make([]plan.Task, len(g.Steps)), Sizes: make([]int64, len(g.Files))}
	for i, file := range g.Files {
		w.Sizes[i] = file.Size
	}
	for i, step := range g.Steps {
		w.Tasks[i] = plan.Task{Seconds: unknownSeconds, Inputs: narrow(step.SplitInputs, step.Inputs), Outputs: narrow(step.Outputs), After: narrow(step.After)}
		if step.Seconds != nil {
			w.Tasks[i].Seconds = *step.Seconds
		}
	}
	return w
}

func narrow(lists ...[]int) (all []int32) {
	for _, list := range lists {
		for _, n := range list {
			all = append(all, int32(n))
		}
	}
	return all
}
