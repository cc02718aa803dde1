package record

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestRecords(t *testing.T) {
	long := strings.Repeat("x", 2*bufferSize)
	for _, c := range []struct {
		name, mode string
		header     int
		// The header, then each record.
		parts []string
	}{
		{"newline in quotes", "csv", -1, []string{"a,b\n", "1,\"x\ny\nz\"\n", "2,w\n"}},
		{"quote in a field", "csv", -1, []string{"id,size\n", "1,5\"\n", "2,7\n", "3,9\n"}},
		{"line ends", "lines", -1, []string{"", "a\r\n", "b\r\n", "c"}},
		{"CR in a line", "lines", -1, []string{"", "1%\r2%\n", "\n", "c\r"}},
		{"header", "csv", -1, []string{"h\n", "1\n", "2\n", "3\n"}},
		{"reads", "fastq", -1, []string{"", "@a\nAC\n+\n@I\n", "@b\nAC\nG\n+b\n@I\n@\n\n", "@c\n\n+\n\n", "@d\r\nA\r\n+\r\n+\r\n\r\n"}},
		{"long record", "csv", 0, []string{"", "a,b\n", "1,\"" + long + "\n\"\n", "2,w\n"}},
		{"empty file", "csv", -1, []string{""}},
		{"header alone", "csv", -1, []string{"a,b"}},
		{"header and blank lines", "csv", -1, []string{"a,b\n\n\r\n"}},
		{"shorter than its header", "lines", 5, []string{"a\nb"}},
		{"spreadsheet", "csv", -1, []string{bom + "\"a\r\n,\";b\r\n", "1,5;\"x\r\ny\"\r\n\r\n", ";\r\n", "2,\"5;z\r\n\r\n"}},
		{"title", "csv", 2, []string{"Sales, 2024\na;b\n", "1;\"x\ny\"\n", "2,\";z\n"}},
		{"title and blank row", "csv", 3, []string{"Sales\r\n\r\na;b\r\n", "1;\"x\ny\"\r\n", "2;z\r\n"}},
		{"long title", "csv", 3, []string{long + ",\n\na;b\n", "1;\"x\ny\"\n", "2;z\n"}},
		{"sep line", "csv", 2, []string{"sep=;\na,x;b\n", "1;\"x\ny\"\n", "2;z\n"}},
		{"harmless ambiguity", "csv", -1, []string{"a,x;b\n", "1;\"x\"\n", "\"x\ny\";z\n"}},
		{"CR CR LF", "csv", -1, []string{"a,b\r\r\n", "1,2\r\r\n", "3,4\r"}},
		{"tsv", "csv:tab", -1, []string{"a\tb\n", "\"Al\" Y\t5\"\n", "x,\"y\t\"1\n2\"\n", "3\t4\n"}},
		{"fasta", "fasta", -1, []string{"", "\r\n;c\r\n>a\r\nAC\r\n", ">b>\r\n", ">c\r\nG\r\n\r\n"}},
		{"preamble", "start:ID ", 1, []string{"v1\nID\n", "ID 1\n ID 2\n", "ID 3"}},
		{"fixed", "fixed:2", 1, []string{"\xff\xfe", "\x00\n", "ab"}},
		{"none", "none", -1, []string{"", "a\n\x00\n"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			input := strings.Join(c.parts, "")
			for size := range int64(min(len(input)+1, 40)) {
				p := plan{format: mustParse(c.mode), header: c.header, size: size}
				if size < 2 {
					p.read = 1
				}
				got := p.cut(t, input)
				if got.err != nil || got.header != c.parts[0] || !slices.Equal(got.fragments, merge(c.parts[1:], size)) {
					t.Fatalf("size %d: %.50q, %.50q, %v", size, got.header, got.fragments, got.err)
				}
			}
		})
	}
}

