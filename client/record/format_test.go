package record

import (
	"errors"
	"testing"
)

func TestParseFormat(t *testing.T) {
	for mode, want := range map[string]string{
		"none": "none", "lines": "lines", "csv": "csv", "csv:;": "csv:;", "csv:tab": "csv:tab", `csv:\t`: "csv:tab",
		"csv:\t": "csv:tab", "fasta": "fasta", "fastq": "fastq", "fixed:16": "fixed:16", "fixed:2k": "fixed:2048",
		"fixed:1MiB": "fixed:1048576", "fixed:1G": "fixed:1073741824", "start:a:b": "start:a:b",
	} {
		if got := mustParse(mode).String(); got != want {
			t.Errorf("%q is %q, want %q", mode, got, want)
		}
	}
	if mustParse("none") != (Format{}) || mustParse("lines") != Lines {
		t.Error("equal formats differ")
	}
	for _, mode := range []string{
		"", "json", "lines:", "csv:", `csv:"`, "csv:ab", "csv:\n", "fixed", "fixed:0", "fixed:-1", "fixed:+1", "fixed:K",
		"fixed:9999999999G", "start", "start:", "start:a\nb",
	} {
		_, err := ParseFormat(mode)
		if _, ok := errors.AsType[*ModeError](err); !ok {
			t.Errorf("%q gives %v", mode, err)
		}
	}
}

func TestFormatOf(t *testing.T) {
	for name, want := range map[string]string{
		"a.log": "lines", "a.NDJSON": "lines", "/d/A.CSV": "csv", "a.tsv": "csv:tab", "a.Fna": "fasta", "a.fq": "fastq",
		"a.csv.gz": "none", "csv": "none", "d.csv/a": "none",
	} {
		if got := FormatOf(name).String(); got != want {
			t.Errorf("%q is %q, want %q", name, got, want)
		}
	}
}
