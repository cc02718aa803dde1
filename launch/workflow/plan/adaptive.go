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
	return problem.newPass().run(), nil
}

const (
	// minGroup is the fewest tasks that count as a group.
	minGroup = 4
	// A task's inputs are light if fetching them takes at most this share of its time.
	lightShare = 0.01
)

// problem is what all passes over one workflow share.
type problem struct {
	*graph
	links
	workflow *Workflow
	platform *Platform
	rank     []float64
	// queue has the tasks by falling rank, each after its parents.
	queue   []int32
	fastest float64
}

func newProblem(w *Workflow, p *Platform) (*problem, error) {
	g, err := prepare(w, p)
	if err != nil {
		return nil, err
	}
	pr := &problem{graph: g, links: p.links(), workflow: w, platform: p, rank: g.ranks(p.means())}
	pr.queue = byRoughRank(g.order, pr.rank)
	for _, site := range p.Sites {
		pr.fastest = max(pr.fastest, site.Speed)
	}
	return pr, nil
}

// byRoughRank is a radix sort of ranks rounded to a millionth of the highest. Ties stay in order.
func byRoughRank(order []int32, ranks []float64) []int32 {
	const digitBits, digits = 10, 1 << 10
	highest := 1e-9
	for _, rank := range ranks {
		highest = later(highest, rank)
	}
	scale := (digits*digits - 1) / highest
	key := func(task int32) uint32 { return uint32((highest - ranks[task]) * scale) }
	var low, high [digits]int32
	for task := range ranks {
		k := key(int32(task))
		low[k%digits]++
		high[k>>digitBits%digits]++
	}
	var lows, highs int32
	for digit := range digits {
		low[digit], lows = lows, lows+low[digit]
		high[digit], highs = highs, highs+high[digit]
	}
	half, sorted := make([]int32, len(order)), make([]int32, len(order))
	for _, task := range order {
		place := &low[key(task)%digits]
		half[*place] = task
		*place++
	}
	for _, task := range half {
		place := &high[key(task)>>digitBits%digits]
		sorted[*place] = task
		*place++
	}
	return sorted
}

// pass makes one schedule.
type pass struct {
	*problem
	pools    []pool
	inputs   arrivals
	schedule Schedule
}

func (pr *problem) newPass() *pass {
	p := &pass{problem: pr, pools: make([]pool, len(pr.platform.Sites)), inputs: newArrivals(pr.platform), schedule: make(Schedule, len(pr.queue))}
	for i, site := range pr.platform.Sites {
		p.pools[i] = newPool(site, pr.graph)
	}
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
		for _, task := range group {
			if len(group) < minGroup || p.schedule[task].Site == toSearch || !p.deal(task) {
				p.book(task, p.search(task))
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
	p.book(task, best)
	return true
}

// search finds where a task ends first, and among equals takes a parent's node.
func (p *pass) search(task int32) choice {
	p.inputs.gather(p.parents(task), p.schedule)
	best := choice{end: never}
	for i := range p.pools {
		if host := p.inputs.host(i); host != nobody {
			best.consider(i, p.onNode(task, i, host), p.seconds[task]/p.pools[i].speed)
		}
	}
	for i := range p.pools {
		if ready, length := p.inputs.anywhere(i), p.seconds[task]/p.pools[i].speed; ready+length < best.end {
			best.consider(i, p.pools[i].search(ready, length), length)
		}
	}
	return best
}

// onNode returns a node's first opening for the task that was last searched for.
func (p *pass) onNode(task int32, site int, node int32) opening {
	return p.pools[site].scanNode(node, p.inputs.on(site, node), p.seconds[task]/p.pools[site].speed)
}

func (p *pass) book(task int32, c choice) {
	site := &p.pools[c.site]
	site.book(c.opening, c.end)
	p.schedule[task] = site.booking(c.site, c.opening, c.end)
}
