package record

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func oneOf(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }

func some(t *rapid.T, most int, pieces ...string) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, most).Draw(t, "pieces"), "")
}

func repeat(t *rapid.T, most int, draw func() string) (all []string) {
	for range rapid.IntRange(0, most).Draw(t, "count") {
		all = append(all, draw())
	}
	return all
}

func csvRows(separator string) func(t *rapid.T, eol string) string {
	return func(t *rapid.T, eol string) string {
		field := func() string {
			if rapid.Bool().Draw(t, "quoted") {
				return `"` + some(t, 5, "a", `""`, "\n", "\r\n", "\r", ",", ";", "\t") + `"`
			}
			return oneOf(t, "", "a", `5"`, `a"b"c`, " ", "é")
		}
		rows := repeat(t, 10, func() string { return strings.Join(repeat(t, 4, field), separator) + eol })
		return oneOf(t, "a", `"a`+eol+`,;"`) + separator + "b" + eol + strings.Join(rows, "")
	}
}

func fastqReads(t *rapid.T, eol string) string {
	wrap := func(text string) (wrapped string) {
		for width := rapid.IntRange(1, 8).Draw(t, "width"); len(text) > width; text = text[width:] {
			wrapped += text[:width] + eol
		}
		return wrapped + text + eol
	}
	return some(t, 2, eol) + strings.Join(repeat(t, 8, func() string {
		quality := some(t, 8, "@", "+", "I")
		return "@r" + eol + wrap(strings.Repeat("A", len(quality))) + oneOf(t, "+", "+r") + eol + wrap(quality) + some(t, 2, eol)
	}), "")
}

var generators = []struct {
	mode string
	draw func(t *rapid.T, eol string) string
}{
	{"lines", func(t *rapid.T, eol string) string { return some(t, 40, "a", "\r", `"`, eol) }},
	{"csv", csvRows(",")},
	{"csv", csvRows(";")},
	{"csv", csvRows("|")},
	{"csv:tab", csvRows("\t")},
	{"csv::", csvRows(":")},
	{"fasta", func(t *rapid.T, eol string) string {
		return some(t, 3, eol, " "+eol, ";>c"+eol) + strings.Join(repeat(t, 8, func() string {
			return ">s" + some(t, 6, "AC", "x>", eol) + eol
		}), "")
	}},
	{"fastq", fastqReads},
	{"start:ab a", func(t *rapid.T, eol string) string { return some(t, 40, "ab a", "ab", " ", eol, eol+"ab a") }},
	{"fixed:3", func(t *rapid.T, _ string) string { return some(t, 20, "abc", "\x00\n\r", "\xff\xfe\x00") }},
}

func TestFragmentsHoldTheFilesRecords(t *testing.T) {
	for _, g := range generators {
		t.Run(g.mode, rapid.MakeCheck(func(t *rapid.T) {
			p := plan{format: mustParse(g.mode), header: rapid.IntRange(DefaultHeader, 1).Draw(t, "header")}
			// Later rows of these csv files do not all show the separator.
			if g.mode != "csv" {
				p.header += rapid.IntRange(0, 2).Draw(t, "more header")
			}
			eol := oneOf(t, "\n", "\r\n")
			input := g.draw(t, eol)
			if p.format.isText() {
				input = oneOf(t, "", bom) + strings.TrimSuffix(input, oneOf(t, "", eol))
			}
			if p.format.kind == start && p.header > 0 {
				input = "preamble" + eol + input
			}
			single := plan{format: p.format, header: p.header, records: 1}.cut(t, input)
			for range 3 {
				p.read = rapid.SampledFrom([]int{1, 2, 3, 7, 1000, 0}).Draw(t, "read")
				p.size, p.records = 0, rapid.Int64Range(1, 4).Draw(t, "records")
				verify(t, p, input, p.cut(t, input))
				p.size, p.records = rapid.Int64Range(0, 60).Draw(t, "size"), 0
				c := p.cut(t, input)
				verify(t, p, input, c)
				if want := merge(single.fragments, p.size); !slices.Equal(c.fragments, want) {
					t.Fatalf("got %q, want %q", c.fragments, want)
				}
			}
		}))
	}
}

// merge joins records into fragments that end at the first boundary at or after size.
func merge(records []string, size int64) (fragments []string) {
	for _, record := range records {
		if last := len(fragments) - 1; last >= 0 && int64(len(fragments[last])) < size {
			fragments[last] += record
		} else {
			fragments = append(fragments, record)
		}
	}
	return fragments
}

// Small inputs fit in the head, so only these meet the refilling of buffers.
func TestInputsLongerThanTheBuffer(t *testing.T) {
	for _, s := range samples {
		input := strings.Repeat(s.record, (bufferSize+headSize)/len(s.record))
		for _, read := range []int{0, 13} {
			p := plan{format: mustParse(s.mode), header: DefaultHeader, size: 50_000, read: read}
			c := p.cut(t, input)
			if read > 0 {
				verify(t, p, input, c)
			}
			p.read = 1
			if read == 0 && !slices.Equal(p.cut(t, input).fragments, c.fragments) {
				t.Errorf("%s: the size of reads changes the cuts", s.name)
			}
		}
	}
}
