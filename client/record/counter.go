package record

// Counter counts the records of the bytes added to it, a header's included. If they do not fit the
// format, or that is the zero one, it counts lines. The zero Counter counts lines.
type Counter struct {
	format Format
	stream stream
	// held is not scanned yet: first the head, later the lookahead.
	held   []byte
	misfit bool

	lines  lineScanner
	byLine position
}

// NewCounter returns a counter of records in the format.
func NewCounter(format Format) *Counter { return &Counter{format: format} }

func (c *Counter) countsLines() bool {
	return c.misfit || c.format.kind == none || c.format.kind == lines
}

// Add takes the next bytes.
func (c *Counter) Add(p []byte) {
	_, _ = c.lines.scan(&c.byLine, p, len(p), noLimit) // Anything is lines.
	for len(p) > 0 && !c.countsLines() {
		n := min(len(p), headSize-len(c.held))
		c.held, p = append(c.held, p[:n]...), p[n:]
		if c.stream.scanner != nil || len(c.held) == headSize {
			used, err := c.scan(false)
			c.held, c.misfit = append(c.held[:0], c.held[used:]...), err != nil
		}
	}
}

// Write is Add, as an io.Writer.
func (c *Counter) Write(p []byte) (int, error) {
	c.Add(p)
	return len(p), nil
}

func (c *Counter) scan(ended bool) (n int, err error) {
	if c.stream.scanner == nil {
		if c.stream, err = openStream(c.format, c.held, separatorsOf(c.format, c.held, 1)); err != nil {
			return 0, err
		}
	}
	if n = len(c.held); !ended {
		n = max(0, n-c.stream.lookahead)
	}
	return c.stream.advance(c.held, n, noLimit)
}

// Records returns the count if the bytes were to end here. More may be added later.
func (c *Counter) Records() int64 {
	if !c.countsLines() {
		trial := *c
		if c.stream.scanner != nil {
			trial.stream.scanner = c.stream.scanner.clone()
		}
		if _, err := trial.scan(true); err == nil && trial.stream.scanner.end(trial.stream.position) == nil {
			return trial.stream.records
		}
	}
	return c.byLine.records
}
