package record

import (
	"errors"
	"io"
	"strings"
)

const bom = "\xef\xbb\xbf"

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func mustParse(mode string) Format {
	format, err := ParseFormat(mode)
	if err != nil {
		panic(err)
	}
	return format
}

// smallReader gives at most size bytes a read.
type smallReader struct {
	io.Reader
	size int
}

func (r smallReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), r.size)]) }

// plan says how to cut: into fragments of size bytes, or of so many records.
type plan struct {
	format        Format
	header        int
	size, records int64
	// read is the size of reads, both of the source and of the cutter. With 0, fragments are skipped.
	read int
}

type cuts struct {
	format        Format
	header        string
	headerRecords int
	fragments     []string
	records       []int64
	doubt, err    error
}

// cut carries out the plan, and checks that no byte is added or lost, even after an error.
func (p plan) cut(t failer, input string) cuts {
	t.Helper()
	var source io.Reader = strings.NewReader(input)
	if p.read > 0 {
		source = smallReader{source, p.read}
	}
	cutter := NewCutter(source, p.format, p.header)
	header, records, err := cutter.Header()
	c := cuts{format: cutter.Format(), header: string(header), headerRecords: records, doubt: cutter.HeaderDoubt(), err: err}
	for c.err == nil {
		var more bool
		from := cutter.Offset()
		if p.records > 0 {
			more, c.err = cutter.NextRecords(p.records)
		} else {
			more, c.err = cutter.Next(from + p.size)
		}
		if !more {
			break
		}
		var fragment []byte
		if p.read > 0 {
			fragment, c.err = io.ReadAll(smallReader{cutter, p.read})
		} else {
			c.err = cutter.Skip()
			fragment = []byte(input[from:cutter.Offset()])
		}
		c.fragments, c.records = append(c.fragments, string(fragment)), append(c.records, cutter.Records())
	}
	if _, ok := errors.AsType[*FormatError](c.err); c.err != nil && !ok {
		t.Fatalf("an error of type %T: %[1]v", c.err)
	}
	taken := c.header + strings.Join(c.fragments, "")
	rest, err := io.ReadAll(cutter.Rest())
	if err != nil || taken+string(rest) != input || cutter.Offset() != int64(len(taken)) || c.err == nil && len(rest) > 0 {
		t.Fatalf("took %.200q to offset %d and left %.200q (%v) of %.200q", taken, cutter.Offset(), rest, err, input)
	}
	return c
}

func count(format Format, input string, step int) int64 {
	counter := NewCounter(format)
	for i := 0; i < len(input); i += step {
		counter.Add([]byte(input[i:min(i+step, len(input))]))
		if i == len(input)/2 {
			counter.Records() // Asking must change nothing.
		}
	}
	return counter.Records()
}
