package launch

import (
	"maps"
	"slices"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// relaysPerSite bounds the nodes that share the work of bringing a job's files into a site.
const relaysPerSite = 8

func (j *job) mayUse(n *wire.Node) bool { return j.queue.Site == "" || j.queue.Site == n.Site }

// checkSite refuses a site that no node is in, and a named node that is in another.
func (c *Coordinator) checkSite(spec *wire.JobSpec) error {
	for _, sub := range spec.GetSubjobs() {
		if err := c.checkSite(&wire.JobSpec{Site: sub.Site}); err != nil {
			return err
		}
	}
	if spec.GetSite() == "" {
		return nil
	}
	sites := map[string]bool{}
	for _, n := range c.roster.Nodes() {
		sites[n.Node.Site] = true
	}
	if !sites[spec.Site] {
		return wire.Faultf(wire.Fault_NOT_FOUND, "there is no site %s; the cluster has: %s",
			names.Quote(spec.Site), strings.Join(slices.Sorted(maps.Keys(sites)), ", "))
	}
	for _, name := range spec.Hosts {
		if host, err := c.roster.Known(name); err == nil && host.Site != spec.Site {
			return wire.Faultf(wire.Fault_INVALID, "node %s is in site %s, not in site %s", name, host.Site, spec.Site)
		}
	}
	return nil
}

// spellSite gives a name the letter case of the cluster's site. A request names a site as it would a host, in any case.
func (c *Coordinator) spellSite(name string) string {
	spelled := name
	for _, n := range c.roster.Nodes() {
		if n.Node.Site == name {
			return name
		} else if strings.EqualFold(n.Node.Site, name) {
			spelled = n.Node.Site
		}
	}
	return spelled
}

// withinSite returns those of the nodes that the job may use.
func (c *Coordinator) withinSite(j *job, ids []uint32) (within []uint32) {
	if j.queue.Site == "" {
		return ids
	}
	for _, id := range ids {
		if n, _ := c.roster.Up(id); n != nil && j.mayUse(n) {
			within = append(within, id)
		}
	}
	return within
}

// relays returns the nodes through which the job's whole files enter the sites that it may run in.
func (c *Coordinator) relays(j *job) (relays []*wire.Peer) {
	if j.layout.Tasks() == 1 || !c.sched.HasSites() {
		return nil
	}
	bySite := map[string][]*wire.Node{}
	for _, n := range c.roster.Nodes() {
		if n.Ready && !n.Draining && j.mayUse(n.Node) {
			bySite[n.Node.Site] = append(bySite[n.Node.Site], n.Node)
		}
	}
	for _, nodes := range bySite {
		if len(nodes) == 1 {
			continue
		}
		// Each job starts further round, so that a large site's first nodes do not serve them all.
		for i := range uint64(min(len(nodes), relaysPerSite)) {
			relays = append(relays, nodes[(j.record.Id*relaysPerSite+i)%uint64(len(nodes))].Peer())
		}
	}
	return relays
}
