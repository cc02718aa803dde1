package gf

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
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

// listing prints rows as they come, as a table or as a JSON list.
type listing[Row any] struct {
	out    *bufio.Writer
	table  flusher
	header []string
	cells  func(Row) []string
	rows   int
}

func newListing[Row any](c *call, header []string, cells func(Row) []string) *listing[Row] {
	l := &listing[Row]{out: bufio.NewWriter(os.Stdout), header: header, cells: cells}
	if !c.Bool("json") {
		l.table = tabwriter.NewWriter(l.out, 0, 0, 2, ' ', 0)
	}
	return l
}

// setApart puts an empty line above a table, if it has rows.
func setApart(header []string) []string { return append([]string{"\n" + header[0]}, header[1:]...) }

// separateWithTabs is for a table that scripts expect not to be padded.
func (l *listing[Row]) separateWithTabs() {
	if l.table != nil {
		l.table = l.out
	}
}

func (l *listing[Row]) add(row Row) error {
	if l.rows++; l.table == nil {
		text, err := marshal(row, "")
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

// close ends the listing, and returns failure unless that is nil.
func (l *listing[Row]) close(failure error) error {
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

func (l *listing[Row]) addAll(rows []Row) error {
	for _, row := range rows {
		if err := l.add(row); err != nil {
			return err
		}
	}
	return nil
}

func (l *listing[Row]) addEach(rows iter.Seq2[Row, error]) error {
	for row, err := range rows {
		if err == nil {
			err = l.add(row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func marshal[T any](value T, indent string) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

func printJSON[T any](value T) error {
	text, err := marshal(value, "  ")
	if err == nil {
		_, err = fmt.Println(text)
	}
	return err
}

// printFields prints names and values, a pair to a line.
func printFields(w io.Writer, pairs ...string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			fmt.Fprintf(table, "%s:\t%s\n", pairs[i], pairs[i+1])
		}
	}
	return table.Flush()
}

// jsonPath carries a path that may not be UTF-8, which JSON cannot hold as text.
type jsonPath struct {
	Path  string `json:"path"`
	Bytes []byte `json:"path_base64,omitempty"`
}

func jsonPathOf(p string) jsonPath {
	if utf8.ValidString(p) {
		return jsonPath{Path: p}
	}
	return jsonPath{p, []byte(p)}
}
