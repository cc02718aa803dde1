// Package record cuts a stream into fragments between records, in one forward pass.
//
// A fragment ends where the next record starts. So whatever is no record, such as a blank row of a
// csv, travels with the record before it, or with the first record if there is none before it.
package record

import (
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"
)

type kind uint8

const (
	none kind = iota
	lines
	csv
	fasta
	fastq
	fixed
	start
)

var kindNames = [...]string{"none", "lines", "csv", "fasta", "fastq", "fixed", "start"}

// maxStartText bounds how far a scanner looks ahead.
const maxStartText = 1024

// Format says what a record is. Formats can be compared; the zero one means "not split".
type Format struct {
	kind kind
	// separator is that of a csv, or 0 if its header is to show it.
	separator byte
	size      int64
	text      string
}

// Lines is the format whose records end after LF.
var Lines = Format{kind: lines}

// String returns the format as --split takes it.
func (f Format) String() string {
	switch {
	case f.separator == '\t':
		return "csv:tab"
	case f.separator != 0:
		return "csv:" + string(rune(f.separator))
	case f.kind == fixed:
		return "fixed:" + strconv.FormatInt(f.size, 10)
	case f.kind == start:
		return "start:" + f.text
	}
	return kindNames[f.kind]
}

// IsTable reports whether the format is csv, with whatever separator.
func (f Format) IsTable() bool { return f.kind == csv }

// SameKind reports whether two formats differ at most in their argument.
func (f Format) SameKind(other Format) bool { return f.kind == other.kind }

func (f Format) isText() bool { return f.kind != none && f.kind != fixed }

// FormatOf returns the format that a file's extension implies, or the zero Format.
func FormatOf(name string) Format {
	switch strings.ToLower(path.Ext(name)) {
	case ".log", ".txt", ".jsonl", ".ndjson":
		return Lines
	case ".csv":
		return Format{kind: csv}
	case ".tsv":
		// Quotes count as in any csv, since spreadsheets write them. Every cut is still at a
		// line's end, so tools that know no quoting get whole rows too.
		return Format{kind: csv, separator: '\t'}
	case ".fa", ".fasta", ".fna":
		return Format{kind: fasta}
	case ".fq", ".fastq":
		return Format{kind: fastq}
	}
	return Format{}
}

// ParseFormat reads the MODE of --split. Its error is a *ModeError.
func ParseFormat(mode string) (Format, error) {
	name, argument, hasArgument := strings.Cut(mode, ":")
	want := "lines, csv, csv:SEP, fasta, fastq, fixed:BYTES, start:TEXT or none"
	switch {
	case name == "fixed":
		if size, ok := parseSize(argument); ok {
			return Format{kind: fixed, size: size}, nil
		}
		want = "fixed:BYTES with a positive size, such as fixed:100 or fixed:4K"
	case name == "start":
		if argument != "" && len(argument) <= maxStartText && !strings.ContainsAny(argument, "\n\x00") {
			return Format{kind: start, text: argument}, nil
		}
		want = fmt.Sprintf("start:TEXT with 1 to %d bytes of one line", maxStartText)
	case name == "csv" && hasArgument:
		if argument == "tab" || argument == `\t` {
			argument = "\t"
		}
		if len(argument) == 1 && canSeparate(argument[0]) {
			return Format{kind: csv, separator: argument[0]}, nil
		}
		want = "csv:tab, or csv:SEP with one ASCII character that is no quote or line end"
	case !hasArgument:
		for k, known := range kindNames {
			if name == known {
				return Format{kind: kind(k)}, nil
			}
		}
	}
	return Format{}, &ModeError{Mode: mode, Want: want}
}

func canSeparate(b byte) bool { return b != 0 && b < 0x80 && b != '"' && b != '\r' && b != '\n' }

func parseSize(text string) (int64, bool) {
	digits := strings.TrimRight(text, "KMGIBkmgib")
	var shift int
	switch strings.ToUpper(text[len(digits):]) {
	case "":
	case "K", "KIB":
		shift = 10
	case "M", "MIB":
		shift = 20
	case "G", "GIB":
		shift = 30
	default:
		return 0, false
	}
	size, err := strconv.ParseUint(digits, 10, 63)
	return int64(size) << shift, err == nil && size > 0 && size <= math.MaxInt64>>shift
}
