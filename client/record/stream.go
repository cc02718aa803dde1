package record

import (
	"bytes"
	"math"
)

const (
	// headSize is how much of its start shows a stream's encoding, separator and header.
	headSize = 64 << 10
	noLimit  = math.MaxInt64
)

var (
	utf8BOM = []byte("\xef\xbb\xbf")
	newline = []byte{'\n'}
)

// scanner is the grammar of one format.
type scanner interface {
	// scan consumes p[:n], and counts in at.records each record that starts there. It returns n,
	// or less if it stopped where a record starts because limit records had started already.
	// After n, p has the stream's lookahead, or all that is left. An error spoils the scanner.
	scan(at *position, p []byte, n int, limit int64) (int, error)
	// end reports whether the stream may end here.
	end(at position) error
	clone() scanner
}

// position counts what came before the bytes being scanned.
type position struct {
	offset, newlines, records int64
}

// lineAfter returns the number of the line that follows the first bytes being scanned.
func (at *position) lineAfter(p []byte) int64 {
	return at.newlines + 1 + int64(bytes.Count(p, newline))
}

// stream drives a scanner, and does what all formats share.
type stream struct {
	position
	scanner   scanner
	lookahead int
	text      bool
	// The scanner is not shown the bytes before bom. None before clean is NUL.
	bom, clean int64
}

// openStream begins a stream that starts with head. Separators are those that a csv may have.
func openStream(format Format, head []byte, separators string) (stream, error) {
	s := stream{text: format.isText()}
	switch format.kind {
	case none:
		s.scanner = fixedScanner{}
	case fixed:
		s.scanner = fixedScanner{format.size}
	case lines:
		s.scanner = &lineScanner{}
	case csv:
		s.scanner, s.lookahead = newCSVScanner(separators), 1
	case fasta:
		s.scanner = &fastaScanner{records: startScanner{text: ">"}}
	case fastq:
		s.scanner, s.lookahead = &fastqScanner{}, 1
	case start:
		s.scanner, s.lookahead = &startScanner{text: format.text}, len(format.text)-1
	}
	if !s.text {
		return s, nil
	}
	if format.kind != lines && bytes.HasPrefix(head, utf8BOM) {
		s.bom = int64(len(utf8BOM))
	}
	if name := wideEncoding(head); name != "" {
		return s, faultAt(1, "line %d has the byte order mark of %s text; convert it to UTF-8, for example with iconv -f %[2]s -t UTF-8", name)
	}
	if format.kind == fasta || format.kind == fastq {
		line, _, _ := bytes.Cut(head[:min(len(head), headSize)], newline)
		if bytes.IndexByte(bytes.TrimRight(line, "\r"), '\r') >= 0 && bytes.IndexByte(line, 0) < 0 {
			return s, bareCRFault(1)
		}
	}
	return s, nil
}

func wideEncoding(head []byte) string {
	switch {
	case hasPrefix(head, "\xff\xfe\x00\x00"), hasPrefix(head, "\x00\x00\xfe\xff"):
		return "UTF-32"
	case hasPrefix(head, "\xff\xfe"), hasPrefix(head, "\xfe\xff"):
		return "UTF-16"
	}
	return ""
}

// advance is scanner.scan, with the checks for text. It consumes nothing if it fails.
func (s *stream) advance(p []byte, n int, limit int64) (int, error) {
	skip := int(min(max(0, s.bom-s.offset), int64(n)))
	usable := n
	// What was searched once is remembered, for many small fragments may share one buffer.
	if from := max(0, s.clean-s.offset); s.text && from < int64(n) {
		usable = indexFrom(p[:n], int(from), 0)
		s.clean = s.offset + int64(usable)
	}
	at := s.position
	used, err := s.scanner.scan(&at, p[skip:], usable-skip, limit)
	if err != nil {
		return 0, err
	}
	if used += skip; used == usable && usable < n {
		return 0, faultf("it has a NUL byte at offset %d, so it is not text", s.offset+int64(usable))
	}
	s.records = at.records
	s.offset += int64(used)
	if s.text {
		s.newlines += int64(bytes.Count(p[:used], newline))
	}
	return used, nil
}

// indexFrom returns the index of the first b in p at or after from, or len(p).
func indexFrom(p []byte, from int, b byte) int {
	if i := bytes.IndexByte(p[from:], b); i >= 0 {
		return from + i
	}
	return len(p)
}

func hasPrefix(p []byte, prefix string) bool {
	return len(p) >= len(prefix) && string(p[:len(prefix)]) == prefix
}

// endsLine reports whether p[i] is part of a line end: LF, or a CR before LF or the stream's end.
func endsLine(p []byte, i int) bool {
	return p[i] == '\n' || p[i] == '\r' && (i+1 == len(p) || p[i+1] == '\n')
}
