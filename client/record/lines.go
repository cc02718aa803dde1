package record

import "bytes"

// lineScanner finds lines. A line ends after LF, so CRLF is never parted, and a CR alone is text.
type lineScanner struct {
	midLine bool
}

func (s *lineScanner) scan(at *position, p []byte, n int, limit int64) (int, error) {
	if n == 0 {
		return 0, nil
	}
	p = p[:n]
	starts := int64(bytes.Count(p[:n-1], newline))
	if !s.midLine {
		starts++
	}
	if starts <= limit-at.records {
		at.records += starts
		s.midLine = p[n-1] != '\n'
		return n, nil
	}
	i := 0
	if s.midLine {
		i = indexFrom(p, 0, '\n') + 1
	}
	for ; at.records < limit; at.records++ {
		i = indexFrom(p, i, '\n') + 1
	}
	s.midLine = false
	return i, nil
}

func (*lineScanner) end(position) error { return nil }

func (s *lineScanner) clone() scanner { return new(*s) }
