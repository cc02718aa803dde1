// Package spool holds one stream of a task's output until the client has it: in memory while it is small,
// on disk while it is not due, and by making the task wait once it is being read.
package spool

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

const (
	memoryLimit = 2 * blocks.Size
	// maxResting bounds the memory in all of a node's finished spools.
	maxResting = 8 << 20
	firstRead  = 1 << 10
)

var errDiscarded = wire.Faultf(wire.Fault_UNAVAILABLE, "it no longer has that output")

// Area is where a node's spools overflow.
type Area struct {
	Dir string
	// Room fails unless that many more bytes fit on the disk.
	Room    func(size int64) error
	resting atomic.Int64
}

// Overflow says what a spool does when its memory is full.
type Overflow int

const (
	// Wait is for output that is read as it comes.
	Wait Overflow = iota
	// SpillOrWait is for output that is read in its turn.
	SpillOrWait
	// SpillOrFail is for output that nobody reads before the task ends.
	SpillOrFail
)

// Spool is a stream of bytes. Its file holds [start, spilled) at those offsets, and its memory the rest.
type Spool struct {
	area *Area
	// grew is called when there is news, urgently if the task cannot go far without a reader.
	grew func(urgent bool)

	mu             sync.Mutex
	changed        sync.Cond
	overflow       Overflow
	start, spilled int64
	memory, spare  []byte
	path           string
	file           *os.File
	announced      int
	resting        int64
	reading        bool
	stalled        bool
	// Once the task has exited, the little that is left in its pipe never waits.
	exited, closed, discarded bool
}

// New returns an empty spool.
func (a *Area) New(overflow Overflow, grew func(urgent bool)) *Spool {
	s := &Spool{area: a, overflow: overflow, grew: grew}
	s.changed.L = &s.mu
	return s
}

func (s *Spool) size() int64 { return s.spilled + int64(len(s.memory)) }

// Copy is io.Copy, but takes a large buffer only for a stream that turns out to need one.
func Copy(w io.Writer, r io.Reader) error {
	for buf := make([]byte, firstRead); ; {
		n, err := r.Read(buf)
		if n > 0 {
			if _, err := w.Write(buf[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if n == firstRead && len(buf) == firstRead {
			large := blocks.Get()
			defer blocks.Put(large)
			buf = large[:]
		}
	}
}

func (s *Spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	err := s.makeRoom(len(p))
	before := s.size()
	if err == nil && !s.discarded {
		s.memory = append(s.memory, p...)
		s.changed.Broadcast()
	}
	quiet := s.reading
	s.mu.Unlock()
	if err != nil {
		return 0, err
	}
	if !quiet {
		s.grew(before <= wire.HeadSize && before+int64(len(p)) > wire.HeadSize)
	}
	return len(p), nil
}

func (s *Spool) makeRoom(size int) error {
	for len(s.memory) > 0 && len(s.memory)+size > memoryLimit && !s.exited && !s.discarded {
		if s.overflow != Wait {
			if err := s.spill(); err == nil || s.overflow == SpillOrFail {
				return err
			}
			s.stalled = true
		}
		if !s.reading {
			s.grew(true)
		}
		s.changed.Wait()
	}
	return nil
}

func (s *Spool) spill() (err error) {
	if err := s.area.Room(int64(len(s.memory))); err != nil {
		return err
	}
	if s.path == "" {
		if s.file, err = os.CreateTemp(s.area.Dir, ""); err != nil {
			return err
		}
		s.path = s.file.Name()
	}
	if _, err := s.file.WriteAt(s.memory, s.spilled); err != nil {
		return err
	}
	s.spilled, s.memory = s.size(), s.memory[:0]
	return nil
}

// Exited says that the task has ended.
func (s *Spool) Exited() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exited = true
	s.changed.Broadcast()
}

// Close says that nothing more will be written, and returns the size.
func (s *Spool) Close() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	crowded := s.area.resting.Load()+int64(cap(s.memory)) > maxResting
	if crowded && len(s.memory) > firstRead && s.overflow != Wait && s.spill() == nil {
		s.memory = nil
	}
	if s.file != nil {
		s.file.Close()
	}
	s.closed, s.spare = true, nil
	if !s.discarded {
		s.resting = int64(cap(s.memory))
		s.area.resting.Add(s.resting)
	}
	s.changed.Broadcast()
	return s.size()
}

// Discard frees the spool. Whatever is still written to it is dropped.
func (s *Spool) Discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.area.resting.Add(-s.resting)
	s.discarded, s.memory, s.resting = true, nil, 0
	if s.path != "" {
		go os.Remove(s.path)
	}
	s.changed.Broadcast()
}

// News returns the size and, while the stream is small, the bytes since the last news.
// It also reports whether the task waits for room on the disk.
func (s *Spool) News() (news *wire.Stream, stalled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.size() == 0 {
		return nil, false
	}
	news = &wire.Stream{Size: s.size()}
	if s.spilled == 0 && len(s.memory) <= wire.HeadSize {
		news.HeadOffset, news.Head = int64(s.announced), append([]byte(nil), s.memory[s.announced:]...)
		s.announced = len(s.memory)
	}
	return news, s.stalled
}
