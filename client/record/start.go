package record

// startScanner finds records that start at a line that begins with text. What precedes the first
// such line is a record of its own, so that --header 1 can give it to every fragment.
type startScanner struct {
	text    string
	midLine bool
}

func (s *startScanner) scan(at *position, p []byte, n int, limit int64) (int, error) {
	for i := 0; i < n; {
		if !s.midLine && (at.records == 0 || p[i] == s.text[0] && hasPrefix(p[i:], s.text)) {
			if at.records >= limit {
				return i, nil
			}
			at.records++
		}
		i = indexFrom(p[:n], i, '\n') + 1
		s.midLine = i > n
	}
	return n, nil
}

func (*startScanner) end(position) error { return nil }

func (s *startScanner) clone() scanner { return new(*s) }
