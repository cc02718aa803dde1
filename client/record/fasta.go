package record

// fastaScanner finds sequences. Only blank lines and ';' comments may precede the first.
type fastaScanner struct {
	records           startScanner
	comment, indented bool
}

func (s *fastaScanner) scan(at *position, p []byte, n int, limit int64) (int, error) {
	i := 0
preamble:
	for ; at.records == 0 && i < n; i++ {
		switch b := p[i]; {
		case b == '\n':
			s.comment, s.indented = false, false
		case s.comment || b == ';':
			s.comment = true
		case b == ' ' || b == '\t' || b == '\r':
			s.indented = true
		case b == '>' && !s.indented:
			break preamble
		default:
			return 0, faultAt(at.lineAfter(p[:i]), "line %d does not start with '>', so it is not FASTA")
		}
	}
	used, err := s.records.scan(at, p[i:], n-i, limit)
	return i + used, err
}

func (*fastaScanner) end(position) error { return nil }

func (s *fastaScanner) clone() scanner { return new(*s) }
