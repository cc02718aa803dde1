// Package plan schedules a graph of tasks on a platform. Its planners are pure and deterministic.
package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Workflow is a graph of tasks, in any order. A task follows those that write its inputs.
type Workflow struct {
	Tasks []Task
	// Sizes has the bytes of each file. One that no task writes is everywhere.
	Sizes []int64
}

// Task takes one slot for Seconds / its site's speed.
type Task struct {
	Seconds float64
	// Inputs and Outputs are places in Sizes. After lists other tasks that must end first.
	Inputs, Outputs, After []int32
}

// Platform is where tasks can run. A file crosses between two nodes in size / bandwidth, with no contention.
type Platform struct {
	Sites []Site  `json:"sites"`
	LAN   float64 `json:"lan_bytes_per_s"`
	WAN   float64 `json:"wan_bytes_per_s"`
}

// Site is a group of equal nodes.
type Site struct {
	Name  string  `json:"name"`
	Nodes int     `json:"nodes"`
	Slots int     `json:"slots"`
	Speed float64 `json:"speed"`
}

// Booking is where and when one task runs. Nodes count from 0 in their site, and slots in their node.
type Booking struct {
	Site, Node, Slot int32
	Start, End       float64
}

// Schedule has a booking for each task.
type Schedule []Booking

// Planner makes schedules. It fails only if the workflow or the platform is malformed.
type Planner interface {
	Plan(*Workflow, *Platform) (Schedule, error)
}

// Named returns the planner of that name, in any letter case.
func Named(name string) (Planner, error) {
	switch strings.ToLower(name) {
	case "heft":
		return HEFT{}, nil
	case "adaptive":
		return Adaptive{}, nil
	case "hierarchical":
		return Hierarchical{}, nil
	}
	return nil, fmt.Errorf("there is no planner %q; there are heft, adaptive and hierarchical", name)
}

// Makespan returns when the last task ends.
func (s Schedule) Makespan() (last float64) {
	for i := range s {
		last = later(last, s[i].End)
	}
	return last
}

// RemoteBytes returns what crosses between nodes. A node keeps what it fetches, so a file counts once for each
// node that reads it, besides its writer's.
func (s Schedule) RemoteBytes(w *Workflow) int64 {
	near, far := s.traffic(w)
	return addBytes(near, far)
}

// WANBytes returns the part of RemoteBytes that crosses between sites.
func (s Schedule) WANBytes(w *Workflow) int64 {
	_, far := s.traffic(w)
	return far
}

func (s Schedule) traffic(w *Workflow) (near, far int64) {
	writers := make([]*Booking, len(w.Sizes))
	// The places of one file's readers lie side by side, and end at ends[file] once they are filled in.
	ends := make([]int, len(w.Sizes)+1)
	for i, task := range w.Tasks {
		for _, file := range task.Outputs {
			writers[file] = &s[i]
		}
		for _, file := range task.Inputs {
			ends[file+1]++
		}
	}
	for file := range w.Sizes {
		ends[file+1] += ends[file]
	}
	readers := make([]uint64, ends[len(w.Sizes)])
	for i, task := range w.Tasks {
		for _, file := range task.Inputs {
			readers[ends[file]] = uint64(s[i].Site)<<32 | uint64(s[i].Node)
			ends[file]++
		}
	}
	first := 0
	for file, writer := range writers {
		places := readers[first:ends[file]]
		if first = ends[file]; writer == nil {
			continue
		}
		slices.Sort(places)
		for _, place := range slices.Compact(places) {
			if int32(place>>32) != writer.Site {
				far = addBytes(far, w.Sizes[file])
			} else if int32(place) != writer.Node {
				near = addBytes(near, w.Sizes[file])
			}
		}
	}
	return near, far
}

// addBytes stops at the largest number rather than overflow.
func addBytes(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }

// later and sooner are max and min for times. No time is negative, so their bits compare as they do, without
// a branch or the built-ins' care for NaN.
func later(a, b float64) float64 {
	return math.Float64frombits(max(math.Float64bits(a), math.Float64bits(b)))
}

func sooner(a, b float64) float64 {
	return math.Float64frombits(min(math.Float64bits(a), math.Float64bits(b)))
}
