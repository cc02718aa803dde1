package store

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

// stride is how often a writer looks at the free space, and starts the disk on what it has written.
const stride = 4 << 20

// Writer makes one replica. Nothing of it is visible before Commit.
type Writer struct {
	store *Store
	id    []byte
	file  *os.File
	sums  blocks.Sums
	size  int64
}

// Create starts a replica. The caller must Close it.
func (s *Store) Create(id []byte) (*Writer, error) {
	if err := s.Room(0); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(s.incoming, "")
	if err != nil {
		return nil, err
	}
	return &Writer{store: s, id: id, file: file}, nil
}

// Add is the writer's blocks.Sink.
func (w *Writer) Add(block []byte, crc uint32) error {
	if w.size%blocks.Size != 0 {
		return wire.Faultf(wire.Fault_INVALID, "only the last block may be short")
	}
	if _, err := w.file.Write(block); err != nil {
		return err
	}
	w.sums.Add(crc)
	if w.size += int64(len(block)); w.size%stride != 0 {
		return nil
	}
	// Only a hint: Commit's sync is what counts, and it reports any failure.
	_ = unix.SyncFileRange(int(w.file.Fd()), w.size-stride, stride, unix.SYNC_FILE_RANGE_WRITE)
	return w.store.Room(stride)
}

// ReadAt reads back the blocks so far.
func (w *Writer) ReadAt(p []byte, offset int64) (int, error) { return w.file.ReadAt(p, offset) }

// Checksum returns the checksum of the blocks so far.
func (w *Writer) Checksum() uint32 { return w.sums.Checksum() }

// Commit makes the replica durable. It refuses to replace one.
func (w *Writer) Commit() error {
	err := w.finish(os.Link)
	if errors.Is(err, fs.ErrExist) {
		return wire.Faultf(wire.Fault_EXISTS, "fragment %x is already stored", w.id)
	}
	return err
}

// Replace is Commit for a good copy of a damaged replica.
func (w *Writer) Replace(fragment *wire.Fragment) error {
	if !w.sums.Describes(fragment.Size, fragment.Checksum) {
		return wire.Faultf(wire.Fault_CORRUPT, "the copy does not match the catalogue")
	}
	return w.finish(os.Rename)
}

func (w *Writer) finish(name func(from, to string) error) error {
	s := w.store
	if err := errors.Join(w.file.Chmod(0o400), s.sync.file(w.file)); err != nil {
		return err
	}
	replaced := s.size(w.id)
	if err := name(w.file.Name(), s.Path(w.id)); err != nil {
		return err
	}
	s.used.Add(w.size - replaced)
	s.saveSums(w.id, w.sums)
	s.Stored(w.id)
	return s.sync.dir(s.fragments)
}

// Close discards whatever was not committed.
func (w *Writer) Close() {
	w.file.Close()
	_ = os.Remove(w.file.Name())
}

// Renew replaces a replica with a copy of itself, which has none of its other names.
func (s *Store) Renew(fragment *wire.Fragment) error {
	w, err := s.Create(fragment.Id)
	if err != nil {
		return err
	}
	defer w.Close()
	if err := s.Read(fragment, 0, w.Add); err != nil {
		return err
	}
	return w.Replace(fragment)
}
