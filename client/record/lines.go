// Package record cuts a stream into fragments between records, in one forward pass.
package record

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

const bufferSize = 256 << 10

// BinaryError means that data to be cut by lines is not text.
type BinaryError struct {
	// Offset is that of the first NUL byte.
	Offset int64
}

func (e *BinaryError) Error() string {
	return fmt.Sprintf("it has a NUL byte at offset %d, so it is not lines of text", e.Offset)
}

// LineCounter counts the lines written to it. An unfinished last line is one.
type LineCounter struct {
	finished int64
	open     bool
}

// Add takes the next bytes.
func (c *LineCounter) Add(p []byte) {
	if len(p) > 0 {
		c.finished += int64(bytes.Count(p, []byte{'\n'}))
		c.open = p[len(p)-1] != '\n'
	}
}

// Lines returns the count so far.
func (c *LineCounter) Lines() int64 {
	if c.open {
		return c.finished + 1
	}
	return c.finished
}

// Cutter reads a stream one fragment at a time. A line ends after LF, so CRLF is never parted.
type Cutter struct {
	in     *bufio.Reader
	offset int64
	// The present fragment ends with the line that holds the byte before goal.
	goal  int64
	ended bool
}

// NewCutter returns a cutter at the start of r.
func NewCutter(r io.Reader) *Cutter {
	return &Cutter{in: bufio.NewReaderSize(r, bufferSize), ended: true}
}

// Next starts a fragment that reaches at least to the offset goal, or to the end of the stream,
// and has at least one line. It reports false at the end.
func (c *Cutter) Next(goal int64) (bool, error) {
	if _, err := c.in.Peek(1); errors.Is(err, io.EOF) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	c.goal, c.ended = goal, false
	return true, nil
}

// Offset returns how much of the stream has been read.
func (c *Cutter) Offset() int64 { return c.offset }

// Rest returns the stream from Offset on, uncut.
func (c *Cutter) Rest() io.Reader { return c.in }

// take consumes up to limit bytes of the present fragment. They are valid until the next call.
func (c *Cutter) take(limit int) ([]byte, error) {
	if c.ended {
		return nil, io.EOF
	}
	if _, err := c.in.Peek(1); err != nil {
		return nil, err
	}
	chunk, _ := c.in.Peek(min(limit, c.in.Buffered()))
	from := int(min(max(0, c.goal-1-c.offset), int64(len(chunk))))
	end := bytes.IndexByte(chunk[from:], '\n')
	if end >= 0 {
		chunk = chunk[:from+end+1]
	}
	if nul := bytes.IndexByte(chunk, 0); nul >= 0 {
		return nil, &BinaryError{c.offset + int64(nul)}
	}
	c.ended = end >= 0
	c.offset += int64(len(chunk))
	_, err := c.in.Discard(len(chunk))
	return chunk, err
}

// Read reads the present fragment.
func (c *Cutter) Read(p []byte) (int, error) {
	chunk, err := c.take(len(p))
	return copy(p, chunk), err
}

// Skip moves to the end of the present fragment.
func (c *Cutter) Skip() error {
	for {
		if _, err := c.take(bufferSize); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
