package plan

// latest keeps the latest of some times, whose it is, and the latest that is anyone else's.
type latest struct {
	first, second float64
	owner         int32
}

const nobody = -1

func (l *latest) add(time float64, owner int32) {
	switch {
	case owner == l.owner:
		l.first = later(l.first, time)
	case time > l.first:
		*l = latest{time, l.first, owner}
	default:
		l.second = later(l.second, time)
	}
}

func (l *latest) without(owner int32) float64 {
	if owner == l.owner {
		return l.second
	}
	return l.first
}

// arrivals says when one task's inputs can be on each node. Within a site that is the same time for all nodes but
// one, the host of the input that would come last, so one look at each parent is enough.
type arrivals struct {
	links
	// ended is when the last parent ends.
	ended float64
	// far is owned by sites, and each site's near by its nodes.
	far  latest
	near []latest
}

func newArrivals(p *Platform) arrivals {
	return arrivals{links: p.links(), near: make([]latest, len(p.Sites))}
}

func (a *arrivals) gather(parents []edge, schedule Schedule) {
	a.ended, a.far = 0, latest{owner: nobody}
	for site := range a.near {
		a.near[site] = latest{owner: nobody}
	}
	for _, e := range parents {
		parent := &schedule[e.parent]
		a.ended = later(a.ended, parent.End)
		a.far.add(parent.End+e.bytes*a.wan, parent.Site)
		a.near[parent.Site].add(parent.End+e.bytes*a.lan, parent.Node)
	}
}

// anywhere returns when the inputs can be on any of a site's nodes.
func (a *arrivals) anywhere(site int) float64 {
	return later(a.far.without(int32(site)), a.near[site].first)
}

// host returns the one node of a site that may have the inputs sooner, or nobody.
func (a *arrivals) host(site int) int32 { return a.near[site].owner }

func (a *arrivals) on(site int, node int32) float64 {
	return later(a.ended, later(a.far.without(int32(site)), a.near[site].without(node)))
}
