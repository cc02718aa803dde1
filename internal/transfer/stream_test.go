package transfer

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

func frame(block []byte, crc uint32) []byte {
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(block))), crc), block...)
}

var (
	good = frame([]byte("abc"), blocks.CRC([]byte("abc")))
	end  = frame(nil, 0)
)

func TestReceiveBlocks(t *testing.T) {
	whole := slices.Concat(good, frame([]byte("de"), Unsummed), end)
	var got bytes.Buffer
	if err := ReceiveBlocks(bytes.NewReader(whole), blocks.To(&got)); err != nil || got.String() != "abcde" {
		t.Errorf("got %q, %v", &got, err)
	}
	refused := map[string]wire.Fault_Kind{
		string(frame([]byte("abd"), blocks.CRC([]byte("abc")))): wire.Fault_CORRUPT,
		string(frame(make([]byte, blocks.Size+1), Unsummed)):    wire.Fault_LIMIT,
	}
	for cut := range whole {
		refused[string(whole[:cut])] = wire.Fault_UNAVAILABLE
	}
	for stream, want := range refused {
		got.Reset()
		err := ReceiveBlocks(bytes.NewReader([]byte(stream)), blocks.To(&got))
		if !wire.IsKind(err, want) || !slices.Contains([]string{"", "abc", "abcde"}, got.String()) {
			t.Errorf("%.30q: got %.30q, %v; want %v", stream, &got, err, want)
		}
	}
}

func FuzzReceiveBlocks(f *testing.F) {
	f.Add(slices.Concat(good, good, end, good))
	f.Add(slices.Concat(good[:len(good)-1], end))
	f.Add(bytes.Repeat([]byte{0xff}, 9))
	f.Fuzz(func(t *testing.T, data []byte) {
		in, rest := bytes.NewReader(data), data
		err := ReceiveBlocks(in, func(block []byte, crc uint32) error {
			var sent bool
			if rest, sent = bytes.CutPrefix(rest, frame(block, crc)); !sent || crc != Unsummed && crc != blocks.CRC(block) {
				t.Errorf("passed on %q with CRC %x", block, crc)
			}
			return nil
		})
		ended := len(rest) >= headerSize && binary.BigEndian.Uint32(rest) == 0
		if ended != (err == nil) || ended && in.Len() != len(rest)-headerSize {
			t.Errorf("stopped before %q, with %d bytes unread: %v", rest, in.Len(), err)
		}
	})
}