func TestMisfits(t *testing.T) {
	for _, c := range []struct{ mode, input, want string }{
		{"lines", "a\nb\x00", "NUL byte at offset 3"},
		{"csv", "a\n\"\x00\"", "NUL byte at offset 3"},
		{"fasta", ">a\n\x00", "NUL byte at offset 3"},
		{"fastq", "@a\n\x00", "NUL byte at offset 3"},
		{"start:a", "a\nb\x00", "NUL byte at offset 3"},
		{"fixed:4", "abcdef", "partial record at offset 4, which has 2 of 4"},
		{"csv", "a,b\n\"1\n\",\"x\n\"\"\n2\n", "line 3 is never closed"},
		{"csv", "\"a,b\n1,2\n", "line 1 is never closed"},
		{"csv", "a,b\r1,2\r", "line 1 has a CR with no LF"},
		{"csv", "a,b\n\"1\"\r\"2\"\r", "line 2 has a CR with no LF"},
		{"csv", "a,b;c\n1\n1;\"x\ny\"\n", "line 3 ends; name it with --split csv:SEP ('csv:,' or 'csv:;')"},
		{"csv", "a,b;c\n1;\"x", "line 2 ends; name it"},
		{"csv", "\xff\xfea\x00,\x00", "iconv -f UTF-16"},
		{"lines", "\xfe\xff\x00a", "iconv -f UTF-16"},
		{"csv", "\xff\xfe\x00\x00a\x00\x00\x00", "iconv -f UTF-32"},
		{"fasta", "\n;c\nAC\n", "line 3 does not start with '>'"},
		{"fasta", ">a\rAC\r>b\r", "line 1 has a CR with no LF"},
		{"fastq", "@a\nA\n+\nI\nx\n", "line 5 should start a FASTQ read"},
		{"fastq", "@a\nA\n+\nI\n@b\nAC\n+\nI", "line 5 is cut off"},
		{"fastq", "@a\nAC\n+\nI\n@b\nA\n+\nI\n", "line 1 has 2 bases"},
		{"fastq", "@a\nA\n@b\nA\n+\nI\n", "line 1 has no '+' line"},
	} {
		for _, read := range []int{0, 1, 3} {
			got := plan{format: mustParse(c.mode), header: DefaultHeader, read: read}.cut(t, c.input)
			if got.err == nil || !strings.Contains(got.err.Error(), c.want) {
				t.Errorf("%s %q: got %v, want %q", c.mode, c.input, got.err, c.want)
			}
		}
		if got, want := count(mustParse(c.mode), c.input, 1), len(slices.Collect(strings.Lines(c.input))); got != int64(want) {
			t.Errorf("%s %q: counted %d, want %d lines", c.mode, c.input, got, want)
		}
	}
}

func TestHeaderLimit(t *testing.T) {
	long := strings.Repeat("x", MaxHeader+bufferSize)
	for input, want := range map[string]string{long: "limit of 16 MiB", "a,\"" + long: "line 1 is still open"} {
		got := plan{format: mustParse("csv"), header: 1}.cut(t, input)
		if got.err == nil || !strings.Contains(got.err.Error(), want) {
			t.Errorf("got %v, want %q", got.err, want)
		}
	}
}

func TestNextRecords(t *testing.T) {
	cutter := NewCutter(strings.NewReader("h\n1\n2\n\n3\n"), mustParse("csv"), DefaultHeader)
	var got []string
	for _, n := range []int64{0, 2, 0, noLimit, 0} {
		more, err := cutter.NextRecords(n)
		text, readErr := io.ReadAll(cutter)
		if err != nil || readErr != nil {
			t.Fatal(err, readErr)
		}
		got = append(got, fmt.Sprintf("%t %d %s", more, cutter.Records(), text))
	}
	if want := []string{"true 0 ", "true 2 1\n2\n\n", "true 0 ", "true 1 3\n", "false 0 "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReadErrorsAreNotTheEnd(t *testing.T) {
	for _, want := range []error{io.ErrUnexpectedEOF, fmt.Errorf("the peer left: %w", io.EOF)} {
		for _, s := range samples {
			for _, records := range []int{0, 1, 2 * headSize / len(s.record)} {
				source := io.MultiReader(strings.NewReader(strings.Repeat(s.record, records)), iotest.ErrReader(want))
				cutter := NewCutter(source, mustParse(s.mode), DefaultHeader)
				_, _, err := cutter.Header()
				for more := true; more && err == nil; {
					more, err = cutter.Next(0)
				}
				if _, rest := io.ReadAll(cutter.Rest()); !errors.Is(err, want) || !errors.Is(rest, want) {
					t.Errorf("%s: got %v and then %v, want %v", s.name, err, rest, want)
				}
			}
		}
	}
}
