// Package plan schedules a graph of tasks on a platform. Its planners are pure and deterministic.
package plan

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
