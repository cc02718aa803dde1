package client

import (
	"cmp"
	"path"
	"strings"

	"gridfield/internal/wire"
)

// Split says where a file may be cut.
type Split string

// The ways to cut a file.
const (
	// SplitByName lets the extension decide, in any letter case.
	SplitByName Split = ""
	SplitLines  Split = "lines"
	SplitNone   Split = "none"
)

// DefaultFragmentSize is the size at which a file is cut, unless told otherwise.
const DefaultFragmentSize = 64 << 20

// format is what an extension says of a file's records.
type format int

const (
	unknownFormat format = iota
	lineFormat
	// A cut between the lines of these can part a record, or leave a fragment that no tool can read.
	multilineFormat
	compressedFormat
)

func formatOf(name string) format {
	switch strings.ToLower(path.Ext(name)) {
	case ".log", ".txt", ".jsonl", ".ndjson":
		return lineFormat
	case ".csv", ".tsv", ".fa", ".fasta", ".fna", ".fq", ".fastq":
		return multilineFormat
	case ".gz", ".zst":
		return compressedFormat
	default:
		return unknownFormat
	}
}

// cutting is how one put cuts its source.
type cutting struct {
	lines bool
	// asked is set when the caller wants cuts, so that data which cannot be cut is an error.
	asked bool
	count int
	size  int64
}

// Check refuses options that are wrong whatever is put.
func (o PutOptions) Check() error {
	switch {
	case o.Fragments < 0 || o.FragmentSize < 0 || o.Copies < 0:
		return wire.Faultf(wire.Fault_INVALID, "a count or a size is negative")
	case o.Fragments > 0 && o.FragmentSize > 0:
		return wire.Faultf(wire.Fault_INVALID, "give a number of fragments or their size, not both")
	case o.Fragments > wire.MaxFragments:
		return errTooManyFragments
	case o.Split != SplitByName && o.Split != SplitLines && o.Split != SplitNone:
		return wire.Faultf(wire.Fault_INVALID, "cannot split by %q; the modes are %s and %s", o.Split, SplitLines, SplitNone)
	case o.Split == SplitNone && (o.Fragments > 1 || o.FragmentSize > 0):
		return wire.Faultf(wire.Fault_INVALID, "a file that is not split has one fragment")
	default:
		return nil
	}
}

func (o PutOptions) cutting(destination string) (cutting, error) {
	if err := o.Check(); err != nil {
		return cutting{}, err
	}
	sized := o.Fragments != 0 || o.FragmentSize != 0
	c := cutting{asked: sized || o.Split == SplitLines, count: o.Fragments, size: cmp.Or(o.FragmentSize, DefaultFragmentSize)}
	kind := max(formatOf(destination), formatOf(o.SourceName))
	switch {
	case o.Split == SplitNone || o.Fragments == 1:
		return cutting{}, nil
	case o.Split == SplitByName && sized && kind == multilineFormat:
		return c, wire.Faultf(wire.Fault_INVALID,
			"a file of this type can have a header, or records of several lines; if each line stands alone, say so with --split lines")
	case o.Split == SplitByName && sized && kind == compressedFormat:
		return c, wire.Faultf(wire.Fault_INVALID, "a compressed file cannot be cut; decompress it into: gf put - PATH")
	}
	c.lines = c.asked || kind == lineFormat
	return c, nil
}

var errTooManyFragments = wire.Faultf(wire.Fault_LIMIT, "a file can have at most %d fragments", wire.MaxFragments)

// goal returns the offset that the fragment at index, which starts at offset, should reach. total matters only for a count.
func (c cutting) goal(index int, offset, total int64) int64 {
	if c.count == 0 {
		return offset + c.size
	}
	left := int64(c.count - index)
	return offset + (total-offset+left-1)/left
}
