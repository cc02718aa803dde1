package record

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

// dribble reads at most size bytes at a time.
type dribble struct {
	io.Reader
	size int
}

func (d dribble) Read(p []byte) (int, error) { return d.Reader.Read(p[:min(len(p), d.size)]) }

// cut aims for a fragment every size bytes.
func cut(in io.Reader, size, readSize int) (fragments []string, err error) {
	for c := NewCutter(in); ; {
		if more, err := c.Next(int64((len(fragments) + 1) * size)); !more {
			return fragments, err
		}
		fragment, err := io.ReadAll(dribble{c, readSize})
		if err != nil {
			return nil, err
		}
		fragments = append(fragments, string(fragment))
	}
}

// check compares the cutter with one that has all the lines in hand.
func check(t interface{ Fatalf(string, ...any) }, data []byte, size, inSize, outSize int) {
	got, err := cut(iotest.DataErrReader(dribble{bytes.NewReader(data), inSize}), size, outSize)
	if nul := bytes.IndexByte(data, 0); nul >= 0 {
		if binary, ok := errors.AsType[*BinaryError](err); !ok || binary.Offset != int64(nul) {
			t.Fatalf("a NUL at %d gave %v", nul, err)
		}
		return
	}
	var want []string
	var start, end int
	var lines int64
	for line := range bytes.Lines(data) {
		lines++
		if end += len(line); end >= (len(want)+1)*size || end == len(data) {
			want, start = append(want, string(data[start:end])), end
		}
	}
	var counter LineCounter
	for piece := range slices.Chunk(data, inSize) {
		counter.Add(piece)
	}
	if err != nil || !slices.Equal(got, want) || counter.Lines() != lines {
		t.Fatalf("got %.40q and %d lines, %v; want %.40q and %d", got, counter.Lines(), err, want, lines)
	}
}

func TestCutsOnlyAfterLF(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "é", "\n", "\r\n", "\r"}), 0, 99).Draw(t, "text"), "")
		size := rapid.IntRange(1, 20)
		check(t, []byte(text), size.Draw(t, "fragment"), size.Draw(t, "in"), size.Draw(t, "out"))
	})
}

func TestCRLFAcrossTheBuffersEdge(t *testing.T) {
	for length := bufferSize - 2; length <= bufferSize; length++ {
		check(t, []byte(strings.Repeat("x", length)+"\r\ny"), 10, 2*bufferSize, 2*bufferSize)
	}
}

func FuzzCutter(f *testing.F) {
	f.Add([]byte("a\r\nb\r\n\nlast"), uint8(1), uint8(0), uint8(1))
	f.Add([]byte("a\nb\x00\n"), uint8(0), uint8(9), uint8(9))
	f.Fuzz(func(t *testing.T, data []byte, size, in, out uint8) {
		check(t, data, int(size)+1, int(in)+1, int(out)+1)
	})
}

func TestSkipLeavesTheRest(t *testing.T) {
	c := NewCutter(strings.NewReader("ab\ncd\nef"))
	_, err := c.Next(4)
	err = errors.Join(err, c.Skip())
	if rest, _ := io.ReadAll(c.Rest()); err != nil || c.Offset() != 6 || string(rest) != "ef" {
		t.Errorf("stopped at %d, before %q: %v", c.Offset(), rest, err)
	}
}

func TestReadErrorIsNotTheEnd(t *testing.T) {
	for _, text := range []string{"a\n", "a\nb"} {
		if _, err := cut(io.MultiReader(strings.NewReader(text), iotest.ErrReader(io.ErrUnexpectedEOF)), 1, 9); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
