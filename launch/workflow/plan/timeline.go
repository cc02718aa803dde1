package plan

import (
	"math"
	"slices"
)

// never is later than any time.
const never = math.MaxFloat64

// gap is idle time between two of a slot's tasks.
type gap struct{ start, end float64 }

// room sums up gaps: the first one's start, the last one's end and the longest one's length. No gaps is noRoom.
type room struct{ start, end, longest float64 }

var noRoom = room{start: never}

func (r room) with(other room) room {
	return room{sooner(r.start, other.start), later(r.end, other.end), later(r.longest, other.longest)}
}

// mayHold is false if none of the gaps would start the task before limit.
func (r *room) mayHold(ready, length, limit float64) bool {
	return ready+length <= r.end && length <= r.longest && r.start < limit
}

func (g gap) room() room { return room{g.start, g.end, g.end - g.start} }

// timelines has the idle time of one site's slots, which are numbered node by node.
type timelines struct {
	nodes, perNode int32
	// free is when each slot's last task ends, and gaps are those before it, in order.
	free  []float64
	gaps  [][]gap
	rooms []room
	// A gap shorter than useful would hold no task.
	useful float64
	// spare is cut up for the slots' first gaps, to save an allocation for each.
	spare []gap
}

// newTimelines leaves out the nodes and slots that so few tasks could not use.
func newTimelines(site Site, tasks int, shortest float64) timelines {
	nodes, perNode := max(1, min(site.Nodes, tasks)), max(1, min(site.Slots, tasks))
	return timelines{
		nodes: int32(nodes), perNode: int32(perNode), useful: shortest,
		free: make([]float64, nodes*perNode), gaps: make([][]gap, nodes*perNode), rooms: slices.Repeat([]room{noRoom}, nodes*perNode),
	}
}

// opening is a time at which a slot can start a task.
type opening struct {
	start float64
	slot  int32
	// gap is the place of the gap that the task goes into, or atEnd.
	gap int32
}

const atEnd = -1

// scan returns the first of the earliest openings of the slots from first up to last.
func (t *timelines) scan(first, last int32, ready, length float64) opening {
	best := opening{start: never}
	rooms := t.rooms[first:last]
	for i, free := range t.free[first:last] {
		if free < best.start {
			best = opening{later(free, ready), first + int32(i), atEnd}
		} else if !rooms[i].mayHold(ready, length, best.start) {
			continue
		}
		if rooms[i].mayHold(ready, length, best.start) {
			best = t.insert(first+int32(i), ready, length, best)
		}
		if best.start == ready {
			break
		}
	}
	return best
}

func (t *timelines) scanNode(node int32, ready, length float64) opening {
	return t.scan(node*t.perNode, (node+1)*t.perNode, ready, length)
}

// insert returns the first of a slot's gaps that holds the task, or best if that starts no later.
func (t *timelines) insert(slot int32, ready, length float64, best opening) opening {
	gaps := t.gaps[slot]
	low, high := 0, len(gaps)
	for low < high {
		if middle := (low + high) / 2; gaps[middle].end < ready+length {
			low = middle + 1
		} else {
			high = middle
		}
	}
	for i := low; i < len(gaps); i++ {
		start := later(gaps[i].start, ready)
		if start >= best.start {
			break
		}
		if start+length <= gaps[i].end {
			return opening{start, slot, int32(i)}
		}
	}
	return best
}

// take fills an opening until end, and reports whether the slot's gaps have changed.
func (t *timelines) take(o opening, end float64) bool {
	if o.gap != atEnd {
		t.split(o, end)
		return true
	}
	idle := gap{t.free[o.slot], o.start}
	if t.free[o.slot] = end; idle.end-idle.start < t.useful {
		return false
	}
	if t.gaps[o.slot] == nil {
		const firstGaps = 4
		if len(t.spare) == 0 {
			t.spare = make([]gap, firstGaps*min(len(t.free), 256))
		}
		t.gaps[o.slot], t.spare = t.spare[:0:firstGaps], t.spare[firstGaps:]
	}
	t.gaps[o.slot], t.rooms[o.slot] = append(t.gaps[o.slot], idle), t.rooms[o.slot].with(idle.room())
	return true
}

func (t *timelines) split(o opening, end float64) {
	gaps := t.gaps[o.slot]
	rest := make([]gap, 0, 2)
	for _, part := range [...]gap{{gaps[o.gap].start, o.start}, {end, gaps[o.gap].end}} {
		if part.end-part.start >= t.useful {
			rest = append(rest, part)
		}
	}
	t.setGaps(o.slot, slices.Replace(gaps, int(o.gap), int(o.gap)+1, rest...))
}

func (t *timelines) setGaps(slot int32, gaps []gap) {
	all := noRoom
	for _, g := range gaps {
		all = all.with(g.room())
	}
	t.gaps[slot], t.rooms[slot] = gaps, all
}

func (t *timelines) booking(site int, o opening, end float64) Booking {
	node := int32(uint32(o.slot) / uint32(t.perNode))
	return Booking{Site: int32(site), Node: node, Slot: o.slot - node*t.perNode, Start: o.start, End: end}
}
