package terminal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

func write(s *Stream, text string, size int) (err error) {
	for piece := range slices.Chunk([]byte(text), size) {
		_, writeErr := s.Write(piece)
		err = errors.Join(err, writeErr)
	}
	return errors.Join(err, s.Close())
}

func TestConcurrentTasksNeverTearLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var out bytes.Buffer
		// With so many writers, a line of a few KiB already waits in a file.
		c := New(&out, &out, Style{Writers: lineBudget})
		labelled := rapid.Bool().Draw(t, "labelled")
		want, got := make([]string, 4), make([]string, 4)
		var tasks []func()
		for rank := range want {
			text, label, size := "", "", rapid.IntRange(50, 5000).Draw(t, "write size")
			if labelled {
				label = fmt.Sprint(rank, ": ")
			}
			for _, length := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 2, 49, 1024, 1025, bufferSize + 1}), 0, 4).Draw(t, "lengths") {
				line := strings.Repeat(fmt.Sprint(rank), length) + "\n"
				text, want[rank] = text+line, want[rank]+label+line
			}
			tasks = append(tasks, func() {
				if err := write(c.Stream(rank%2, label), text, size); err != nil {
					t.Error(err)
				}
			})
		}
		var running sync.WaitGroup
		for _, task := range tasks {
			running.Go(task)
		}
		running.Wait()
		err := c.Close()
		for line := range strings.Lines(out.String()) {
			got[line[0]-'0'] += line
		}
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %.60q, %v; want %.60q", got, err, want)
		}
	})
}

func TestUnfinishedLastLine(t *testing.T) {
	for _, c := range []struct {
		style       Style
		label, want string
	}{
		{Style{Writers: 1}, "", "a\n\nbcd\n"},
		{Style{Writers: 2}, "", "a\n\nd\nbc"},
		{Style{Writers: 1, EndLines: true}, "", "a\n\nbc\nd\n"},
		{Style{Writers: 2, EndLines: true}, "", "a\n\nbc\nd\n"},
		{Style{Writers: 1}, ">", ">a\n>\n>bc\n>d\n"},
		{Style{Writers: 2}, ">", ">a\n>\n>bc\n>d\n"},
	} {
		for size := 1; size <= 5; size++ {
			var stdout, stderr strings.Builder
			console := New(&stdout, &stderr, c.style)
			s := console.Stream(Stderr, c.label)
			err := errors.Join(write(s, "a\n\nbc", size), write(s, "", size), write(s, "d\n", size), console.Close())
			if err != nil || stderr.String() != c.want || stdout.Len() > 0 {
				t.Errorf("%+v by %d: got %q and %q, %v", c, size, &stdout, &stderr, err)
			}
		}
	}
}

func TestClosedOutputFailsTheWriter(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	c := New(w, w, Style{Writers: 1})
	if _, err := c.Stream(Stdout, "").Write(make([]byte, 2*bufferSize)); !errors.Is(err, io.ErrClosedPipe) || c.Close() == nil {
		t.Errorf("got %v", err)
	}
}
