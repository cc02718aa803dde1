package spill

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestHoldsWhatWasWritten(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	rapid.Check(t, func(t *rapid.T) {
		b := &Buffer{MemoryLimit: rapid.IntRange(0, 20).Draw(t, "limit")}
		defer b.Reset()
		var want []byte
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				p := rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")
				if n, err := b.Write(p); n != len(p) || err != nil {
					t.Fatalf("wrote %d, %v", n, err)
				}
				want = append(want, p...)
			},
			"move": func(t *rapid.T) {
				var got bytes.Buffer
				if n, err := b.WriteTo(&got); err != nil || n != int64(len(want)) || !bytes.Equal(got.Bytes(), want) {
					t.Fatalf("moved %q, %v; want %q", &got, err, want)
				}
				want = nil
			},
			"": func(t *rapid.T) {
				got, err := io.ReadAll(b.Reader())
				if err != nil || !bytes.Equal(got, want) || b.Len() != int64(len(want)) || len(b.memory) > b.MemoryLimit {
					t.Fatalf("holds %q, %d in memory, %v; want %q", got, len(b.memory), err, want)
				}
				if files, _ := os.ReadDir(dir); len(files) > 0 {
					t.Fatalf("a crash would leave %v", files)
				}
			},
		})
	})
}

func TestNamesTMPDIRWhenItIsUnusable(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir()+"/missing")
	if n, err := new(Buffer).Write([]byte("x")); n != 0 || err == nil || !strings.Contains(err.Error(), "in TMPDIR") {
		t.Errorf("wrote %d, %v", n, err)
	}
}
