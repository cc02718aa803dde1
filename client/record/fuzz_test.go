package record

import (
	stdcsv "encoding/csv"
	"slices"
	"strings"
	"testing"
)

func fuzzFormat(f *testing.F, mode string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed, uint8(0), uint8(3), uint8(1))
		f.Add(bom+seed, uint8(2), uint8(9), uint8(4))
	}
	f.Fuzz(func(t *testing.T, input string, header, size, read uint8) {
		p := plan{format: mustParse(mode), header: int(header%5) - 1, size: int64(size)}
		whole := p.cut(t, input)
		p.read = int(read) + 1
		c := p.cut(t, input)
		if (c.err == nil) != (whole.err == nil) || c.err == nil && !slices.Equal(c.fragments, whole.fragments) {
			t.Fatalf("by reads: %q, %v; at once: %q, %v", c.fragments, c.err, whole.fragments, whole.err)
		}
		if count(p.format, input, p.read) != count(p.format, input, len(input)) {
			t.Fatal("the size of writes changes the count")
		}
		if c.err == nil && hasOracle(c.format, input) {
			verify(t, p, input, c)
		}
	})
}

// hasOracle excludes what parsers differ on: a later BOM, and a csv that is not strictly one.
func hasOracle(format Format, input string) bool {
	input = strings.TrimPrefix(input, bom)
	if format.isText() && (strings.Contains(input, bom) || strings.IndexByte(input, 0xff) >= 0) {
		return false
	}
	if format.kind != csv {
		// A CR alone is a fault only in a first line, which any record of a fragment may become.
		return format.kind != fasta && format.kind != fastq || !strings.Contains(strings.ReplaceAll(input, "\r\n", ""), "\r")
	}
	reader := stdcsv.NewReader(strings.NewReader(input))
	reader.Comma, reader.FieldsPerRecord = rune(format.separator), -1
	_, err := reader.ReadAll()
	return err == nil && format.separator != 0
}

func FuzzLines(f *testing.F) { fuzzFormat(f, "lines", "a\r\nb\r\nc", "\n\n\x00") }

func FuzzCSV(f *testing.F) {
	fuzzFormat(f, "csv", "a,b\n1,\"x\ny\"\"\"\r\n\r\n2,5\"\n", "a,b;c\n1;\"x\ny\"\n", "sep=;\n#x\n1;2\n")
}

func FuzzTSV(f *testing.F) { fuzzFormat(f, "csv:tab", "a\tb\n\"x\"y\t\"\n\"\n") }

func FuzzFASTA(f *testing.F) { fuzzFormat(f, "fasta", ";c\n\n>a\r\nAC\n>b\n") }

func FuzzFASTQ(f *testing.F) {
	fuzzFormat(f, "fastq", "@a\nAC\nG\n+\n@I\n@\n\n@b\r\n\r\n+\r\n\r\n@c\nA\n+\n+")
}

func FuzzFixed(f *testing.F) { fuzzFormat(f, "fixed:3", "abcdef\x00\x00\x00") }

func FuzzStart(f *testing.F) { fuzzFormat(f, "start:aab", "x\naab\naa\naaab\naab") }

func FuzzParseFormat(f *testing.F) {
	for _, seed := range []string{"none", "csv:;", `csv:\t`, "fixed:4K", "start:a:b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, mode string) {
		format, err := ParseFormat(mode)
		if err != nil {
			return
		}
		if again, err := ParseFormat(format.String()); err != nil || again != format {
			t.Fatalf("%q is %q, which is %q, %v", mode, format, again, err)
		}
		plan{format: format, header: DefaultHeader, read: 1}.cut(t, mode+"\n"+mode)
	})
}
