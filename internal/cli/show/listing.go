package show

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// alignedRows is how many rows of a table line up, which bounds the memory that a long one takes.
const alignedRows = 4096

type flusher interface {
	io.Writer
	Flush() error
}

// Listing prints rows as they come, as a table or as a JSON list.
type Listing[Row any] struct {
	out    *bufio.Writer
	table  flusher
	header []string
	cells  func(Row) []string
	rows   int
}

// NewListing starts one. A table with no rows has no header either.
func NewListing[Row any](w io.Writer, asJSON bool, header []string, cells func(Row) []string) *Listing[Row] {
	l := &Listing[Row]{out: bufio.NewWriter(w), header: header, cells: cells}
	if !asJSON {
		l.table = tabwriter.NewWriter(l.out, 0, 0, 2, ' ', 0)
	}
	return l
}

// SeparateWithTabs is for a table that scripts expect not to be padded.
func (l *Listing[Row]) SeparateWithTabs() {
	if l.table != nil {
		l.table = l.out
	}
}

// Add prints a row.
func (l *Listing[Row]) Add(row Row) error {
	if l.rows++; l.table == nil {
		text, err := Marshal(row, "")
		_, writeErr := l.out.WriteString(map[bool]string{true: "[\n  ", false: ",\n  "}[l.rows == 1] + text)
		return errors.Join(err, writeErr)
	}
	if l.rows == 1 && l.header != nil {
		fmt.Fprintln(l.table, strings.Join(l.header, "\t"))
	}
	_, err := fmt.Fprintln(l.table, strings.Join(l.cells(row), "\t"))
	if err == nil && l.rows%alignedRows == 0 {
		err = l.table.Flush()
	}
	return err
}

// Rows counts those so far.
func (l *Listing[Row]) Rows() int { return l.rows }

// Close ends the listing, and returns failure unless that is nil.
func (l *Listing[Row]) Close(failure error) error {
	switch {
	case l.table != nil:
		_ = l.table.Flush()
	case l.rows > 0:
		_, _ = l.out.WriteString("\n]\n")
	case failure == nil:
		_, _ = l.out.WriteString("[]\n")
	}
	if err := l.out.Flush(); failure == nil {
		return err
	}
	return failure
}

// AddAll prints rows.
func (l *Listing[Row]) AddAll(rows []Row) error {
	for _, row := range rows {
		if err := l.Add(row); err != nil {
			return err
		}
	}
	return nil
}

// AddEach prints rows, up to the first error.
func (l *Listing[Row]) AddEach(rows iter.Seq2[Row, error]) error {
	for row, err := range rows {
		if err == nil {
			err = l.Add(row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Marshal returns JSON in which <, > and & stand as they are.
func Marshal[T any](value T, indent string) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// JSONPath carries a path that may not be UTF-8, which JSON cannot hold as text.
type JSONPath struct {
	Path  string `json:"path"`
	Bytes []byte `json:"path_base64,omitempty"`
}

// JSONPathOf returns the fields for a path.
func JSONPathOf(p string) JSONPath {
	if utf8.ValidString(p) {
		return JSONPath{Path: p}
	}
	return JSONPath{p, []byte(p)}
}
