package sched

import (
	"maps"
	"slices"
)

func (j *Job) mayUse(n *node) bool {
	return (j.Site == "" || j.Site == n.site) && (j.Subjobs == nil || slices.ContainsFunc(j.Subjobs, func(sub Subjob) bool { return sub.mayUse(n) }))
}

func (j *Job) competesWith(other *Job) bool {
	return j.Site == "" || other.Site == "" || j.Site == other.Site
}

// where is for the end of a phrase about the job's nodes.
func (j *Job) where() string {
	if j.Site == "" {
		return ""
	}
	return " in site " + j.Site
}

// indexOf returns the index of a site or, for "", of all nodes. A site's is made when it is first
// asked for, so a cluster that never asks does not keep it up to date.
func (s *Scheduler) indexOf(site string) *index {
	if site == "" {
		return &s.index
	} else if x := s.sites[site]; x != nil {
		return x
	}
	x := &index{ofSite: true}
	for _, n := range s.index.nodes {
		if n.site == site {
			n.siteIndex = x
			x.add(n)
			x.count(&[views]room{}, &n.rooms)
		}
	}
	if x.sort(); s.sites == nil {
		s.sites = map[string]*index{}
	}
	s.sites[site] = x
	return x
}

// move puts a node in a site, and drops what was worked out from where it was.
func (s *Scheduler) move(n *node, site string) {
	delete(s.sites, n.site)
	delete(s.sites, site)
	if n.site != site && n.reserved.slots > 0 {
		s.setReservation(nil)
	}
	if s.members == nil {
		s.members = map[string]int{}
	}
	if s.members[n.site]--; s.members[n.site] <= 0 {
		delete(s.members, n.site)
	}
	s.members[site]++
	n.site, n.siteIndex = site, nil
	s.epoch++
}

// HasSites reports whether the nodes are in more than one site.
func (s *Scheduler) HasSites() bool { return len(s.members) > 1 }

// closest returns the node for a task that cannot have one of near: in the site of one, if there is room.
func (s *Scheduler) closest(j *Job, v view, near []NodeID, emptiest *node) *node {
	sharesSite := func(id NodeID) bool { return s.nodes[id] != nil && s.nodes[id].site == emptiest.site }
	if j.Site != "" || slices.ContainsFunc(near, sharesSite) {
		return emptiest
	}
	for _, id := range near {
		if holder := s.nodes[id]; holder != nil {
			if n := s.indexOf(holder.site).emptiest(j, v); n != nil {
				return n
			}
		}
	}
	return emptiest
}

// BestSite picks one for a sliced job: of those that it fits, the one with the most of the holders, then one where only
// sliced jobs are in its way, and then the least crowded. If it fits none, that is the largest.
// unseen has the slots that jobs which have not been added wait for in each site.
func (s *Scheduler) BestSite(j *Job, holders []NodeID, unseen map[string]int) string {
	held, waiting := map[string]float64{}, map[string]int{}
	for _, id := range holders {
		held[s.node(id).site]++
	}
	for _, other := range s.waitingJobs() {
		waiting[other.Site] += other.slots()
	}
	merit := map[string][]float64{}
	for site := range s.members {
		there := Job{CPUs: j.CPUs, Memory: j.Memory, Subjobs: j.Subjobs, Site: site, gang: j.gang}
		slots, _ := s.indexOf(site).sum((*node).size)
		switch {
		case site == "":
		case s.fitsNodes(&there, (*node).size, "") == nil:
			booked, unshared := s.indexOf(site).booked()
			lacking, wanted := max(0, unshared+j.slots()-slots), booked+waiting[site]+unseen[site]+j.slots()
			merit[site] = []float64{1, held[site], -float64(min(1, lacking)), -float64(wanted) / float64(slots)}
		default:
			merit[site] = []float64{0, float64(slots)}
		}
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(merit)), func(a, b string) int { return slices.Compare(merit[a], merit[b]) })
}

// booked returns the slots of all running tasks, and of those that do not share theirs.
func (x *index) booked() (all, unshared int) {
	for _, n := range x.nodes {
		for _, r := range n.runs {
			if all += r.need.slots; !r.job.Sliced {
				unshared += r.need.slots
			}
		}
	}
	return all, unshared
}
