package store

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

var id = bytes.Repeat([]byte{1}, wire.IDSize)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	s, err := Open(dir)
	must(t, err)
	return s
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func write(t *testing.T, s *Store, data []byte) (*Writer, *wire.Fragment) {
	w, err := s.Create(id)
	must(t, err)
	t.Cleanup(w.Close)
	digest := blocks.NewDigest()
	must(t, blocks.Each(bytes.NewReader(data), blocks.Tee(w.Add, digest.Add)))
	return w, digest.Fragment(id)
}

func read(s *Store, fragment *wire.Fragment, offset int64) ([]byte, error) {
	var got bytes.Buffer
	err := s.Read(fragment, offset, blocks.To(&got))
	return got.Bytes(), err
}

func TestReplicaSurvivesARestart(t *testing.T) {
	for _, size := range []int{0, 1, blocks.Size, blocks.Size + 1, 2 * blocks.Size} {
		dir, data := t.TempDir(), noise(size)
		first := open(t, dir)
		w, fragment := write(t, first, data)
		must(t, w.Commit())
		s := open(t, dir)
		if s.Disk != first.Disk || s.Used() != int64(size) {
			t.Errorf("size %d: disk %s became %s, with %d bytes", size, first.Disk, s.Disk, s.Used())
		}
		for offset := 0; offset <= size; offset += blocks.Size {
			if got, err := read(s, fragment, int64(offset)); err != nil || !bytes.Equal(got, data[offset:]) {
				t.Errorf("size %d from %d: %d bytes, %v", size, offset, len(got), err)
			}
		}
		must(t, s.Remove(id))
		must(t, s.Remove(id))
		if sums, _ := os.ReadDir(s.home.sums); s.Used() != 0 || len(sums) > 0 {
			t.Errorf("size %d: %d bytes and %v are left", size, s.Used(), sums)
		}
	}
}

func TestUnfinishedWriteLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	w, _ := write(t, open(t, dir), []byte("short"))
	if err := w.Add([]byte("more"), 0); !wire.IsKind(err, wire.Fault_INVALID) {
		t.Errorf("a block after a short one gave %v", err)
	}
	s := open(t, dir)
	ids, err := s.List()
	if incoming, _ := os.ReadDir(s.home.incoming); err != nil || len(ids)+len(incoming) > 0 {
		t.Errorf("%x and %v are left: %v", ids, incoming, err)
	}
}

func TestWipedDiskHasAnotherID(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	must(t, os.RemoveAll(s.home.fragments))
	if open(t, dir).Disk == s.Disk {
		t.Error("the ID is the same")
	}
}

func TestDamageIsReportedAndReplaced(t *testing.T) {
	data := noise(2*blocks.Size + 9)
	flipped := bytes.Clone(data)
	flipped[blocks.Size+1] ^= 1
	for name, bad := range map[string][]byte{"missing": nil, "empty": {}, "cut": data[:len(data)-1], "flipped": flipped} {
		for _, keepSums := range []bool{true, false} {
			s, reports := open(t, t.TempDir()), 0
			s.Damaged = func(*wire.Fragment) { reports++ }
			w, fragment := write(t, s, data)
			must(t, w.Commit())
			must(t, os.Remove(s.Path(id)))
			if bad != nil {
				must(t, os.WriteFile(s.Path(id), bad, 0o600))
			}
			if !keepSums {
				must(t, os.WriteFile(s.home.sumsPath(id), make([]byte, 12), 0o600))
			}
			if got, err := read(s, fragment, 0); !wire.IsKind(err, wire.Fault_CORRUPT) || reports != 1 || !bytes.HasPrefix(data, got) {
				t.Errorf("%s: %d bytes, %d reports, %v", name, len(got), reports, err)
			}
			if w, _ = write(t, s, flipped); w.Replace(fragment) == nil {
				t.Errorf("%s: a bad copy replaced it", name)
			}
			w, _ = write(t, s, data)
			must(t, w.Replace(fragment))
			if got, err := read(s, fragment, 0); err != nil || !bytes.Equal(got, data) {
				t.Errorf("%s: once replaced, %d bytes, %v", name, len(got), err)
			}
		}
	}
}
