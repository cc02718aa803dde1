package store

import (
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

// Batch makes many small replicas with one sync. Each is written under its final name, which is safe
// because the catalogue learns of none of them before Commit, and the keeper removes what it never learns of.
type Batch struct {
	store *Store
	disk  *disk
	// dir is opened first, so that its sync reports every write that failed since.
	dir *os.File
	// left are the fragments that are not whole yet. The first is open as fd, if it has been begun.
	left    []*wire.Fragment
	fd      int
	path    string
	written int64
	sums    blocks.Sums
	// lone is set for a batch of one, which stays open to be synced by itself.
	lone bool
}

// CreateBatch starts replicas of the sizes given. The caller must Close it.
func (s *Store) CreateBatch(fragments []*wire.Fragment) (*Batch, error) {
	var total int64
	for _, f := range fragments {
		if total += f.Size; f.Size < 0 || f.Size > wire.MaxSmall {
			return nil, wire.Faultf(wire.Fault_INVALID, "a fragment in a batch can have at most %d bytes", wire.MaxSmall)
		}
	}
	b := &Batch{store: s, fd: -1, lone: len(fragments) == 1}
	err := s.onSomeDisk(total, func(d *disk) (err error) {
		b.disk = d
		b.dir, err = os.Open(d.fragments)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, f := range fragments {
		if f.Size > 0 {
			b.left = append(b.left, f)
		} else if err := cmp.Or(b.begin(f.Id), b.end()); err != nil {
			b.Close()
			return nil, err
		}
	}
	return b, nil
}

// begin uses a plain descriptor, which spares each file os.File's attempts to poll it.
func (b *Batch) begin(id []byte) (err error) {
	defer b.store.lockName(id)()
	if b.store.holder(id, b.disk) != nil {
		return syscall.EEXIST
	}
	b.path = b.disk.path(id)
	if b.fd, err = syscall.Open(b.path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, 0o400); err == nil {
		b.store.Stored(id)
	}
	return b.store.judge(b.disk, err)
}

func (b *Batch) end() error {
	if b.lone {
		return nil
	}
	fd := b.fd
	b.fd, b.written = -1, 0
	return syscall.Close(fd)
}

// Add is the batch's blocks.Sink.
func (b *Batch) Add(block []byte, crc uint32) (err error) {
	if len(b.left) == 0 || int64(len(block)) != min(blocks.Size, b.left[0].Size-b.written) {
		return wire.Faultf(wire.Fault_INVALID, "a block does not fit the batch")
	}
	if b.fd < 0 {
		if err := b.begin(b.left[0].Id); err != nil {
			return err
		}
	}
	n, err := syscall.Write(b.fd, block)
	if b.disk.used.Add(int64(max(0, n))); n < len(block) {
		return b.store.judge(b.disk, errors.Join(err, io.ErrShortWrite))
	}
	b.sums.Add(crc)
	if b.written += int64(n); b.written == b.left[0].Size {
		b.left, err = b.left[1:], b.end()
	}
	return err
}

// Checksum returns the checksum of all the blocks so far.
func (b *Batch) Checksum() uint32 { return b.sums.Checksum() }

// Commit makes the replicas durable.
func (b *Batch) Commit() error {
	if len(b.left) > 0 {
		return wire.Faultf(wire.Fault_INVALID, "the batch was cut short")
	}
	if !b.lone {
		return b.store.settle(b.disk, b.store.sync.filesystem(b.dir))
	}
	// Syncing the filesystem would wait for all other programs' writes.
	file := os.NewFile(uintptr(b.fd), b.path)
	b.fd = -1
	if err := errors.Join(b.store.sync.file(file), file.Close()); err != nil {
		return b.store.judge(b.disk, err)
	}
	return b.store.settle(b.disk, b.store.sync.dir(b.disk.fragments))
}

// Close frees the batch's descriptors.
func (b *Batch) Close() {
	if b.fd >= 0 {
		_ = syscall.Close(b.fd)
	}
	b.dir.Close()
}
