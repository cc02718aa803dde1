package record

const (
	// DefaultHeader is one record for a csv, and none for other formats.
	DefaultHeader = -1
	// MaxHeader is the most bytes that a header may have.
	MaxHeader = 16 << 20
)

// Header consumes the header, and returns its bytes and how many records they hold. Call it once,
// first. A stream that ends within its header is no error. With an error come the bytes consumed.
//
// A header given as a number counts the rows of a csv as a spreadsheet shows them, blank ones too,
// though those are not among the records returned. Blank lines after a header are part of it.
func (c *Cutter) Header() (text []byte, records int, err error) {
	if c.stream.scanner != nil || c.err != nil {
		return nil, 0, c.err
	}
	if c.err = c.open(); c.err != nil {
		return nil, 0, c.err
	}
	for c.inFragment && c.err == nil {
		if text = append(text, c.take(headSize)...); len(text) > MaxHeader {
			c.err = faultf("its header goes on past offset %d, the limit of %d MiB", MaxHeader, MaxHeader>>20)
			// The likely cause of so long a header is a quote that is never closed.
			if s, ok := c.stream.scanner.(*csvScanner); ok && s.state == inQuotes {
				c.err = faultAt(s.openLine, "the quote that opens a field at line %d is still open at the header's limit of %d MiB", MaxHeader>>20)
			}
		}
	}
	c.first = c.stream.records
	return text, int(c.first), c.err
}

// CountHeaderInRecords makes the header's number stand for records, as Header returns it. Call it before Header.
func (c *Cutter) CountHeaderInRecords() { c.inRecords = true }

// HeaderDoubt returns, after Header, a *HeaderError if the header was DefaultHeader and the first
// row of a csv cannot be one. That only matters if the stream is cut into several fragments.
func (c *Cutter) HeaderDoubt() error { return c.doubt }

// Format returns the cutter's format. After Header it names a csv's separator, if that is clear,
// so that a Counter can agree on fragments that it sees without their header.
func (c *Cutter) Format() Format { return c.format }

// open looks at the start of the stream, and makes the header the present fragment.
func (c *Cutter) open() error {
	head, err := c.head()
	if err != nil {
		return err
	}
	separators := separatorsOf(c.format, head, max(1, c.header))
	if c.stream, err = openStream(c.format, head, separators); err != nil {
		return err
	}
	records := max(0, c.header)
	c.inFragment = records > 0
	if c.format.kind == csv {
		if len(separators) == 1 {
			c.format.separator = separators[0]
		}
		if c.header < 0 {
			records, c.inFragment, c.doubt = 1, true, doubtHeader(head, separators)
		} else if found, complete := recordsIn(head, separators, c.header); complete && !c.inRecords {
			records = found
		}
	}
	c.limit = int64(records)
	return nil
}

// head returns the start of the stream, with all header rows of a csv if they are within the limit.
// Its size does not depend on how the reads fall.
func (c *Cutter) head() ([]byte, error) {
	for size := headSize; ; size *= 4 {
		if err := c.in.fill(size); err != nil {
			return nil, err
		}
		head := c.in.data[:min(size, len(c.in.data))]
		if c.format.kind != csv || c.header < 2 || len(head) < size || size >= MaxHeader {
			return head, nil
		}
		if _, complete := recordsIn(head, separatorsOf(c.format, head, c.header), c.header); complete {
			return head, nil
		}
	}
}
