package sched

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gridfield/internal/wire"
)

// sliceLoad has the slots that sliced jobs hold on a node in each slice. The node gives them as many as the fullest has.
type sliceLoad [wire.MaxSlices]int

func (l *sliceLoad) most() int {
	if l == nil {
		return 0
	}
	return slices.Max(l[:])
}

// countSliced books a sliced job's slots, and returns by how many the node's use changes.
func (s *Scheduler) countSliced(n *node, j *Job, slots int) int {
	if s.sliced == nil {
		s.sliced = map[*Job]bool{}
	}
	if s.sliced[j] = true; j.running == 0 {
		delete(s.sliced, j)
	}
	n.load = cmp.Or(n.load, &sliceLoad{})
	before := n.load.most()
	n.load[j.Slice] += slots
	return n.load.most() - before
}

// waitingJobs returns those with a task to place, in no order.
func (s *Scheduler) waitingJobs() (waiting []*Job) {
	s.prepare()
	for _, l := range s.busy {
		waiting = append(waiting, l.jobs...)
	}
	return slices.DeleteFunc(waiting, func(j *Job) bool { return !j.waits() })
}

// lacksOnlyNodes reports whether the job would start if running tasks made room for it.
func (p *planner) lacksOnlyNodes(j *Job) bool {
	return p.eligible(j) && p.shortOf(j, p.now) == len(j.draws) && p.possible(j)
}

func byAge(a, b *Job) int { return cmp.Compare(a.ID, b.ID) }

// share starts waiting gangs in the slots of other sliced jobs, the oldest first, and reports whether it started any.
func (p *planner) share() (started bool) {
	if len(p.sliced) == 0 {
		return false
	}
	waiting := p.waitingJobs()
	if !slices.ContainsFunc(waiting, func(j *Job) bool { return j.Sliced }) {
		return false
	}
	slices.SortFunc(waiting, byAge)
	var older []*Job
	for _, j := range waiting {
		switch {
		case !p.lacksOnlyNodes(j):
		case j.Sliced && p.stack(j, older):
			p.served(j)
			started = true
		default:
			older = append(older, j)
		}
	}
	return started
}

func (j *Job) wants(n *node) bool {
	return j.mayUse(n) && j.accepts(n) && (j.hosts() == nil || slices.Contains(j.hosts(), n.id))
}

// opportunity is a slice with room for a job's gang, which has been dealt, or else for its next task.
type opportunity struct {
	slice int
	nodes []*node
	holds func(*node) int
}

// findSlice returns the first that has room on nodes which no older job waits for, or nil.
// For a task that runs again by itself, that can only be the slice where its job still runs.
func (p *planner) findSlice(j *Job, older []*Job, need func(*node) room) *opportunity {
	v := p.viewOf(j, p.now)
	for slice := range max(1, p.Slices) {
		if j.running > 0 && slice != j.Slice {
			continue
		}
		holds := func(n *node) int {
			claims := func(other *Job) bool { return other.wants(n) && !other.truce.yielded[n.site] }
			if n.state != Ready || !j.wants(n) || slices.ContainsFunc(older, claims) {
				return 0
			}
			free := room{n.rooms[v].slots, n.free().memory}
			if n.load != nil {
				free.slots += n.load.most() - n.load[slice]
			}
			return free.holds(need(n))
		}
		nodes := slices.DeleteFunc(slices.Clone(p.indexOf(j.Site).nodes), func(n *node) bool { return holds(n) == 0 })
		if slices.SortStableFunc(nodes, func(a, b *node) int { return holds(b) - holds(a) }); j.gang != nil {
			nodes = p.deal(j, nodes, holds)
		}
		if len(nodes) > 0 {
			return &opportunity{slice, nodes, holds}
		}
	}
	return nil
}

// stack starts a job's gang, or its next task, in a slice that has room.
func (p *planner) stack(j *Job, older []*Job) bool {
	found := p.findSlice(j, older, j.needOn)
	if found == nil {
		return false
	}
	if j.Slice = found.slice; j.gang != nil {
		p.seat(j, found.nodes, found.holds)
	} else {
		n := found.nodes[0]
		p.place(j, j.take(cmp.Or(j.nextFor(n.id, len(p.nodes)), j.movable.peek())), n)
	}
	return true
}

