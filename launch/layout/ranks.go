package layout

import (
	"cmp"
	"slices"

	"gridfield/internal/wire"
)

// ranks is a set of numbers, as sorted runs that do not touch.
type ranks struct {
	runs  []run
	count int
	// step, if it is set, lies between the numbers of the only run.
	step int
}

type run struct{ first, last, before int }

func newRanks(ranges []*wire.Range) (ranks, error) {
	var set ranks
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b *wire.Range) int { return cmp.Compare(a.First, b.First) }) {
		if r.Last < r.First {
			return set, invalid("the range %d-%d runs backwards", r.First, r.Last)
		}
		first := int(r.First)
		if len(set.runs) > 0 {
			first = max(first, set.last()+1)
		}
		if first <= int(r.Last) {
			set.runs = append(set.runs, run{first, int(r.Last), set.count})
			set.count += int(r.Last) - first + 1
		}
	}
	return set, nil
}

func upTo(count int) ranks { return ranks{runs: []run{{0, count - 1, 0}}, count: count} }

func (s ranks) last() int { return s.runs[len(s.runs)-1].last }

func (s ranks) at(index int) int {
	i, found := slices.BinarySearchFunc(s.runs, index, func(r run, index int) int { return r.before - index })
	if !found {
		i--
	}
	return s.runs[i].first + (index-s.runs[i].before)*max(1, s.step)
}
