package launch

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/launch/sched"
	"gridfield/meta/state"
)

// prepareSliced gives a job that shares slots the one site and the bound on its memory that it needs for that.
func (c *Coordinator) prepareSliced(j *job) (*job, error) {
	spec := j.plan.Spec
	if err := c.gang(j); err != nil {
		return nil, err
	}
	sites := c.namedSites(spec)
	if len(sites) > 1 {
		return nil, wire.Faultf(wire.Fault_INVALID, "--gang keeps a job within one site, and this one is in both %s and %s", sites[0], sites[1])
	}
	err := c.read(func(tx *state.Tx) error {
		if sites != nil {
			spec.Site = sites[0]
		} else if c.sched.HasSites() {
			spec.Site = c.sched.BestSite(j.queue, c.holdersOfGang(tx, j), c.parkedSlots())
		}
		spec.Memory = cmp.Or(spec.Memory, c.sched.SliceOfMemory(spec.Site)*int64(j.queue.CPUs))
		return nil
	})
	if err != nil {
		return nil, err
	}
	j.record.Needs = layout.Needs(spec)
	l := j.layout
	if l != nil {
		for i, sub := range l.Subjobs {
			sub.Spec.Memory = j.record.Needs.Subjobs[i].Memory
		}
	}
	sited := newJob(j.record)
	sited.lay(j.plan, l)
	return sited, c.gang(sited)
}

func (c *Coordinator) namedSites(spec *wire.JobSpec) []string {
	sites := map[string]bool{spec.Site: true}
	for _, sub := range spec.Subjobs {
		sites[sub.Site] = true
	}
	for _, name := range spec.Hosts {
		host, _ := c.roster.Known(name)
		sites[host.GetSite()] = true
	}
	delete(sites, "")
	return slices.Sorted(maps.Keys(sites))
}

// parkedSlots returns what the jobs that are far back in their lines wait for in each site.
func (c *Coordinator) parkedSlots() map[string]int {
	slots := map[string]int{}
	for _, l := range c.lines {
		if len(l.parked) > 0 {
			j := l.parked[0]
			slots[j.queue.Site] += len(l.parked) * max(1, int(j.record.Tasks)) * j.queue.CPUs
		}
	}
	return slots
}

// holdersOfGang names a node once for each fragment of the input that it holds.
func (c *Coordinator) holdersOfGang(tx *state.Tx, j *job) (holders []sched.NodeID) {
	if j.layout == nil {
		return nil
	}
	for _, input := range j.inputsOfGang() {
		for _, fragment := range tx.Fragments(input.Entry.Inode.Content, input.First, input.Count) {
			holders = append(holders, c.roster.Holders(fragment)...)
		}
	}
	return holders
}

// retime sends a new timetable to each node whose jobs' turns have changed.
func (c *Coordinator) retime() {
	tables, changed := c.sched.Timetables()
	if !changed {
		return
	}
	for n := range c.timetabled {
		if tables[n.record.Id].Jobs == nil {
			c.setTimetable(n, &wire.Timetable{})
			delete(c.timetabled, n)
		}
	}
	for id, table := range tables {
		c.timetabled[c.nodes[id]] = true
		c.setTimetable(c.nodes[id], &wire.Timetable{QuantumNanos: int64(c.quantum), Slices: uint32(table.Slices), Jobs: table.Jobs})
	}
}

func (c *Coordinator) setTimetable(n *node, table *wire.Timetable) {
	if !proto.Equal(n.timetable, table) {
		n.timetable, c.order(n).Timetable = table, table
	}
}

// repeatTimetable is for a node whose session is new. It may have missed its timetable, or have an earlier leader's.
func (c *Coordinator) repeatTimetable(n *node, hasJobs bool) {
	if c.retime(); hasJobs || c.timetabled[n] {
		c.order(n).Timetable = cmp.Or(n.timetable, &wire.Timetable{})
	}
}

func (c *Coordinator) setQuantum(quantum time.Duration) {
	c.quantum = quantum
	for n := range c.timetabled {
		c.setTimetable(n, &wire.Timetable{QuantumNanos: int64(quantum), Slices: n.timetable.Slices, Jobs: n.timetable.Jobs})
	}
}
