package spool

import (
	"os"
	"slices"
	"time"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

// turn bounds one Follow, so that a client shares few connections among many tasks, and can tell a silent task from a silent node.
const turn = 250 * time.Millisecond

// Follow passes the stream to sink from offset on, until it ends or the turn is over.
// What it passes from memory is dropped, so a reader that loses it cannot have it again.
func (s *Spool) Follow(offset int64, sink func([]byte) error) error {
	s.mu.Lock()
	if s.reading || offset < s.start || offset > s.size() {
		s.mu.Unlock()
		return errDiscarded
	}
	s.reading, s.overflow, s.stalled = true, Wait, false
	over := false
	timer := time.AfterFunc(turn, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		over = true
		s.changed.Broadcast()
	})
	defer timer.Stop()

	var err error
	for first := true; err == nil && (first || !over); first = false {
		for offset == s.size() && !s.closed && !s.discarded && !over {
			s.changed.Wait()
		}
		switch {
		case s.discarded:
			err = errDiscarded
		case offset == s.size():
			over = true
		case offset < s.spilled:
			offset, err = s.sendFile(offset, sink)
		default:
			offset, err = s.sendMemory(offset, sink)
		}
	}
	s.reading = false
	s.mu.Unlock()
	s.grew(false)
	return err
}

// sendFile, like sendMemory, lets go of the lock while it sends.
func (s *Spool) sendFile(offset int64, sink func([]byte) error) (int64, error) {
	end := min(s.spilled, offset+32*blocks.Size)
	s.mu.Unlock()
	defer s.mu.Lock()
	file, err := os.Open(s.path)
	if err != nil {
		return offset, err
	}
	defer file.Close()
	buf := blocks.Get()
	defer blocks.Put(buf)
	for ; offset < end && err == nil; offset = min(end, offset+blocks.Size) {
		block := buf[:min(blocks.Size, end-offset)]
		if _, err = file.ReadAt(block, offset); err == nil {
			err = sink(block)
		}
	}
	return offset, err
}

func (s *Spool) sendMemory(offset int64, sink func([]byte) error) (int64, error) {
	taken, from, end := s.memory, offset-s.spilled, s.size()
	// A stream that small may still ride the tree, so it is left as it is.
	keep := end <= wire.HeadSize && s.spilled == 0
	if keep {
		taken = slices.Clone(taken)
	} else {
		s.memory, s.spare, s.start, s.spilled = s.spare[:0], nil, end, end
		s.changed.Broadcast()
	}
	s.mu.Unlock()
	var err error
	for block := range slices.Chunk(taken[from:], blocks.Size) {
		if err == nil {
			err = sink(block)
		}
	}
	s.mu.Lock()
	if !s.closed {
		s.spare = taken
	}
	return end, err
}