// whyNoSlice says what keeps a sliced job from sharing slots.
func (p *planner) whyNoSlice(j *Job) string {
	if p.findSlice(j, nil, func(*node) room { return room{slots: j.need().slots} }) == nil {
		return "too few can be shared"
	} else if p.findSlice(j, nil, j.needOn) == nil {
		return "too little memory is free to share slots"
	}
	var older []*Job
	for _, other := range slices.SortedFunc(slices.Values(p.waitingJobs()), byAge) {
		if other.ID >= j.ID || !p.lacksOnlyNodes(other) {
			continue
		}
		if older = append(older, other); p.findSlice(j, older, j.needOn) == nil {
			return fmt.Sprintf("it does not share the slots for which older job %d waits", other.ID)
		}
	}
	return "it is about to share slots"
}

// Timetable says in which of some slices each job runs, as a bit for each. Jobs that always run are left out.
type Timetable struct {
	Slices int
	Jobs   map[uint64]uint32
}

// Timetables returns those of the nodes where jobs take turns, if they may have changed since the last call.
func (s *Scheduler) Timetables() (tables map[NodeID]Timetable, changed bool) {
	if !s.retime {
		return nil, false
	}
	s.retime, tables = false, map[NodeID]Timetable{}
	for _, jobs := range s.neighbourhoods() {
		count, turns := s.arrange(jobs)
		for j, mask := range turns {
			if mask == 1<<count-1 {
				continue
			}
			for id := range j.held {
				if tables[id].Jobs == nil {
					tables[id] = Timetable{count, map[uint64]uint32{}}
				}
				tables[id].Jobs[j.ID] = mask
			}
		}
	}
	return tables, true
}

// neighbourhoods groups the sliced jobs that are linked by their nodes, so that one crowded node slows no others.
func (s *Scheduler) neighbourhoods() (groups [][]*Job) {
	unseen, visited := maps.Clone(s.sliced), map[NodeID]bool{}
	for first := range unseen {
		delete(unseen, first)
		group := []*Job{first}
		for i := 0; i < len(group); i++ {
			for id := range group[i].held {
				if visited[id] {
					continue
				}
				visited[id] = true
				for _, r := range s.nodes[id].runs {
					if unseen[r.job] {
						delete(unseen, r.job)
						group = append(group, r.job)
					}
				}
			}
		}
		groups = append(groups, group)
	}
	return groups
}

// arrange packs jobs into as few slices as the slots that are idle now allow, and then lets each run in any other that has room.
func (s *Scheduler) arrange(jobs []*Job) (count int, turns map[*Job]uint32) {
	slices.SortFunc(jobs, func(a, b *Job) int { return cmp.Or(a.Slice-b.Slice, cmp.Compare(a.ID, b.ID)) })
	var loads table[NodeID, sliceLoad]
	turns = map[*Job]uint32{}
	join := func(j *Job, slice int) bool {
		for id, slots := range j.held {
			n, taken := s.nodes[id], loads.get(id)[slice]
			if taken > 0 && taken+slots > n.load.most()+max(0, n.built.slots-n.used.slots) {
				return false
			}
		}
		for id, slots := range j.held {
			loads[id][slice] += slots
		}
		turns[j] |= 1 << slice
		return true
	}
	// Jobs come slice by slice, and those of one slice fit together, so no more slices are needed than were booked.
	for _, j := range jobs {
		slice := 0
		for !join(j, slice) && slice < wire.MaxSlices-1 {
			slice++
		}
		count, turns[j] = max(count, slice+1), 1<<slice
	}
	for _, j := range jobs {
		for slice := range count {
			if turns[j]&(1<<slice) == 0 {
				join(j, slice)
			}
		}
	}
	return count, turns
}

// SliceOfMemory returns what a slot's task can have on any node of a site with every slice full, or 0 if there is no bound.
func (s *Scheduler) SliceOfMemory(site string) (least int64) {
	for _, n := range s.indexOf(site).nodes {
		if n.built.slots > 0 && n.built.memory != endlessMemory {
			share := n.built.memory / int64(n.built.slots*max(1, s.Slices))
			least = min(share, cmp.Or(least, share))
		}
	}
	return least
}
