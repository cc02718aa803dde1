package client

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"gridfield/internal/blocks"
	"gridfield/internal/names"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

const (
	maxReadAhead = 8 << 20
	// maxRun is the most blocks that one request fetches.
	maxRun = 16
	// maxTrails is how many readers of one file are told apart.
	maxTrails = 8
	// maxLoans is how many local replicas one file keeps open.
	maxLoans = 64
)

// trail is a run of reads that follow on from each other.
type trail struct {
	start, end int64
	// fetched is how far it has been read ahead.
	fetched int64
}

// reading is what ReadAt remembers of a file.
type reading struct {
	mu sync.Mutex
	// trails has the latest last.
	trails []trail
	// sparing keeps read-ahead within each fragment, for an edit that needs no others.
	sparing atomic.Bool

	lending sync.Mutex
	// loans has nil for a fragment that is not to be had locally.
	loans  map[int]*transfer.Replica
	closed bool
}

// ReadAt implements io.ReaderAt. It reads a replica on this machine directly, and otherwise reads ahead of callers who go in order.
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, wire.Faultf(wire.Fault_INVALID, "%s: the offset is negative", names.Quote(f.Path))
	}
	wanted := p[:max(0, min(int64(len(p)), f.Size-offset))]
	for n < len(wanted) && err == nil {
		var more int
		more, err = f.readFragment(wanted[n:min(len(wanted), n+maxRun*blocks.Size)], offset+int64(n))
		n += more
	}
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// spot is an offset in a file, as a place in a replica.
type spot struct {
	index    int
	page     *wire.Page
	fragment *wire.Fragment
	offset   int64
}

// joined, as a fragment's index, stands for the whole of a file whose fragments are too small to be cached one by one.
const joined = -1

func (f *File) isFinelyCut() bool {
	return f.Fragments > maxRun && f.Size/int64(f.Fragments) < blocks.Size && !f.reading.sparing.Load()
}

func (f *File) spotOf(offset int64) (s spot, err error) {
	if f.isFinelyCut() {
		return spot{index: joined, fragment: &wire.Fragment{Size: f.Size}, offset: offset}, nil
	}
	var start int64
	if s.index, start, err = f.find(f.ctx, offset); err == nil {
		s.page, s.fragment, err = f.locate(f.ctx, s.index, unexpired())
	}
	s.offset = s.fragment.GetSkip() + offset - start
	return s, err
}

func (s spot) block() blockID { return blockID{s.index, s.offset / blocks.Size} }

// restOfBlock returns how many bytes there are from the spot to the end of its block.
func (s spot) restOfBlock() int {
	return int(min(blocks.Size-s.offset%blocks.Size, s.fragment.Size-s.offset))
}

// readFragment fills as much of p as one fragment has.
func (f *File) readFragment(p []byte, offset int64) (n int, err error) {
	s, err := f.spotOf(offset)
	if err != nil {
		return 0, err
	}
	p = p[:min(int64(len(p)), s.fragment.Size-s.offset)]
	if replica := f.borrow(s); replica != nil {
		if f.readLocal(replica, p, s) == nil {
			return len(p), nil
		}
		f.endLoan(s.index)
	}
	from, to, inOrder := f.follow(offset, offset+int64(len(p)))
	if !inOrder && s.fragment.Size > blocks.Size && len(p) < blocks.Size/2 && !f.hasBlock(s.block()) {
		return f.readExactly(p, offset)
	}
	needed := f.fetch(s, s.offset+int64(len(p)))
	if f.reading.sparing.Load() {
		to = min(to, offset+s.fragment.Size-s.offset)
	}
	f.readAhead(from, to)
	for _, b := range needed {
		if <-b.ready; err == nil && b.err == nil {
			more := copy(p[n:], b.buffer[s.offset%blocks.Size:][:s.restOfBlock()])
			n, s.offset = n+more, s.offset+int64(more)
		}
		err = cmp.Or(err, b.err)
		f.client.blocks.release(b)
	}
	// The fault may be in a fragment that only shares a block with those that are wanted.
	if err != nil && s.index == joined {
		return f.readExactly(p, offset)
	}
	return n, err
}

// readExactly fetches no more than p has room for, and keeps nothing.
func (f *File) readExactly(p []byte, offset int64) (int, error) {
	out := bytes.NewBuffer(p[:0])
	err := f.CopyRange(f.ctx, out, offset, int64(len(p)))
	return out.Len(), err
}

func (f *File) hasBlock(id blockID) bool {
	b, _ := f.client.blocks.use(f, id, false)
	if b != nil {
		f.client.blocks.release(b)
	}
	return b != nil
}

// follow notes a read, and returns what is now to be read ahead. The kernel's reads for a mount come a little out of order.
func (f *File) follow(start, end int64) (from, to int64, inOrder bool) {
	r, share := &f.reading, f.client.blocks.share()
	r.mu.Lock()
	defer r.mu.Unlock()
	t, slack := trail{start: start}, 4*(end-start)
	if i := slices.IndexFunc(r.trails, func(t trail) bool { return start >= t.end-slack && start <= t.end+slack }); i >= 0 {
		t, inOrder = r.trails[i], true
		r.trails = slices.Delete(r.trails, i, i+1)
	} else if len(r.trails) == maxTrails {
		r.trails = slices.Delete(r.trails, 0, 1)
	}
	t.end = max(t.end, end)
	window := min(t.end-t.start, maxReadAhead, share/int64(len(r.trails)+1))
	if from = max(t.fetched, t.end); inOrder && from-t.end <= window/2 {
		to = min(t.end+window, f.Size)
		t.fetched = to
	}
	r.trails = append(r.trails, t)
	return from, to, inOrder || start == 0
}

