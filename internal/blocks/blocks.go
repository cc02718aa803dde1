// Package blocks defines how fragments are checksummed: a CRC32C per block, and one over those.
package blocks

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"
)

// Size is the length of every block of a fragment but the last.
const Size = 256 << 10

// Buffer holds one block.
type Buffer [Size]byte

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// Get returns a buffer to give back with Put.
func Get() *Buffer { return buffers.Get().(*Buffer) }

// Put recycles a buffer.
func Put(b *Buffer) { buffers.Put(b) }

// Building the table takes time that a command which moves no bytes should not spend.
var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

// CRC returns the CRC32C of p.
func CRC(p []byte) uint32 { return Extend(0, p) }

// Extend returns the CRC32C of the bytes that gave crc, followed by p.
func Extend(crc uint32, p []byte) uint32 { return crc32.Update(crc, castagnoli(), p) }

// Sums lists the CRCs of a fragment's blocks, four bytes each.
type Sums []byte

// Add appends the CRC of the next block.
func (s *Sums) Add(crc uint32) { *s = binary.BigEndian.AppendUint32(*s, crc) }

// At returns the CRC of block i.
func (s Sums) At(i int64) uint32 { return binary.BigEndian.Uint32(s[4*i:]) }

// Checksum is the value that the catalogue keeps.
func (s Sums) Checksum() uint32 { return CRC(s) }

// Describes reports whether these are the sums of a fragment with that size and checksum.
func (s Sums) Describes(size int64, checksum uint32) bool {
	return int64(len(s)) == 4*((size+Size-1)/Size) && s.Checksum() == checksum
}

// Sink takes a block and its CRC. It must not keep the block.
type Sink func(block []byte, crc uint32) error

// Discard is the sink that keeps nothing.
func Discard([]byte, uint32) error { return nil }

// To returns a sink that writes to w.
func To(w io.Writer) Sink {
	return func(block []byte, _ uint32) error {
		_, err := w.Write(block)
		return err
	}
}

// Tee returns a sink that passes each block to first, and then to second.
func Tee(first, second Sink) Sink {
	return func(block []byte, crc uint32) error {
		if err := first(block, crc); err != nil {
			return err
		}
		return second(block, crc)
	}
}

// Each passes all of r to sink, block by block.
func Each(r io.Reader, sink Sink) error {
	buf := Get()
	defer Put(buf)
	for {
		// Not io.ReadFull, which would make a source's own ErrUnexpectedEOF look like a short last block.
		var n int
		var err error
		for n < Size && err == nil {
			var more int
			more, err = r.Read(buf[n:])
			n += more
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if n > 0 {
			if err := sink(buf[:n], CRC(buf[:n])); err != nil {
				return err
			}
		}
		if err != nil {
			return nil
		}
	}
}
