package record

import (
	"slices"
	"strings"
)

// ambiguousScanner reads a csv whose header has several possible separators, with each of them.
// There is no need to choose while they all end the records in the same places.
type ambiguousScanner struct {
	readings []csvScanner
}

func (s *ambiguousScanner) scan(at *position, p []byte, n int, limit int64) (int, error) {
	here := *at
	for i := 0; i < n; {
		// The readings can only part in a line that has a quote.
		from := i
		if !s.differ() {
			from = indexFrom(p[:n], i, '"')
		}
		end := min(n, indexFrom(p[:n], from, '\n')+1)
		used, err := s.scanEach(&here, p[i:], end-i, limit)
		at.records = here.records
		if err != nil || i+used < end {
			return i + used, err
		}
		if p[end-1] == '\n' && s.differ() {
			return 0, s.fault(here.lineAfter(p[i : end-1]))
		}
		here.newlines = here.lineAfter(p[i:end]) - 1
		i = end
	}
	return n, nil
}

func (s *ambiguousScanner) scanEach(at *position, p []byte, n int, limit int64) (used int, err error) {
	before := *at
	for r := range s.readings {
		*at = before
		if used, err = s.readings[r].scan(at, p, n, limit); err != nil {
			break
		}
	}
	return used, err
}

func (s *ambiguousScanner) differ() bool {
	return slices.ContainsFunc(s.readings, func(r csvScanner) bool { return r.state != s.readings[0].state })
}

func (s *ambiguousScanner) fault(line int64) error {
	var modes []string
	for _, r := range s.readings {
		modes = append(modes, "'"+Format{kind: csv, separator: r.separator}.String()+"'")
	}
	return faultAt(line, "its header has several possible separators, and the choice decides where the record at line %d ends; name it with --split csv:SEP (%s)", strings.Join(modes, " or "))
}

func (s *ambiguousScanner) end(at position) error {
	open := func(r csvScanner) bool { return r.state == inQuotes }
	for _, r := range s.readings {
		if open(r) != open(s.readings[0]) {
			return s.fault(at.newlines + 1)
		}
	}
	return s.readings[0].end(at)
}

func (s *ambiguousScanner) clone() scanner { return &ambiguousScanner{slices.Clone(s.readings)} }
