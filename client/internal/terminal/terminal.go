// Package terminal merges the output of many tasks into the caller's stdout and stderr, without tearing lines.
package terminal

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"

	"gridfield/client/internal/spill"
	"gridfield/client/record"
)

const (
	bufferSize = 64 << 10
	// lineBudget is the memory that all the unfinished lines may share. Longer ones wait in files.
	lineBudget    = 32 << 20
	maxLineMemory = 1 << 20
)

// Which of the caller's outputs a stream goes to.
const (
	Stdout = iota
	Stderr
)

// Style says how tasks share the console.
type Style struct {
	// Writers is how many tasks can print at once. With more than one, only whole lines are printed.
	Writers int
	// EndLines ends each stream's last line.
	EndLines bool
	// HeaderLines start each stdout that is not empty, and are printed once.
	HeaderLines int
}

// Console is safe for concurrent use, though each Stream is not.
type Console struct {
	style   Style
	outputs [2]io.Writer
	mu      sync.Mutex
	// One buffer serves both outputs, so that their order holds when they are the same file.
	buffer  *bufio.Writer
	current int
	// tails are last lines with no end. They come after all the whole lines, which they would otherwise spoil.
	tails [2]spill.Buffer

	// headerMu is held until the header is out, so that no row comes before it.
	headerMu sync.Mutex
	header   []byte
}

// New returns a console that writes to stdout and stderr.
func New(stdout, stderr io.Writer, style Style) *Console {
	return &Console{
		style: style, outputs: [2]io.Writer{stdout, stderr}, buffer: bufio.NewWriterSize(stdout, bufferSize),
		tails: [2]spill.Buffer{{MemoryLimit: maxLineMemory}, {MemoryLimit: maxLineMemory}},
	}
}

// print lends the buffer, pointed at one output. The buffer keeps its first error, so write need not return it.
func (c *Console) print(output int, write func(*bufio.Writer) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if output != c.current {
		if err := c.buffer.Flush(); err != nil {
			return err
		}
		c.buffer.Reset(c.outputs[output])
		c.current = output
	}
	if err := write(c.buffer); err != nil {
		return err
	}
	_, err := c.buffer.Write(nil)
	return err
}

// Flush writes out what has been printed.
func (c *Console) Flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.buffer.Flush()
}

// Close prints what was held back. Every stream must have been closed.
func (c *Console) Close() error {
	for output := range c.tails {
		if err := c.print(output, func(w *bufio.Writer) error { return move(w, &c.tails[output]) }); err != nil {
			return err
		}
	}
	return c.Flush()
}

func move(w io.Writer, from *spill.Buffer) error {
	_, err := from.WriteTo(w)
	return err
}

// Stream is one task's stdout or stderr.
type Stream struct {
	console *Console
	output  int
	label   string
	// open is set in the middle of a printed line.
	open       bool
	unfinished spill.Buffer
	// header is nil once it has gone by.
	header *record.HeaderLines
	midway bool
}

// Stream returns a new stream, each of whose lines starts with label.
func (c *Console) Stream(output int, label string) *Stream {
	memory := min(maxLineMemory, max(1<<10, lineBudget/(2*c.style.Writers)))
	s := &Stream{console: c, output: output, label: label, unfinished: spill.Buffer{MemoryLimit: memory}}
	if output == Stdout && c.style.HeaderLines > 0 {
		s.header = &record.HeaderLines{Lines: c.style.HeaderLines}
	}
	return s
}

// ErrHeadersDiffer is the error of a stream that does not start as an earlier one did.
var ErrHeadersDiffer = errors.New("its header differs from an earlier task's; check --out-header")

func (s *Stream) Write(p []byte) (n int, err error) {
	rest := p
	if s.midway {
		if _, lines, _ := bytes.Cut(p, []byte{'\n'}); len(lines) > 0 {
			rest = lines
		}
		s.midway = false
	}
	if s.header != nil {
		if rest, err = s.header.Take(p); err == nil && s.header.Lines == 0 {
			err = s.endHeader()
		}
	}
	if err == nil {
		err = s.write(rest)
	}
	return len(p), err
}

func (s *Stream) endHeader() error {
	c, text := s.console, s.header.Text
	s.header = nil
	c.headerMu.Lock()
	defer c.headerMu.Unlock()
	if c.header == nil {
		c.header = text
		return s.write(text)
	} else if text != nil && !bytes.Equal(text, c.header) {
		return ErrHeadersDiffer
	}
	return nil
}

// StartMidway says that the stream's start will not be written. It then has no header, and starts with a whole line if one comes at once.
func (s *Stream) StartMidway() { s.header, s.midway = nil, true }

// Excuse drops an unfinished header, which is no fault in a task that failed.
func (s *Stream) Excuse() { s.header = nil }

func (s *Stream) write(p []byte) error {
	ready := len(p)
	if s.console.style.Writers > 1 {
		ready = bytes.LastIndexByte(p, '\n') + 1
	}
	var err error
	if ready > 0 {
		err = s.console.print(s.output, func(w *bufio.Writer) error { return s.emit(w, p[:ready]) })
	}
	if err == nil {
		_, err = s.unfinished.Write(p[ready:])
	}
	return err
}

func (s *Stream) emit(w *bufio.Writer, p []byte) error {
	if s.unfinished.Len() > 0 {
		_, _ = w.WriteString(s.label)
		s.open = true
		if err := move(w, &s.unfinished); err != nil {
			return err
		}
	}
	if s.label == "" {
		_, _ = w.Write(p)
	} else {
		for line := range bytes.Lines(p) {
			if !s.open {
				_, _ = w.WriteString(s.label)
			}
			_, _ = w.Write(line)
			s.open = false
		}
	}
	s.open = p[len(p)-1] != '\n'
	return nil
}

// EndLine ends the last line, if it has no end.
func (s *Stream) EndLine() error {
	if !s.open && s.unfinished.Len() == 0 {
		return nil
	}
	return s.write([]byte{'\n'})
}

// Close ends the stream. It can be written to again, as a new one.
func (s *Stream) Close() error {
	if s.header != nil {
		if err := s.endHeader(); err != nil {
			return err
		}
	}
	switch c := s.console; {
	case !s.open && s.unfinished.Len() == 0:
		return nil
	case c.style.EndLines || s.label != "":
		return s.EndLine()
	default:
		c.mu.Lock()
		defer c.mu.Unlock()
		s.open = false
		return move(&c.tails[s.output], &s.unfinished)
	}
}
