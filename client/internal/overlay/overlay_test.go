package overlay

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
)

// The writes are large enough, and far enough apart, to move from memory to a file.
func TestOverlayMatchesBytes(t *testing.T) {
	noise := make([]byte, 2*memoryEach)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		some := func() int { return random.IntN(len(noise) >> random.IntN(16)) }
		base := noise[:some()]
		o, model := New(bytes.NewReader(base), int64(len(base))), bytes.Clone(base)
		for range 12 {
			at, p := some(), noise[len(noise)-1-some()/2:]
			var err error
			if random.IntN(4) == 0 {
				err = o.Truncate(int64(at))
				model = append(model, make([]byte, max(0, at-len(model)))...)[:at]
			} else {
				err = o.Write(p, int64(at))
				model = append(model, make([]byte, max(0, at+len(p)-len(model)))...)
				copy(model[at:], p)
			}
			got := make([]byte, len(model)+1)
			if n, end := o.ReadAt(got, 0); err != nil || !errors.Is(end, io.EOF) || !bytes.Equal(got[:n], model) {
				t.Fatalf("seed %d: read %d bytes for %d, or others: %v, %v", seed, n, len(model), err, end)
			}
		}
		o.Close()
	}
	if used := memoryUsed.Load(); used != 0 {
		t.Errorf("%d bytes of memory are still counted", used)
	}
}
