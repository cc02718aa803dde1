package plan

import (
	"math"
	"math/bits"
	"slices"
)

// These bound the work for one task, whatever the size of the site and of the workflow.
const (
	maxGaps   = 64
	maxProbes = 96
)

// pool is a site's timelines, with two trees that find an opening without a look at every slot. In both, entry 1
// is the root, the children of i are 2i and 2i+1, and a slot's leaf is leaves+slot.
type pool struct {
	timelines
	speed  float64
	leaves int32
	// soonest has the least freeKey under each entry, and roomUnder the gaps.
	soonest   []uint64
	roomUnder []room
}

// freeKey orders slots by when they are free, to 9 digits, and then by number.
func freeKey(free float64, slot int32) uint64 {
	return math.Float64bits(free)&^(maxSlots-1) | uint64(slot)
}

func newPool(site Site, g *graph) pool {
	p := pool{timelines: newTimelines(site, len(g.seconds), g.shortest/site.Speed), speed: site.Speed}
	p.leaves = 1 << bits.Len(uint(len(p.free)-1))
	p.soonest, p.roomUnder = slices.Repeat([]uint64{math.MaxUint64}, int(2*p.leaves)), slices.Repeat([]room{noRoom}, int(2*p.leaves))
	p.rooms = p.roomUnder[p.leaves:]
	for slot := range int32(len(p.free)) {
		p.soonest[p.leaves+slot] = freeKey(0, slot)
	}
	for i := p.leaves - 1; i > 0; i-- {
		p.soonest[i] = min(p.soonest[2*i], p.soonest[2*i+1])
	}
	return p
}

// next returns the opening after the last task of the slot that is free first.
func (p *pool) next(ready float64) opening {
	slot := int32(p.soonest[1] & (maxSlots - 1))
	return opening{later(ready, p.free[slot]), slot, atEnd}
}

// search returns the earliest opening that it finds in maxProbes steps. It looks for no gap from limit on.
func (p *pool) search(ready, length, limit float64) opening {
	best := p.next(ready)
	var pending [slotBits + 2]int32
	pending[0] = 1
	for count, probes := 1, 0; count > 0 && probes < maxProbes && best.start > ready; {
		count--
		i := pending[count]
		if !p.roomUnder[i].mayHold(ready, length, sooner(limit, best.start)) {
			continue
		}
		if probes++; i >= p.leaves {
			best = p.insert(i-p.leaves, ready, length, best)
			continue
		}
		first := 2 * i
		if p.roomUnder[first+1].longest > p.roomUnder[first].longest {
			first++
		}
		pending[count], pending[count+1] = first^1, first
		count += 2
	}
	return best
}

func (p *pool) book(o opening, end float64) {
	if p.take(o, end) {
		p.noteGaps(o.slot)
	}
	if o.gap != atEnd {
		return
	}
	tree, key, i := p.soonest, freeKey(end, o.slot), uint(p.leaves+o.slot)
	for ; i > 1; i /= 2 {
		tree[i] = key
		key = min(key, tree[i^1])
	}
	tree[1] = key
}

func (p *pool) noteGaps(slot int32) {
	if len(p.gaps[slot]) > maxGaps {
		p.dropShortGaps(slot)
	}
	for i := (p.leaves + slot) / 2; i > 0; i /= 2 {
		all := p.roomUnder[2*i].with(p.roomUnder[2*i+1])
		if all == p.roomUnder[i] {
			break
		}
		p.roomUnder[i] = all
	}
}

// dropShortGaps forgets the shorter of each two neighbours, so that some gaps remain in every period.
func (p *pool) dropShortGaps(slot int32) {
	kept := p.gaps[slot][:0]
	for pair := range slices.Chunk(p.gaps[slot], 2) {
		longer, other := pair[0], pair[len(pair)-1]
		if other.end-other.start >= longer.end-longer.start {
			longer = other
		}
		kept = append(kept, longer)
	}
	p.setGaps(slot, kept)
}
