package spool

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

var errFull = errors.New("full")

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func newArea(t *testing.T, room error) *Area {
	return &Area{Dir: t.TempDir(), Room: func(int64) error { return room }}
}

// fill plays a task that prints data and exits.
func fill(s *Spool, data []byte) <-chan error {
	done := make(chan error, 1)
	go func() {
		err := Copy(s, bytes.NewReader(data))
		s.Exited()
		s.Close()
		done <- err
	}()
	return done
}

func follow(s *Spool, from, to int) (got []byte, err error) {
	for err == nil && from+len(got) < to {
		err = s.Follow(int64(from+len(got)), func(p []byte) error {
			got = append(got, p...)
			return nil
		})
	}
	return got, err
}

func TestReaderGetsEveryByte(t *testing.T) {
	area, all := newArea(t, nil), noise(2*memoryLimit)
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{1, firstRead, wire.HeadSize, wire.HeadSize + 1, memoryLimit, memoryLimit + 1, len(all)}).Draw(t, "size")
		overflow := rapid.SampledFrom([]Overflow{Wait, SpillOrWait, SpillOrFail}).Draw(t, "overflow")
		s, from := area.New(overflow, func(bool) {}), 0
		done := fill(s, all[:size])
		if overflow != Wait && rapid.Bool().Draw(t, "late") {
			if err := <-done; err != nil {
				t.Fatal(err)
			}
			from, done = rapid.IntRange(0, size-1).Draw(t, "from"), nil
		}
		if got, err := follow(s, from, size); err != nil || !bytes.Equal(got, all[from:size]) {
			t.Fatalf("got %d bytes, %v", len(got), err)
		}
		if done != nil {
			<-done
		}
		s.Discard()
		if _, err := follow(s, 0, 1); err == nil || area.resting.Load() != 0 {
			t.Fatalf("once discarded: %v, and %d bytes are counted", err, area.resting.Load())
		}
	})
}

func TestFullDisk(t *testing.T) {
	area, data := newArea(t, errFull), noise(2*memoryLimit)
	if err := <-fill(area.New(SpillOrFail, func(bool) {}), data); !errors.Is(err, errFull) {
		t.Errorf("output that nobody reads gave %v", err)
	}
	news := make(chan struct{}, 1)
	s := area.New(SpillOrWait, func(bool) {
		select {
		case news <- struct{}{}:
		default:
		}
	})
	done := fill(s, data)
	for stalled := false; !stalled; _, stalled = s.News() {
		<-news
	}
	if got, err := follow(s, 0, len(data)); errors.Join(err, <-done) != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	if _, err := follow(s, 0, 1); !errors.Is(err, errDiscarded) {
		t.Errorf("a second read of dropped output gave %v", err)
	}
}

func TestOnlyASmallStreamRidesTheTree(t *testing.T) {
	s, data := newArea(t, nil).New(SpillOrWait, func(bool) {}), noise(wire.HeadSize+1)
	var head []byte
	var size int64
	for piece := range slices.Chunk(data, wire.HeadSize/4) {
		_, _ = s.Write(piece)
		news, _ := s.News()
		head, size = news.Extend(head), news.Size
	}
	if !bytes.Equal(head, data[:wire.HeadSize]) || size != int64(len(data)) {
		t.Errorf("a head of %d bytes, of %d", len(head), size)
	}
}

func TestFinishedSpoolsShareBoundedMemory(t *testing.T) {
	area, data := newArea(t, nil), noise(blocks.Size)
	var s *Spool
	for range maxResting/len(data) + 2 {
		s = area.New(SpillOrWait, func(bool) {})
		<-fill(s, data)
	}
	if got, err := follow(s, 0, len(data)); err != nil || !bytes.Equal(got, data) || area.resting.Load() > maxResting {
		t.Errorf("got %d bytes, %v, with %d in memory", len(got), err, area.resting.Load())
	}
}
