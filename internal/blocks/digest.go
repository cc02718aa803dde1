package blocks

import (
	"hash"

	"github.com/minio/sha256-simd"

	"gridfield/internal/wire"
)

// Digest describes a new fragment as its blocks go by.
type Digest struct {
	sha  hash.Hash
	sums Sums
	size int64
}

// NewDigest returns the digest of no bytes.
func NewDigest() *Digest { return &Digest{sha: sha256.New()} }

// Add is the digest's Sink. It never fails.
func (d *Digest) Add(block []byte, crc uint32) error {
	d.sha.Write(block)
	d.sums.Add(crc)
	d.size += int64(len(block))
	return nil
}

// Fragment returns the description so far.
func (d *Digest) Fragment(id []byte) *wire.Fragment {
	return &wire.Fragment{Id: id, Size: d.size, Sha256: d.sha.Sum(nil), Checksum: d.sums.Checksum()}
}

// Summer finds the checksum of bytes that are written to it in pieces of any size.
type Summer struct {
	sums   Sums
	crc    uint32
	filled int
}

func (s *Summer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), Size-s.filled)
		s.crc, rest = Extend(s.crc, rest[:n]), rest[n:]
		if s.filled += n; s.filled == Size {
			s.sums.Add(s.crc)
			s.crc, s.filled = 0, 0
		}
	}
	return len(p), nil
}

// Checksum returns the checksum of the bytes so far.
func (s *Summer) Checksum() uint32 {
	sums := s.sums
	if s.filled > 0 {
		sums.Add(s.crc)
	}
	return sums.Checksum()
}
