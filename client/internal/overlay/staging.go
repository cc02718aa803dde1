package overlay

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"sync/atomic"

	"gridfield/client/internal/spill"
)

// What one overlay, and all of a process's together, keep in memory.
const (
	memoryEach  = 4 << 20
	memoryInAll = 16 << 20
)

var memoryUsed atomic.Int64

// staging holds written bytes: in memory while they are few and close together, and then in a sparse file that has no name.
type staging struct {
	// origin is the offset of the first byte of either.
	origin int64
	memory []byte
	file   *os.File
}

func (s *staging) write(p []byte, offset int64) error {
	if s.file == nil && len(s.memory) == 0 {
		s.origin = offset
	}
	if s.file == nil && offset >= s.origin && s.grow(offset-s.origin+int64(len(p))) {
		copy(s.memory[offset-s.origin:], p)
		return nil
	}
	var err error
	if s.file == nil || offset < s.origin {
		err = s.toFile()
	}
	if err == nil {
		_, err = s.file.WriteAt(p, offset-s.origin)
	}
	if err != nil {
		return fmt.Errorf("cannot hold written data in TMPDIR: %w", err)
	}
	return nil
}

// grow reports whether the memory now has that size.
func (s *staging) grow(size int64) bool {
	if have := int64(cap(s.memory)); size > memoryEach {
		return false
	} else if size > have {
		room := min(max(size, 2*have), memoryEach)
		if memoryUsed.Add(room-have) > memoryInAll {
			memoryUsed.Add(have - room)
			return false
		}
		s.memory = append(make([]byte, 0, room), s.memory...)
	}
	s.memory = s.memory[:max(int64(len(s.memory)), size)]
	return true
}

// toFile moves what is held to a new file whose origin is 0.
func (s *staging) toFile() error {
	file, err := spill.Unnamed()
	if err != nil {
		return err
	}
	var held io.Reader = bytes.NewReader(s.memory)
	if s.file != nil {
		held = io.NewSectionReader(s.file, 0, math.MaxInt64)
	}
	if _, err := io.Copy(io.NewOffsetWriter(file, s.origin), held); err != nil {
		file.Close()
		return err
	}
	s.close()
	s.file = file
	return nil
}

func (s *staging) read(p []byte, offset int64) error {
	if s.file == nil {
		copy(p, s.memory[offset-s.origin:])
	} else if _, err := s.file.ReadAt(p, offset-s.origin); err != nil {
		return fmt.Errorf("cannot read written data back from TMPDIR: %w", err)
	}
	return nil
}

// truncate only gives space back.
func (s *staging) truncate(size int64) {
	if size <= s.origin {
		s.close()
	} else if s.file != nil {
		_ = s.file.Truncate(size - s.origin)
	}
}

func (s *staging) close() {
	if s.file != nil {
		s.file.Close()
	}
	memoryUsed.Add(-int64(cap(s.memory)))
	*s = staging{}
}
