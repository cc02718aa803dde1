package record

import "bytes"

// Lookahead is how many bytes StartsRecord needs, unless the stream ends sooner.
const Lookahead = maxStartText

// MayEndRecord reports whether a record can end with that byte, in a stream that a Cutter finds complete there.
func (f Format) MayEndRecord(last byte) bool { return !f.isText() || last == '\n' }

// StartsRecord reports whether next, which follows a complete record, surely starts another, and would be read the
// same at the start of a fragment.
func (f Format) StartsRecord(next []byte) bool {
	switch {
	case len(next) == 0:
		return false
	case !f.isText():
		return true
	case wideEncoding(next) != "":
		return false
	case f.kind == lines:
		return true
	case bytes.HasPrefix(next, utf8BOM):
		return false
	case f.kind == csv:
		return !endsLine(next, 0)
	case f.kind == fasta:
		return next[0] == '>'
	case f.kind == fastq:
		return next[0] == '@'
	default:
		return hasPrefix(next, f.text)
	}
}
