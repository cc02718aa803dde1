package client

import (
	"bytes"
	"io"
	"os"
)

// source is what a put reads: a stream or, if it can be read anywhere, a section.
type source struct {
	io.Reader
	section *io.SectionReader
	empty   bool
	// compressed is what the bytes that are stored are compressed with.
	compressed compression
	// unpacked is set if they are the content of what was given.
	unpacked bool
	io.Closer
}

// openSource looks at the start of what is given, and undoes its compression if asked.
func (o PutOptions) openSource(given io.Reader) (*source, error) {
	s, start, err := peek(given)
	if err != nil {
		return nil, err
	}
	kind, err := o.unpacking(start)
	if err != nil || kind == "" {
		return s, err
	}
	content, err := kind.open(s)
	if err != nil {
		return nil, err
	}
	if s, _, err = peek(content); err != nil {
		content.Close()
		return nil, err
	}
	s.unpacked, s.Closer = true, content
	return s, nil
}

func peek(given io.Reader) (*source, []byte, error) {
	s := &source{section: sectionOf(given), Closer: io.NopCloser(given)}
	if s.section != nil {
		given = io.NewSectionReader(s.section, 0, s.section.Size())
	}
	start, err := io.ReadAll(io.LimitReader(given, magicSize))
	s.Reader, s.empty, s.compressed = bytes.NewReader(start), len(start) == 0, compressionOf(start)
	// A terminal that has given its end must not be read again.
	if len(start) == magicSize {
		s.Reader = io.MultiReader(s.Reader, given)
	}
	return s, start, err
}

// sectionOf returns what is left of a regular file or of bytes in memory, or nil for anything else.
// Files under /proc and /sys, which are small, give no true size.
func sectionOf(given io.Reader) *io.SectionReader {
	switch given := given.(type) {
	case *bytes.Reader:
		return io.NewSectionReader(given, given.Size()-int64(given.Len()), int64(given.Len()))
	case *os.File:
		info, err := given.Stat()
		if err != nil || !info.Mode().IsRegular() || info.Size() <= int64(os.Getpagesize()) {
			return nil
		}
		if offset, err := given.Seek(0, io.SeekCurrent); err == nil {
			return io.NewSectionReader(given, offset, max(0, info.Size()-offset))
		}
	}
	return nil
}
