package record

import (
	"bytes"
	"slices"
)

// doubtHeader returns a *HeaderError if the first row of a csv cannot name its columns, with any
// of the separators.
func doubtHeader(head []byte, separators string) (err error) {
	for i := range len(separators) {
		if err = doubtWith(head, separators[i:i+1]); err == nil {
			break
		}
	}
	return err
}

func doubtWith(head []byte, separator string) error {
	rows := sample(head, separator)
	if len(rows) == 0 {
		return nil
	}
	first, body := rows[0], slices.DeleteFunc(slices.Clone(rows[1:]), func(r row) bool { return r.filled == 0 })
	var cause string
	switch {
	case first.filled == 0:
		cause = "a blank line"
	case first.excelSeparator() != "":
		cause = `Excel's "sep=" line`
	case first.isComment():
		cause = "a comment"
	case first.isTitle(body), first.isTitleOfOtherTable(body):
		if cause = "a title"; first.filled > 1 {
			cause = "a title, or has other columns than the rows below"
		}
	case first.numbers == first.filled:
		return &HeaderError{Cause: "only numbers"}
	default:
		return nil
	}
	return &HeaderError{Cause: cause, Likely: likelyHeader(sample(head, usualSeparators))}
}

func sample(head []byte, separators string) (rows []row) {
	for r := range rowsOf(head, separators) {
		if len(rows) > sampleRows || len(rows) > 0 && r.partial && len(head) >= headSize {
			break
		}
		rows = append(rows, r)
	}
	return rows
}

func (r row) isComment() bool {
	// A column may be called "#".
	if r.filled > 1 && r.text[0] == '#' && r.text[1] == r.separators[0] {
		return false
	}
	return hasPrefix(r.text, "#") || hasPrefix(r.text, "//") || hasPrefix(r.text, `"# `)
}

// isTitle reports whether most of the body has more columns than r could name.
func (r row) isTitle(body []row) bool {
	named := r.fields
	// Padding names no column, but a table may leave the column of its row labels unnamed.
	if r.filled == 1 && (r.fields != 2 || r.reach != 2) {
		named = 1
	}
	// The values of a single column may well hold ';' or '|', but hardly the same number in each.
	uniform := r.fields == 1 && !slices.ContainsFunc(body, func(b row) bool { return b.separators == "," || b.separators == "\t" })
	wider := 0
	for _, b := range body {
		if b.reach > named && (!uniform || b.fields == body[len(body)-1].fields) {
			wider++
		}
	}
	return 2*wider > len(body)
}

// isTitleOfOtherTable recognizes a title whose comma is only punctuation, above rows with semicolons, say.
func (r row) isTitleOfOtherTable(body []row) bool {
	if r.fields == 1 || len(body) == 0 || body[0].fields > 1 {
		return false
	}
	return !slices.ContainsFunc(body, func(b row) bool { return !bytes.ContainsAny(b.text, usualSeparators) })
}

// likelyHeader returns the number of the first row of words that is no narrower than the next, or 0.
func likelyHeader(rows []row) int {
	single := !slices.ContainsFunc(rows[1:], func(r row) bool { return r.filled > 1 })
	for i := 1; i < len(rows); i++ {
		r := rows[i]
		if r.filled == 0 || r.filled == 1 && !single || r.isComment() || i+1 < len(rows) && rows[i+1].reach > r.reach {
			continue
		}
		if r.numbers == 0 {
			return i + 1
		}
		break
	}
	return 0
}
