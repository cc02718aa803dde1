package plan

import "slices"

// levels has the tasks by their depth from the first ones. Tasks of one level do not depend on each other.
type levels struct {
	// Level i is tasks[starts[i]:starts[i+1]], lined up so that tasks with a child in common are close.
	tasks, starts []int32
	widest        int
	// shipped has the bytes of each task's heaviest edge to a child, or -1 if it has no child.
	shipped []float64
}

func (l *levels) all(yield func([]int32) bool) {
	for i, end := range l.starts[1:] {
		if !yield(l.tasks[l.starts[i]:end]) {
			return
		}
	}
}

func newLevels(g *graph) *levels {
	n := len(g.seconds)
	l := &levels{tasks: make([]int32, n), starts: []int32{0}, shipped: slices.Repeat([]float64{-1}, n)}
	depths := make([]int32, n)
	for _, task := range g.order {
		depth := int32(0)
		for _, e := range g.parents(task) {
			depth, l.shipped[e.parent] = max(depth, depths[e.parent]+1), max(l.shipped[e.parent], e.bytes)
		}
		if depths[task] = depth; int(depth)+1 == len(l.starts) {
			l.starts = append(l.starts, 0)
		}
		l.starts[depth+1]++
	}
	for i := 1; i < len(l.starts); i++ {
		l.widest = max(l.widest, int(l.starts[i]))
		l.starts[i] += l.starts[i-1]
	}
	// The graph has no cycle, so the walk cannot fail.
	line, _ := g.walk(slices.DeleteFunc(slices.Clone(g.order), func(task int32) bool { return l.shipped[task] >= 0 }))
	next := slices.Clone(l.starts)
	for _, task := range line {
		l.tasks[next[depths[task]]] = task
		next[depths[task]]++
	}
	return l
}

// splitter cuts a graph into parts, with few bytes between them. Every level is shared out in proportion to the
// parts' power, since parts that were only balanced in sum would take turns.
type splitter struct {
	*graph
	*levels
	// shares add up to 1.
	shares []float64
	parts  []int32
	// quotas has the work that each part has yet to get of the level at hand, and votes the bytes that it holds for a task.
	quotas, votes []float64
}

// weight gives even a task that takes no time a share of its level.
func (s *splitter) weight(task int32) float64 { return s.seconds[task] + 1e-6 }

// partition returns each task's part.
func (g *graph) partition(l *levels, powers []float64) []int32 {
	s := splitter{graph: g, levels: l, parts: make([]int32, len(g.seconds)), quotas: make([]float64, len(powers)), votes: make([]float64, len(powers))}
	total := 0.0
	for _, power := range powers {
		total += power
	}
	for _, power := range powers {
		s.shares = append(s.shares, power/total)
	}
	for level := range l.all {
		s.shareOut(level)
	}
	return s.parts
}

// shareOut lets tasks follow their inputs while there is room, and cuts the line of the others to fill what is left.
func (s *splitter) shareOut(level []int32) {
	work := 0.0
	for _, task := range level {
		work += s.weight(task)
	}
	for part, share := range s.shares {
		s.quotas[part] = share * work
	}
	for _, task := range level {
		if s.parts[task] = s.favourite(task); s.parts[task] != nobody {
			s.quotas[s.parts[task]] -= s.weight(task)
		}
	}
	part, room := int32(0), s.quotas[0]
	for _, task := range level {
		if s.parts[task] != nobody {
			continue
		}
		for room < s.weight(task)/2 && int(part)+1 < len(s.quotas) {
			part++
			room += s.quotas[part]
		}
		s.parts[task], room = part, room-s.weight(task)
	}
}

// followShare is how much of its output a task's inputs in one part must weigh for it to follow them.
const followShare = 0.25

// favourite returns the part with room that holds most of a task's inputs, or nobody if its outputs matter more.
func (s *splitter) favourite(task int32) int32 {
	parents, favourite, most := s.parents(task), int32(nobody), max(0, s.shipped[task]*followShare)
	for _, e := range parents {
		part := s.parts[e.parent]
		if s.votes[part] += e.bytes; s.votes[part] > most && s.quotas[part] > 0 {
			favourite, most = part, s.votes[part]
		}
	}
	for _, e := range parents {
		s.votes[s.parts[e.parent]] = 0
	}
	return favourite
}
