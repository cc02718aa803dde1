package record

import (
	stdcsv "encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// parse returns the records of a whole text, by means that share nothing with the scanners.
func parse(format Format, text string) ([]string, error) {
	if format.kind != lines && format.kind != fixed {
		text = strings.TrimPrefix(text, bom)
	}
	all := slices.Collect(strings.Lines(text))
	switch format.kind {
	case csv:
		rows, err := parseCSV(format, text)
		var records []string
		for _, fields := range rows {
			records = append(records, fmt.Sprintf("%q", fields))
		}
		return records, err
	case fasta:
		for len(all) > 0 && strings.TrimLeft(all[0]+";", " \t\r\n")[0] == ';' {
			all = all[1:]
		}
		if len(all) > 0 && all[0][0] != '>' {
			return nil, errors.New("not FASTA")
		}
		return group(all, ">"), nil
	case fastq:
		return parseFASTQ(all)
	case fixed:
		var records []string
		for ; int64(len(text)) >= format.size; text = text[format.size:] {
			records = append(records, text[:format.size])
		}
		if text != "" {
			return nil, errors.New("a partial record")
		}
		return records, nil
	case start:
		return group(all, format.text), nil
	}
	return all, nil
}

func parseCSV(format Format, text string) ([][]string, error) {
	reader := stdcsv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes = rune(format.separator), -1, true
	return reader.ReadAll()
}

func group(all []string, prefix string) (records []string) {
	for _, line := range all {
		if records == nil || strings.HasPrefix(line, prefix) {
			records = append(records, "")
		}
		records[len(records)-1] += line
	}
	return records
}

func parseFASTQ(all []string) (reads []string, err error) {
	next := func() string {
		line := strings.TrimSuffix(strings.TrimSuffix(all[0], "\n"), "\r")
		all = all[1:]
		return line
	}
	for len(all) > 0 {
		title, sequence, quality := next(), "", ""
		if title == "" {
			continue
		}
		for len(all) > 0 && all[0][0] != '+' && all[0][0] != '@' {
			sequence += next()
		}
		if title[0] != '@' || len(all) == 0 || next()[0] != '+' {
			return nil, errors.New("not FASTQ")
		}
		for len(all) > 0 && len(quality) < len(sequence) {
			quality += next()
		}
		if len(quality) != len(sequence) {
			return nil, errors.New("a bad quality")
		}
		reads = append(reads, title+"\n"+sequence+"\n"+quality)
	}
	return reads, nil
}

// verify checks the cuts of a valid input against parse.
func verify(t failer, p plan, input string, c cuts) {
	t.Helper()
	want, err := parse(c.format, input)
	if err != nil || c.err != nil {
		t.Fatalf("parsing %q: %v; cutting it: %v", input, err, c.err)
	}
	got, _ := parse(c.format, c.header)
	if len(got) != c.headerRecords {
		t.Fatalf("header %q is said to have %d records", c.header, c.headerRecords)
	}
	step := max(1, p.read)
	for i, fragment := range c.fragments {
		records, err := parse(c.format, c.header+fragment)
		if err != nil || int64(len(records)-c.headerRecords) != c.records[i] || count(c.format, c.header+fragment, step) != int64(len(records)) {
			t.Fatalf("fragment %.200q parses as %.50q (%v), but has %d records", fragment, records, err, c.records[i])
		}
		if fragment == "" || c.records[i] == 0 && len(want) > 0 {
			t.Fatalf("fragment %d is %q", i, fragment)
		}
		if i < len(c.fragments)-1 && (int64(len(fragment)) < p.size || p.records > 0 && c.records[i] != p.records) {
			t.Fatalf("fragment %q does not follow %+v", fragment, p)
		}
		got = append(got, records[c.headerRecords:]...)
	}
	if !slices.Equal(got, want) || count(c.format, input, step) != int64(len(want)) {
		t.Fatalf("the fragments hold %.50q, want %.50q; the counter says %d", got, want, count(c.format, input, step))
	}
}
