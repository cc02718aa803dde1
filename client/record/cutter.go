package record

import "io"

// Cutter reads a stream one fragment at a time. After an error, every call but Rest repeats it.
type Cutter struct {
	in     buffer
	format Format
	header int
	// inRecords is set if header does not count blank rows.
	inRecords bool
	stream    stream
	doubt     error
	err       error

	// The present fragment started after first records. It ends at the first boundary that is at
	// or after goal and has at least limit records before it.
	first, goal, limit int64
	inFragment         bool
}

// NewCutter returns a cutter at the start of r, whose first header records are its header.
// With the zero Format, the stream is one record.
func NewCutter(r io.Reader, format Format, header int) *Cutter {
	return &Cutter{in: buffer{source: r}, format: format, header: header}
}

// Next starts a fragment of at least one record that ends at the first boundary at or after the
// offset goal, or at the end. It reports false at the end. Only a stream with no record at all,
// such as a csv of blank lines, gives a fragment without one.
func (c *Cutter) Next(goal int64) (bool, error) { return c.begin(goal, 1) }

// NextRecords starts a fragment of n records, or fewer if the stream ends. It reports false if
// the stream has ended already.
func (c *Cutter) NextRecords(n int64) (bool, error) { return c.begin(0, max(0, n)) }

func (c *Cutter) begin(goal, records int64) (bool, error) {
	if c.stream.scanner == nil {
		_, _, _ = c.Header() // Skip repeats its error.
	}
	if err := c.Skip(); err != nil {
		return false, err
	}
	c.first = c.stream.records
	if c.err = c.in.fill(1); c.err != nil || len(c.in.data) == 0 {
		return false, c.err
	}
	c.goal, c.limit, c.inFragment = goal, c.first+min(records, noLimit-c.first), true
	return true, nil
}

// Offset returns how much of the stream has been consumed, header included.
func (c *Cutter) Offset() int64 { return c.stream.offset }

// Records returns how many records of the present fragment have started so far.
func (c *Cutter) Records() int64 { return c.stream.records - c.first }

// Rest returns the stream from Offset on, uncut. The cutter is of no more use once it is read.
func (c *Cutter) Rest() io.Reader { return &c.in }

// Read reads the present fragment.
func (c *Cutter) Read(p []byte) (int, error) {
	n := copy(p, c.take(len(p)))
	if n == 0 && c.err == nil && !c.inFragment {
		return 0, io.EOF
	}
	return n, c.err
}

// Skip moves to the end of the present fragment.
func (c *Cutter) Skip() error {
	for c.inFragment && c.err == nil {
		c.take(bufferSize)
	}
	return c.err
}

// take consumes up to size bytes of the present fragment. They are valid until the next call.
func (c *Cutter) take(size int) []byte {
	if !c.inFragment || c.err != nil {
		return nil
	}
	if c.err = c.in.fill(1 + c.stream.lookahead); c.err != nil {
		return nil
	}
	data := c.in.data
	if len(data) == 0 {
		c.inFragment, c.err = false, unfinished(c.stream.scanner.end(c.stream.position))
		return nil
	}
	n := min(size, len(data))
	if !c.in.ended() {
		n = min(n, len(data)-c.stream.lookahead)
	}
	limit := max(c.limit, c.stream.records)
	if c.stream.offset < c.goal {
		n, limit = int(min(int64(n), c.goal-c.stream.offset)), noLimit
	}
	used, err := c.stream.advance(data, n, limit)
	c.in.data, c.inFragment, c.err = data[used:], used == n, err
	return data[:used]
}
