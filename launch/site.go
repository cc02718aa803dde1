package launch

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/replica"
)

const (
	// relaysPerSite bounds the nodes that share the work of bringing a job's files into a site.
	relaysPerSite = 8
	// alternatives bounds the nodes that a task asks for in place of one that failed it.
	alternatives = 32
)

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
	sites := c.roster.Census().Sites
	if _, known := sites[spec.Site]; !known {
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
	for _, site := range slices.Sorted(maps.Keys(c.roster.Census().Sites)) {
		if site == name {
			return name
		} else if strings.EqualFold(site, name) {
			spelled = site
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
	for site, nodes := range c.roster.Census().Sites {
		if len(nodes) > 1 && (j.queue.Site == "" || j.queue.Site == site) {
			// Each job starts further round, so that a large site's first nodes do not serve them all.
			relays = append(relays, replica.Arc(nodes, j.record.Id*relaysPerSite, relaysPerSite)...)
		}
	}
	return relays
}

// elsewhere returns some nodes that the job may use, other than the one to avoid.
func (c *Coordinator) elsewhere(j *job, avoid uint32) (ids []uint32) {
	census := c.roster.Census()
	ring := census.Ready
	if j.queue.Site != "" {
		ring = census.Sites[j.queue.Site]
	}
	for _, node := range replica.Arc(ring, rand.Uint64(), alternatives) {
		if node.Id != avoid {
			ids = append(ids, node.Id)
		}
	}
	return ids
}
