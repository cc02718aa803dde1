package store

import (
	"errors"
	"io"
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
	disk  *disk
	id    []byte
	file  *os.File
	sums  blocks.Sums
	size  int64
}

// Create starts a replica. The caller must Close it.
func (s *Store) Create(id []byte) (*Writer, error) {
	w := &Writer{store: s, id: id}
	// One that replaces another stays on its disk if it can, so that a reader always finds one of the two.
	if d := s.locate(id); d != nowhere && d.takesNew && d.free() > 0 && s.judge(d, w.openOn(d)) == nil {
		return w, nil
	}
	if err := s.onSomeDisk(0, w.openOn); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *Writer) openOn(d *disk) (err error) {
	w.disk = d
	w.file, err = os.CreateTemp(d.incoming, "")
	return err
}

// Add is the writer's blocks.Sink.
func (w *Writer) Add(block []byte, crc uint32) error {
	if w.size%blocks.Size != 0 {
		return wire.Faultf(wire.Fault_INVALID, "only the last block may be short")
	}
	_, err := w.file.Write(block)
	if errors.Is(err, unix.ENOSPC) && w.move() == nil {
		_, err = w.file.Write(block)
	}
	if err != nil {
		return w.store.judge(w.disk, err)
	}
	w.sums.Add(crc)
	if w.size += int64(len(block)); w.size%stride != 0 {
		return nil
	}
	// Only a hint: Commit's sync is what counts, and it reports any failure.
	_ = unix.SyncFileRange(int(w.file.Fd()), w.size-stride, stride, unix.SYNC_FILE_RANGE_WRITE)
	if w.disk.free() <= stride {
		return w.move()
	}
	return nil
}

// move takes the blocks so far from a disk that has filled up to one with room, since a replica's size is not known at its start.
func (w *Writer) move() error {
	moved := &Writer{store: w.store}
	if err := w.store.onSomeDisk(w.size+stride, moved.openOn); err != nil {
		return err
	}
	defer moved.Close()
	err := blocks.Each(io.NewSectionReader(w.file, 0, w.size), moved.copy)
	if err == nil && moved.Checksum() != w.Checksum() {
		err = errMismatch
	}
	if err == nil {
		w.disk, w.file, moved.file = moved.disk, moved.file, w.file
	}
	return err
}

func (w *Writer) copy(block []byte, crc uint32) error {
	w.sums.Add(crc)
	_, err := w.file.Write(block)
	return w.store.judge(w.disk, err)
}

// ReadAt reads back the blocks so far.
func (w *Writer) ReadAt(p []byte, offset int64) (int, error) { return w.file.ReadAt(p, offset) }

// Checksum returns the checksum of the blocks so far.
func (w *Writer) Checksum() uint32 { return w.sums.Checksum() }

// Commit makes the replica durable. It refuses to replace one.
func (w *Writer) Commit() error {
	err := w.finish(func() error {
		defer w.store.lockName(w.id)()
		if w.store.holder(w.id, w.disk) != nil {
			return fs.ErrExist
		}
		return os.Link(w.file.Name(), w.disk.path(w.id))
	})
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
	s := w.store
	defer s.lockName(w.id)()
	if err := w.finish(func() error { return os.Rename(w.file.Name(), w.disk.path(w.id)) }); err != nil {
		return err
	}
	// The old one goes only now, and for good: after a power cut it could hide the new one.
	for d := range s.inService() {
		if d == w.disk || !d.has(w.id) {
			continue
		} else if err := s.judge(d, errors.Join(d.remove(w.id), s.sync.dir(d.fragments))); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) finish(name func() error) error {
	s, d := w.store, w.disk
	if err := errors.Join(w.file.Chmod(0o400), s.sync.file(w.file)); err != nil {
		return s.judge(d, err)
	}
	replaced := d.size(w.id)
	if err := name(); err != nil {
		return s.judge(d, err)
	}
	d.used.Add(w.size - replaced)
	d.saveSums(w.id, w.sums)
	s.Stored(w.id)
	return s.settle(d, s.sync.dir(d.fragments))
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