// readAhead leaves any fault for the read that meets it.
func (f *File) readAhead(from, to int64) {
	for from < to {
		s, err := f.spotOf(from)
		if err != nil {
			return
		}
		size := min(to-from, s.fragment.Size-s.offset, maxRun*blocks.Size)
		for _, b := range f.fetch(s, s.offset+size) {
			f.client.blocks.release(b)
		}
		from += size
	}
}

// fetch returns the blocks of a fragment from a spot up to end, having asked for those that are missing. The caller must release them.
func (f *File) fetch(s spot, end int64) (all []*cachedBlock) {
	var run []*cachedBlock
	for id := s.block(); id.number*blocks.Size < end; id.number++ {
		b, added := f.client.blocks.use(f, id, true)
		if all = append(all, b); added {
			run = append(run, b)
		}
		if last := (id.number+1)*blocks.Size >= end; run != nil && (last || !added) {
			go f.download(s.fragment, run)
			run = nil
		}
	}
	return all
}

func (f *File) download(fragment *wire.Fragment, run []*cachedBlock) {
	first, filling := run[0].id, &blockFiller{cache: &f.client.blocks, left: run}
	offset, size := first.number*blocks.Size-fragment.Skip, int64(len(run))*blocks.Size
	var err error
	if first.fragment == joined {
		err = f.CopyRange(f.ctx, filling, offset, size)
	} else {
		err = f.copyPart(f.ctx, filling, first.fragment, offset, size)
	}
	if err == nil && filling.buffer != nil {
		filling.finishBlock()
	}
	for _, b := range filling.left {
		f.client.blocks.fill(b, nil, cmp.Or(err, io.ErrUnexpectedEOF))
	}
}

// blockFiller passes on each block as soon as it is full.
type blockFiller struct {
	cache *blockCache
	left  []*cachedBlock
	// buffer has the start of the first block that is left.
	buffer *blocks.Buffer
	filled int
}

func (w *blockFiller) Write(p []byte) (n int, err error) {
	for n < len(p) {
		if len(w.left) == 0 {
			return n, io.ErrShortWrite
		} else if w.buffer == nil {
			w.buffer = blocks.Get()
		}
		more := copy(w.buffer[w.filled:], p[n:])
		if n, w.filled = n+more, w.filled+more; w.filled == blocks.Size {
			w.finishBlock()
		}
	}
	return n, nil
}

func (w *blockFiller) finishBlock() {
	w.cache.fill(w.left[0], w.buffer, nil)
	w.left, w.buffer, w.filled = w.left[1:], nil, 0
}

// readLocal reads whole blocks straight into p. One of which p needs only a part is kept, for the read that needs the rest.
func (f *File) readLocal(replica *transfer.Replica, p []byte, s spot) error {
	for cache := &f.client.blocks; len(p) > 0; {
		within, size := s.offset%blocks.Size, s.restOfBlock()
		var err error
		if within == 0 && size <= len(p) {
			err = replica.ReadBlocks(p[:size], s.offset)
		} else {
			b, added := cache.use(f, s.block(), true)
			if added {
				buffer := blocks.Get()
				cache.fill(b, buffer, replica.ReadBlocks(buffer[:int(within)+size], s.offset-within))
			}
			if <-b.ready; b.err == nil {
				size = copy(p, b.buffer[within:][:size])
			}
			err = b.err
			cache.release(b)
		}
		if err != nil {
			return err
		}
		p, s.offset = p[size:], s.offset+int64(size)
	}
	return nil
}

func (f *File) borrow(s spot) *transfer.Replica {
	if f.From != "" || s.index == joined || s.fragment.Size <= wire.MaxSmall {
		return nil
	}
	r := &f.reading
	r.lending.Lock()
	defer r.lending.Unlock()
	replica, asked := r.loans[s.index]
	if asked || r.closed {
		return replica
	}
	if r.loans == nil {
		r.loans = map[int]*transfer.Replica{}
	}
	for index := range r.loans {
		if len(r.loans) < maxLoans {
			break
		}
		r.giveBack(index)
	}
	r.loans[s.index] = f.client.fragments.Borrow(f.ctx, s.page, s.fragment)
	return r.loans[s.index]
}

func (r *reading) giveBack(index int) {
	if replica := r.loans[index]; replica != nil {
		replica.Close()
	}
	delete(r.loans, index)
}

// endLoan has a fragment read through its nodes from now on.
func (f *File) endLoan(index int) {
	r := &f.reading
	r.lending.Lock()
	defer r.lending.Unlock()
	r.giveBack(index)
	r.loans[index] = nil
}

func (f *File) stopReading() {
	f.client.blocks.forget(f)
	r := &f.reading
	r.lending.Lock()
	defer r.lending.Unlock()
	for index := range r.loans {
		r.giveBack(index)
	}
	r.closed = true
}
