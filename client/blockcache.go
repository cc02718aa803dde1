package client

import (
	"container/list"
	"sync"

	"gridfield/internal/blocks"
)

// cachedBlocks is how many blocks a client keeps for all its files.
const cachedBlocks = 32 << 20 / blocks.Size

// blockID names a block of one of a file's fragments.
type blockID struct {
	fragment int
	number   int64
}

// cachedBlock is a block that has been checked, or is on its way.
type cachedBlock struct {
	id    blockID
	file  *File
	ready chan struct{}
	// These are set before ready is closed.
	buffer *blocks.Buffer
	err    error

	// These belong to blockCache.mu. The buffer is used again once it has no place and no users.
	place *list.Element
	users int
}

// blockCache drops the blocks that were used longest ago.
type blockCache struct {
	mu    sync.Mutex
	files map[*File]map[blockID]*cachedBlock
	order list.List
}

// use returns a block that the caller must release, or nil if it is not there and not to be added. One that is added
// is the caller's to fill.
func (c *blockCache) use(f *File, id blockID, add bool) (b *cachedBlock, added bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b = c.files[f][id]; b != nil {
		b.users++
		c.order.MoveToBack(b.place)
		return b, false
	} else if !add {
		return nil, false
	}
	if c.order.Len() == cachedBlocks {
		c.drop(c.order.Front().Value.(*cachedBlock))
	}
	if c.files == nil {
		c.files = map[*File]map[blockID]*cachedBlock{}
	}
	if c.files[f] == nil {
		c.files[f] = map[blockID]*cachedBlock{}
	}
	// Whoever fills it is a user too.
	b = &cachedBlock{id: id, file: f, ready: make(chan struct{}), users: 2}
	c.files[f][id], b.place = b, c.order.PushBack(b)
	return b, true
}

// fill ends the wait for a block. A failure is not kept.
func (c *blockCache) fill(b *cachedBlock, buffer *blocks.Buffer, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b.buffer, b.err = buffer, err
	close(b.ready)
	if err != nil && b.place != nil {
		c.drop(b)
	}
	b.users--
	b.recycle()
}

func (c *blockCache) release(b *cachedBlock) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b.users--
	b.recycle()
}

func (c *blockCache) drop(b *cachedBlock) {
	c.order.Remove(b.place)
	if delete(c.files[b.file], b.id); len(c.files[b.file]) == 0 {
		delete(c.files, b.file)
	}
	b.place = nil
	b.recycle()
}

func (b *cachedBlock) recycle() {
	if b.place == nil && b.users == 0 && b.buffer != nil {
		blocks.Put(b.buffer)
	}
}

func (c *blockCache) forget(f *File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.files[f] {
		c.drop(b)
	}
}

// share returns how many bytes each file may read ahead, so that none pushes out another's.
func (c *blockCache) share() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cachedBlocks * blocks.Size / 3 / int64(max(1, len(c.files)))
}
