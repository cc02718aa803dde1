package record

import (
	"bytes"
	"iter"
	"strconv"
	"strings"
)

// row sums up one of the first rows of a csv, blank or not.
type row struct {
	// text has no line end.
	text []byte
	// separators are those seen outside quotes.
	separators string
	// Of its fields, filled are not empty, and the last of those is number reach.
	fields, filled, reach, numbers int
	// partial means that the row may go on beyond the bytes given.
	partial bool
}

// rowsOf splits the start of a csv into rows, and those into fields at any of the separators.
func rowsOf(head []byte, separators string) iter.Seq[row] {
	return func(yield func(row) bool) {
		for rest := bytes.TrimPrefix(head, utf8BOM); len(rest) > 0; {
			var r row
			end := -1
			for more := true; more; {
				from := end + 1
				end = fieldEnd(rest, from, separators)
				r.addField(rest[from:end])
				more = end < len(rest) && rest[end] != '\n'
				if more && strings.IndexByte(r.separators, rest[end]) < 0 {
					r.separators += string(rune(rest[end]))
				}
			}
			r.text, r.partial = bytes.TrimSuffix(rest[:end], []byte{'\r'}), end == len(rest)
			if !yield(r) {
				return
			}
			rest = rest[min(end+1, len(rest)):]
		}
	}
}

func fieldEnd(p []byte, i int, separators string) int {
	// A doubled quote closes the field and opens it again.
	for i < len(p) && p[i] == '"' {
		i = min(len(p), indexFrom(p, i+1, '"')+1)
	}
	for i < len(p) && p[i] != '\n' && strings.IndexByte(separators, p[i]) < 0 {
		i++
	}
	return i
}

func (r *row) addField(field []byte) {
	r.fields++
	if field = bytes.Trim(field, "\" \r"); len(field) > 0 {
		r.filled++
		r.reach = r.fields
		if isNumber(field) {
			r.numbers++
		}
	}
}

// isNumber also takes what spreadsheets make of numbers: decimal commas, dates and percentages.
func isNumber(field []byte) bool {
	if !bytes.ContainsAny(field, "0123456789") {
		return false
	}
	if len(bytes.Trim(field, "0123456789+-.,:/% ")) == 0 {
		return true
	}
	_, err := strconv.ParseFloat(strings.Replace(string(field), ",", ".", 1), 64)
	return err == nil
}

func (r row) blank() bool { return len(r.text) == 0 }

// excelSeparator returns what a line such as "sep=;" names, or "".
func (r row) excelSeparator() string {
	text := bytes.Trim(r.text, `"`)
	if len(text) == 5 && bytes.EqualFold(text[:4], []byte("sep=")) && canSeparate(text[4]) {
		return string(text[4:])
	}
	return ""
}
