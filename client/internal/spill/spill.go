// Package spill holds any number of bytes in bounded memory.
package spill

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
)

// Buffer keeps bytes in memory up to MemoryLimit, and beyond that in a temporary file that has no name.
type Buffer struct {
	MemoryLimit int
	memory      []byte
	file        *os.File
	size        int64
}

// Len returns how many bytes are held.
func (b *Buffer) Len() int64 { return b.size }

func (b *Buffer) Write(p []byte) (n int, err error) {
	if b.file == nil && len(b.memory)+len(p) <= b.MemoryLimit {
		b.memory, n = append(b.memory, p...), len(p)
	} else if err = b.toFile(); err == nil {
		n, err = b.file.Write(p)
	}
	if b.size += int64(n); err != nil {
		return n, fmt.Errorf("cannot hold data in TMPDIR: %w", err)
	}
	return n, nil
}

func (b *Buffer) toFile() (err error) {
	if b.file != nil {
		return nil
	}
	if b.file, err = Unnamed(); err != nil {
		return err
	}
	_, err = b.file.Write(b.memory)
	b.memory = nil
	return err
}

// Unnamed returns a new, private file in TMPDIR, which goes when it is closed.
func Unnamed() (*os.File, error) {
	file, err := os.CreateTemp("", "gridfield")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Reader returns the bytes that are held, until the next Write or Reset.
func (b *Buffer) Reader() *io.SectionReader {
	if b.file != nil {
		return io.NewSectionReader(b.file, 0, b.size)
	}
	return io.NewSectionReader(bytes.NewReader(b.memory), 0, b.size)
}

// WriteTo moves the bytes to w, and leaves the buffer empty.
func (b *Buffer) WriteTo(w io.Writer) (int64, error) {
	defer b.Reset()
	if b.file != nil {
		return io.CopyBuffer(struct{ io.Writer }{w}, b.Reader(), make([]byte, 256<<10))
	}
	n, err := w.Write(b.memory)
	return int64(n), err
}

// Reset empties the buffer, and frees its file.
func (b *Buffer) Reset() {
	if b.file != nil {
		b.file.Close()
	}
	b.memory, b.file, b.size = b.memory[:0], nil, 0
}
