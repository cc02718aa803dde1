package plan

// problem is what all passes over one workflow share.
type problem struct {
	*graph
	links
	workflow *Workflow
	platform *Platform
	// queue has the tasks by falling rank, each after its parents.
	queue   []int32
	fastest float64

	// These are set by survey. tails has the least time from each task's end to the workflow's.
	levels *levels
	tails  []float64
}

func newProblem(w *Workflow, p *Platform) (*problem, error) {
	g, err := prepare(w, p)
	if err != nil {
		return nil, err
	}
	pr := &problem{graph: g, links: p.links(), workflow: w, platform: p, queue: byRoughRank(g.order, g.ranks(p.means()))}
	for _, site := range p.Sites {
		pr.fastest = max(pr.fastest, site.Speed)
	}
	return pr, nil
}

// survey works out, once, what only the passes that weigh bytes against time need.
func (pr *problem) survey() {
	if pr.levels == nil {
		pr.levels, pr.tails = newLevels(pr.graph), pr.tailsAt(0)
	}
}

// tailsAt returns the longest way from each task's end to the workflow's, on the fastest site and at that cost of a byte.
func (pr *problem) tailsAt(perByte float64) []float64 {
	tails := pr.ranks(1/pr.fastest, perByte)
	for task := range tails {
		tails[task] -= pr.seconds[task] / pr.fastest
	}
	return tails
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
