package blocks

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

// Checksums are stored, so these values must never change.
func TestKnownValues(t *testing.T) {
	var s Summer
	_, _ = s.Write([]byte("123456789"))
	if CRC([]byte("123456789")) != 0xe3069283 || s.Checksum() != CRC([]byte{0xe3, 0x06, 0x92, 0x83}) || Size != 262144 {
		t.Error("the checksum has changed")
	}
}

func TestChecksumIsTheSameHoweverBytesArrive(t *testing.T) {
	noise := make([]byte, 2*Size+2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	rapid.Check(t, func(t *rapid.T) {
		data := noise[:max(0, rapid.IntRange(0, 2).Draw(t, "blocks")*Size+rapid.IntRange(-2, 2).Draw(t, "more"))]
		var summer Summer
		for piece := range slices.Chunk(data, rapid.IntRange(1000, 2*Size).Draw(t, "piece")) {
			_, _ = summer.Write(piece)
			summer.Checksum()
		}
		digest := NewDigest()
		err := Each(iotest.HalfReader(bytes.NewReader(data)), digest.Add)
		got, sha := digest.Fragment(nil), sha256.Sum256(data)
		if err != nil || got.Size != int64(len(data)) || !bytes.Equal(got.Sha256, sha[:]) || !digest.sums.Describes(got.Size, summer.Checksum()) {
			t.Fatalf("got %v, %v; the summer has %x", got, err, summer.Checksum())
		}
		if digest.sums.Describes(got.Size+Size, got.Checksum) || digest.sums.Describes(got.Size, got.Checksum+1) {
			t.Fatal("the sums describe another fragment too")
		}
	})
}

func TestCutSourceIsNotAShortBlock(t *testing.T) {
	var got bytes.Buffer
	err := Each(io.MultiReader(strings.NewReader("x"), iotest.ErrReader(io.ErrUnexpectedEOF)), To(&got))
	if !errors.Is(err, io.ErrUnexpectedEOF) || got.Len() > 0 {
		t.Errorf("got %q, %v", &got, err)
	}
}
