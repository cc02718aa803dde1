package record

type fastqPart uint8

const (
	betweenReads fastqPart = iota
	inTitle
	inSequence
	inPlus
	inQuality
)

// fastqScanner finds reads. A quality line may start with '@' or '+', and may be wrapped, so only
// its length shows where a read ends.
type fastqScanner struct {
	part    fastqPart
	midLine bool
	// line counts finished lines; readLine is the number of the present read's first.
	line, readLine   int64
	bases, qualities int64
}

func (s *fastqScanner) scan(at *position, p []byte, n int, limit int64) (int, error) {
	for i := 0; i < n; {
		switch {
		case s.midLine:
		case s.part == betweenReads && p[i] == '@':
			if at.records >= limit {
				return i, nil
			}
			at.records++
			s.part, s.readLine, s.bases, s.qualities = inTitle, s.line+1, 0, 0
		case s.part == betweenReads && !endsLine(p, i):
			return 0, faultAt(s.line+1, "line %d should start a FASTQ read, but does not start with '@'")
		case s.part == inSequence && p[i] == '+':
			s.part = inPlus
		case s.part == inSequence && p[i] == '@':
			return 0, faultAt(s.readLine, "the FASTQ read at line %d has no '+' line")
		}
		end := indexFrom(p[:n], i, '\n')
		length := int64(end - i)
		if end > i && endsLine(p, end-1) {
			length--
		}
		if err := s.take(length, end < n); err != nil {
			return 0, err
		}
		i = end + 1
	}
	return n, nil
}

// take accounts for a piece of a line.
func (s *fastqScanner) take(length int64, finished bool) error {
	switch s.part {
	case inSequence:
		s.bases += length
	case inQuality:
		if s.qualities += length; s.qualities > s.bases {
			return faultAt(s.readLine, "the FASTQ read at line %d has %d bases, but a quality of another length", s.bases)
		}
	}
	if s.midLine = !finished; s.midLine {
		return nil
	}
	s.line++
	switch {
	case s.part == inTitle:
		s.part = inSequence
	case s.complete():
		s.part = betweenReads
	case s.part == inPlus:
		s.part = inQuality
	}
	return nil
}

func (s *fastqScanner) complete() bool { return s.part >= inPlus && s.qualities == s.bases }

func (s *fastqScanner) end(position) error {
	if s.part == betweenReads || s.complete() {
		return nil
	}
	return faultAt(s.readLine, "the FASTQ read at line %d is cut off")
}

func (s *fastqScanner) clone() scanner { return new(*s) }
