package record

import (
	"encoding/binary"
	"math/bits"
)

type csvState uint8

const (
	rowStart csvState = iota
	fieldStart
	inQuotes
	// afterQuote follows a quote that closes its field, unless another follows.
	afterQuote
	inField
)

// csvScanner finds the rows that are not blank. A quote is special only if it starts a field, and
// text after a closing quote is plain text of the same field.
type csvScanner struct {
	separator byte
	state     csvState
	// openLine is where the open quote is.
	openLine int64
}

func newCSVScanner(separators string) scanner {
	if len(separators) == 1 {
		return &csvScanner{separator: separators[0]}
	}
	s := &ambiguousScanner{}
	for _, separator := range []byte(separators) {
		s.readings = append(s.readings, csvScanner{separator: separator})
	}
	return s
}

// marks remembers the next of each byte that matters outside quotes. So a chunk with no quote or
// no CR is searched for it once, and a plain row costs one search.
type marks struct {
	lf, cr, quote int
}

func (m *marks) next(p []byte, i int) int {
	if m.lf < i {
		m.lf = indexFrom(p, i, '\n')
	}
	if m.cr < i {
		m.cr = indexFrom(p, i, '\r')
	}
	if m.quote < i {
		m.quote = nextQuote(p, i)
	}
	return min(m.lf, m.cr, m.quote)
}

// nextQuote is indexFrom for a quote. That is usually near, where a look at two words costs less
// than starting a vector search.
func nextQuote(p []byte, i int) int {
	const ones = 0x0101010101010101
	for end := min(i+16, len(p)-7); i < end; i += 8 {
		word := binary.LittleEndian.Uint64(p[i:]) ^ ones*'"'
		if zeros := (word - ones) &^ word & (ones << 7); zeros != 0 {
			return i + bits.TrailingZeros64(zeros)>>3
		}
	}
	return indexFrom(p, i, '"')
}

func (s *csvScanner) scan(at *position, p []byte, n int, limit int64) (int, error) {
	ahead, opened := marks{-1, -1, -1}, -1
	for i := 0; i < n; {
		switch s.state {
		case rowStart:
			if endsLine(p, i) {
				i++
				continue
			}
			if at.records >= limit {
				return i, nil
			}
			at.records++
			fallthrough
		case fieldStart:
			if p[i] == '"' {
				i, opened = s.quoted(p[:n], i+1, i)
				continue
			}
			fallthrough
		case inField:
			mark := ahead.next(p[:n], i)
			if i = s.plain(p, n, i, mark); i < 0 {
				return 0, bareCRFault(at.lineAfter(p[:mark]))
			}
		case inQuotes:
			i, opened = s.quoted(p[:n], i, opened)
		case afterQuote:
			i = s.closed(p, i)
		}
	}
	if opened >= 0 && (s.state == inQuotes || s.state == afterQuote) {
		s.openLine = at.lineAfter(p[:opened])
	}
	return n, nil
}

// plain passes the unquoted text from i to mark. It returns where to go on, or -1 at a bare CR.
func (s *csvScanner) plain(p []byte, n, i, mark int) int {
	s.state = inField
	switch {
	case mark < n && p[mark] == '\n':
		s.state = rowStart
	case mark < n && p[mark] == '\r':
		if mark+1 < n && p[mark+1] == '\n' {
			s.state = rowStart
			return mark + 2
		}
		// CR CR LF is what a careless program writes on Windows, and ends one row.
		if !endsLine(p, mark) && p[mark+1] != '\r' {
			return -1
		}
	case mark > i && p[mark-1] == s.separator:
		s.state = fieldStart
		return mark
	}
	return mark + 1
}

// quoted passes the quoted text at i, and the quoted fields that directly follow it. It returns
// where to go on, and where the last of them opened.
func (s *csvScanner) quoted(p []byte, i, opened int) (int, int) {
	for {
		i = nextQuote(p, i) + 1
		switch {
		case i > len(p):
			s.state = inQuotes
			return len(p), opened
		case i+1 < len(p) && p[i] == s.separator && p[i+1] == '"':
			i, opened = i+2, i+1
		case i < len(p):
			if i = s.closed(p, i); s.state != inQuotes {
				return i, opened
			}
		default:
			s.state = afterQuote
			return i, opened
		}
	}
}

// closed takes the byte at i, which follows a quote in a quoted field.
func (s *csvScanner) closed(p []byte, i int) int {
	switch p[i] {
	case '"':
		s.state = inQuotes
	case s.separator:
		s.state = fieldStart
	case '\n':
		s.state = rowStart
	default:
		s.state = inField
		return i
	}
	return i + 1
}

func (s *csvScanner) end(position) error {
	if s.state != inQuotes {
		return nil
	}
	return faultAt(s.openLine, "the quote that opens a field at line %d is never closed; if quotes are plain text here, use --split lines --header 1")
}

func (s *csvScanner) clone() scanner { return new(*s) }
