package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

var errMismatch = wire.Faultf(wire.Fault_CORRUPT, "its replica fails its checksum")

// Read passes a replica's blocks to sink, from offset on. Each is checked first, against
// block CRCs that are themselves checked against the fragment's checksum.
func (s *Store) Read(fragment *wire.Fragment, offset int64, sink blocks.Sink) error {
	return s.ReadRange(fragment, offset, fragment.Size, sink)
}

// ReadRange is Read for the blocks that start before end.
func (s *Store) ReadRange(fragment *wire.Fragment, offset, end int64, sink blocks.Sink) error {
	if offset < 0 || offset%blocks.Size != 0 && offset != fragment.Size {
		return wire.Faultf(wire.Fault_INVALID, "a read must start at a block")
	}
	d := s.locate(fragment.Id)
	file, err := os.Open(d.path(fragment.Id))
	if err != nil {
		return s.Suspect(fragment, err)
	}
	defer file.Close()
	if fragment.Size <= blocks.Size && offset == 0 && end > 0 {
		return s.readSmall(file, fragment, sink)
	}
	sums, err := d.loadSums(file, fragment)
	if err != nil {
		return s.Suspect(fragment, err)
	}
	buf := blocks.Get()
	defer blocks.Put(buf)
	for ; offset < min(end, fragment.Size); offset += blocks.Size {
		block, crc := buf[:min(blocks.Size, fragment.Size-offset)], sums.At(offset/blocks.Size)
		if _, err = file.ReadAt(block, offset); errors.Is(err, io.EOF) || err == nil && blocks.CRC(block) != crc {
			err = errMismatch
		}
		if err != nil {
			return s.Suspect(fragment, err)
		}
		if err := sink(block, crc); err != nil {
			return err
		}
	}
	return nil
}

// OpenWithSums opens a replica for reading, and returns the CRCs that its blocks should have.
func (s *Store) OpenWithSums(fragment *wire.Fragment) (*os.File, blocks.Sums, error) {
	d := s.locate(fragment.Id)
	file, err := os.Open(d.path(fragment.Id))
	if err != nil {
		return nil, nil, s.Suspect(fragment, err)
	}
	sums, err := d.loadSums(file, fragment)
	if err != nil {
		file.Close()
		return nil, nil, s.Suspect(fragment, err)
	}
	return file, sums, nil
}

// readSmall needs no list of CRCs for a replica of one block.
func (s *Store) readSmall(file *os.File, fragment *wire.Fragment, sink blocks.Sink) error {
	buf := blocks.Get()
	defer blocks.Put(buf)
	n, err := file.ReadAt(buf[:min(blocks.Size, max(0, fragment.Size)+1)], 0)
	var sums blocks.Sums
	if n > 0 {
		sums.Add(blocks.CRC(buf[:n]))
	}
	if err == nil || errors.Is(err, io.EOF) {
		if err = nil; int64(n) != fragment.Size || !sums.Describes(fragment.Size, fragment.Checksum) {
			err = errMismatch
		}
	}
	if err != nil || n == 0 {
		return s.Suspect(fragment, err)
	}
	return sink(buf[:n], sums.At(0))
}

// Suspect reports a replica as damaged if err shows that it is, and then returns a fault that says so.
func (s *Store) Suspect(fragment *wire.Fragment, err error) error {
	if err = asDamage(err); wire.IsKind(err, wire.Fault_CORRUPT) {
		s.Damaged(fragment)
	}
	return err
}

func asDamage(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return wire.Faultf(wire.Fault_CORRUPT, "its replica is missing")
	case errors.Is(err, syscall.EIO):
		return wire.Faultf(wire.Fault_CORRUPT, "its replica cannot be read from the disk")
	default:
		return err
	}
}

// The file of sums only saves reading a replica twice. It can always be made again, so it is never synced.
func (d *disk) saveSums(id []byte, sums blocks.Sums) {
	if len(sums) > 4 {
		_ = os.WriteFile(d.sumsPath(id), sums, 0o600)
	}
}

func (d *disk) loadSums(file *os.File, fragment *wire.Fragment) (blocks.Sums, error) {
	if fragment.Size > blocks.Size {
		if sums, _ := os.ReadFile(d.sumsPath(fragment.Id)); blocks.Sums(sums).Describes(fragment.Size, fragment.Checksum) {
			return sums, nil
		}
	}
	sums, err := check(file, fragment, blocks.Discard)
	if err == nil {
		d.saveSums(fragment.Id, sums)
	}
	return sums, err
}

// Check reads a whole file, and fails unless it has the fragment's size and checksum.
func Check(file *os.File, fragment *wire.Fragment) error {
	_, err := check(file, fragment, blocks.Discard)
	return err
}

func checkSize(file *os.File, fragment *wire.Fragment) error {
	info, err := file.Stat()
	if err == nil && info.Size() != fragment.Size {
		return wire.Faultf(wire.Fault_CORRUPT, "its replica has %d bytes, not %d", info.Size(), fragment.Size)
	}
	return err
}

// check reads through a buffer, which stays in the CPU's cache. Mapping the file was measured, and is slower.
func check(file *os.File, fragment *wire.Fragment, through blocks.Sink) (sums blocks.Sums, err error) {
	if err := checkSize(file, fragment); err != nil {
		return nil, err
	}
	err = blocks.Each(io.NewSectionReader(file, 0, fragment.Size), func(block []byte, crc uint32) error {
		sums.Add(crc)
		return through(block, crc)
	})
	if err == nil && !sums.Describes(fragment.Size, fragment.Checksum) {
		err = errMismatch
	}
	return sums, err
}
