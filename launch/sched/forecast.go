package sched

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

const (
	// A choice of nodes looks at no more than shortlistNodes, or enough for shortlistSurplus times the job.
	shortlistNodes   = 32
	shortlistSurplus = 4
	// leastGuess is how much longer a task with no Limit is taken to run when it has just started.
	leastGuess = time.Minute
)

// forecast says when a reservation's room will be free.
type forecast struct {
	// at is when the last task in its way that has a Limit ends. It is sure if they all have one.
	at   time.Time
	sure bool
	// wait is a guess, good only for comparing choices of nodes.
	wait time.Duration
	// overtaken is set once only tasks that came after it are in its way. No more may then jump ahead.
	overtaken bool
}

// beats never trades a start that is sure for a guess, nor what has drained for a guess that is only a little better.
func (f forecast) beats(old forecast) bool {
	if old.sure {
		return f.sure && f.at.Before(old.at)
	}
	return f.wait < old.wait/2
}

// opening is a moment at which a node comes to hold more of a job's ranks.
type opening struct {
	ranks int
	wait  time.Duration
	at    time.Time
	sure  bool
}

// remaining guesses that a task with no Limit runs for as long again as it has.
func (r run) remaining(now time.Time) time.Duration {
	if r.job.Limit > 0 {
		return r.end().Sub(now)
	}
	return now.Sub(r.start) + leastGuess
}

// openings lists, soonest first, how a node would come to hold up to most of a job's ranks if nothing else started.
func (n *node) openings(j *Job, most int, now time.Time) []opening {
	runs := slices.Clone(n.runs)
	slices.SortStableFunc(runs, func(a, b run) int { return cmp.Compare(a.remaining(now), b.remaining(now)) })
	free, need := n.free(), j.needOn(n)
	next := opening{ranks: free.holds(need), sure: true}
	openings := []opening{next}
	for _, r := range runs {
		if next.ranks >= most {
			break
		}
		// A job that lacks only memory does not wait for tasks that have none.
		freed := n.frees(r)
		if freed.memory == 0 && free.slots >= most*need.slots {
			continue
		}
		if r.job.Limit > 0 {
			next.wait, next.at = max(next.wait, r.remaining(now)), r.end()
		} else {
			// Guesses add up, so that a node which has nearly drained is not given up for a full one.
			next.wait, next.sure = next.wait+r.remaining(now), false
		}
		if free = free.plus(freed); free.holds(need) > next.ranks {
			next.ranks = free.holds(need)
			openings = append(openings, next)
		}
	}
	return openings
}

// shortlist returns nodes on which the job could start were they idle, or nil if there are none.
func (s *Scheduler) shortlist(j *Job) []*node {
	holds := func(n *node) int { return n.size().holds(j.needOn(n)) }
	if j.hosts() != nil {
		return s.deal(j, nil, holds)
	}
	for _, suits := range []func(*node) bool{j.prefers, j.accepts} {
		if nodes := s.gather(j, suits, holds); s.deal(j, nodes, holds) != nil {
			return nodes
		}
	}
	return nil
}

// gather looks first at nodes with a slot free, which have the least to drain.
func (s *Scheduler) gather(j *Job, suits func(*node) bool, holds func(*node) int) (nodes []*node) {
	ranks := 0
	enough := func(n *node) bool {
		if holds(n) > 0 && suits(n) && j.mayUse(n) {
			nodes, ranks = append(nodes, n), ranks+holds(n)-holds(n)%j.perNode()
		}
		return j.Subjobs == nil && len(nodes) >= shortlistNodes && ranks >= shortlistSurplus*j.ranks()
	}
	x := s.indexOf(j.Site)
	for n := range x.withRoom(room{slots: 1}, freeView) {
		if enough(n) {
			return nodes
		}
	}
	for _, n := range x.nodes {
		if n.rooms[freeView].slots == 0 && enough(n) {
			break
		}
	}
	return nodes
}

// choose returns a reservation of the nodes that seem likely to have room soonest, or nil.
func (p *planner) choose(j *Job, since time.Time) *reservation {
	nodes := p.shortlist(j)
	openings := make(map[*node][]opening, len(nodes))
	var waits []time.Duration
	for _, n := range nodes {
		if openings[n] == nil {
			openings[n] = n.openings(j, j.ranks(), p.now)
			for _, o := range openings[n] {
				waits = append(waits, o.wait)
			}
		}
	}
	slices.Sort(waits)
	waits = slices.Compact(waits)
	dealAfter := func(i int) []*node {
		return p.deal(j, nodes, func(n *node) (ranks int) {
			for _, o := range openings[n] {
				if o.wait <= waits[i] {
					ranks = o.ranks
				}
			}
			return ranks
		})
	}
	soonest := sort.Search(len(waits), func(i int) bool { return dealAfter(i) != nil })
	if soonest == len(waits) {
		return nil
	}
	r := &reservation{job: j, parts: partsOf(dealAfter(soonest)), since: since}
	r.reconsider = p.now.Add(max(firstPatience, p.now.Sub(since)))
	r.foresee(p.now)
	return r
}

func partsOf(dealt []*node) (parts []part) {
	slices.SortFunc(dealt, func(a, b *node) int { return a.leaf - b.leaf })
	for i, n := range dealt {
		if i == 0 || n != dealt[i-1] {
			parts = append(parts, part{node: n})
		}
		parts[len(parts)-1].ranks++
	}
	return parts
}

func (r *reservation) foresee(now time.Time) {
	r.forecast, r.ended = forecast{sure: true, overtaken: true}, 0
	for _, part := range r.parts {
		openings := part.node.openings(r.job, part.ranks, now)
		last := openings[len(openings)-1]
		r.at, r.sure, r.wait = later(r.at, last.at), r.sure && last.sure, max(r.wait, last.wait)
		free := part.node.free()
		for _, task := range part.node.runs {
			if task.start.After(r.since) {
				free = free.plus(part.node.frees(task))
			}
		}
		r.overtaken = r.overtaken && free.holds(r.job.needOn(part.node)) >= part.ranks
	}
	r.latest = later(r.latest, r.at)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
