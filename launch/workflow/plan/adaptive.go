package plan

// Adaptive takes tasks by falling rank and cuts them into groups with no dependencies among them. A group's tasks
// are dealt to the slots that come free first. Only the rest get a search of gaps and of their parents' nodes.
type Adaptive struct{}

// Plan implements Planner.
func (Adaptive) Plan(w *Workflow, p *Platform) (Schedule, error) {
	problem, err := newProblem(w, p)
	if err != nil {
		return nil, err
	}
	return problem.improve(problem.newPass(nil).run(), nil), nil
}

const (
	// minGroup is the fewest tasks that count as a group.
	minGroup = 4
	// A task's inputs are light if fetching them takes at most this share of its time.
	lightShare = 0.01
)

// pass makes one schedule.
type pass struct {
	*problem
	pools    []pool
	inputs   arrivals
	schedule Schedule
	// These are nil in a plain pass.
	split  *siteSplit
	thrift *thrift
	// horizon is a time before which the workflow cannot end. Only a pass with a split keeps it.
	horizon float64
}

func (pr *problem) newPass(split *siteSplit) *pass {
	p := &pass{problem: pr, pools: make([]pool, len(pr.platform.Sites)), inputs: newArrivals(pr.platform), schedule: make(Schedule, len(pr.queue))}
	power := 0.0
	for i, site := range pr.platform.Sites {
		p.pools[i] = newPool(site, pr.graph)
		power += float64(len(p.pools[i].free)) * site.Speed
	}
	p.split, p.horizon = split, pr.work/power
	return p
}

// Until a task of the current group is booked, its booking's Site says how it will be, and Start when it can begin.
const (
	toDeal   = -1
	toSearch = -2
)

func (p *pass) run() Schedule {
	for rest := p.queue; len(rest) > 0; {
		group := p.nextGroup(rest)
		searchAll := len(group) < minGroup || p.thrift != nil
		for _, task := range group {
			if searchAll || p.schedule[task].Site == toSearch || !p.deal(task) {
				p.search(task)
			}
		}
		rest = rest[len(group):]
	}
	return p.schedule
}

// nextGroup returns the tasks before the first that depends on one of them.
func (p *pass) nextGroup(queue []int32) []int32 {
	schedule, slowest, light := p.schedule, max(p.lan, p.wan), lightShare/p.fastest
	for i, task := range queue {
		var ready, heaviest float64
		for _, e := range p.parents(task) {
			parent := &schedule[e.parent]
			if parent.Site < 0 {
				return queue[:i]
			}
			ready, heaviest = later(ready, parent.End+e.bytes*slowest), later(heaviest, e.bytes)
		}
		schedule[task].Site, schedule[task].Start = toDeal, ready
		if heaviest*slowest > p.seconds[task]*light {
			schedule[task].Site = toSearch
		}
	}
	return queue
}

// deal gives a task the first free slot of the site where it ends first. It declines if a gap may do better.
func (p *pass) deal(task int32) bool {
	ready, seconds, best := p.schedule[task].Start, p.seconds[task], choice{end: never}
	for i := range p.pools {
		site := &p.pools[i]
		o, length := site.next(ready), seconds/site.speed
		if site.roomUnder[1].mayHold(ready, length, o.start) && o.start > ready {
			return false
		}
		best.consider(i, o, length)
	}
	if p.split != nil {
		home := p.claimOn(task)
		o := p.pools[home.site].next(ready)
		if end := o.start + seconds/p.pools[home.site].speed; end-p.loyalty(task, home, end) <= best.end {
			best = choice{o, home.site, end}
		}
	}
	p.book(task, &best)
	return true
}

// search books a task where it ends first, as HEFT would, unless its home or thrift has a claim on it.
func (p *pass) search(task int32) {
	p.inputs.gather(p.parents(task), p.schedule)
	best, home := choice{site: nobody, end: never}, choice{site: nobody, end: never}
	if p.split != nil {
		c := p.claimOn(task)
		p.searchSite(task, c.site, &home)
		best.end = home.end - p.loyalty(task, c, home.end)
	}
	for site := range p.pools {
		if site != home.site {
			p.searchSite(task, site, &best)
		}
	}
	if best.site == nobody {
		best = home
	}
	if p.thrift != nil {
		best = p.thrift.cheapest(task, best)
	}
	p.book(task, &best)
}

// searchSite improves on best if it can. Among equal openings it takes one beside a parent.
func (p *pass) searchSite(task int32, site int, best *choice) {
	length := p.seconds[task] / p.pools[site].speed
	if host := p.inputs.host(site); host != nobody {
		best.consider(site, p.pools[site].scanNode(host, p.inputs.on(site, host), length), length)
	}
	if ready := p.inputs.anywhere(site); ready+length < best.end {
		best.consider(site, p.pools[site].search(ready, length, best.end-length), length)
	}
}

func (p *pass) book(task int32, c *choice) {
	site := &p.pools[c.site]
	site.book(c.opening, c.end)
	p.schedule[task] = site.booking(c.site, c.opening, c.end)
	if p.split != nil {
		p.horizon = max(p.horizon, c.end+p.tails[task])
	}
}
