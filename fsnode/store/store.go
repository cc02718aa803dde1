// Package store keeps a node's replicas, each a plain file named by its fragment's ID. It knows no paths.
package store

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gridfield/internal/wire"
)

// Data leaves a twentieth of the disk free, up to maxReserve, because the metadata may share it.
const maxReserve = 1 << 30

// Store is a directory of replicas.
type Store struct {
	// Disk is made with the directory, so a wiped one is known for what it is.
	Disk string
	// Stored and Damaged, if set before use, hear of each new replica and each that fails a check.
	Stored  func(id []byte)
	Damaged func(*wire.Fragment)

	fragments, sums, incoming string
	used                      atomic.Int64
	sync                      syncer
	// blank is set if it had no replica when it was opened.
	blank bool
}

// Open opens the store under dir, or makes an empty one.
func Open(dir string) (*Store, error) { return openOn(kernel{}, dir) }

func openOn(sync syncer, dir string) (*Store, error) {
	s := &Store{
		fragments: filepath.Join(dir, "fragments"), sums: filepath.Join(dir, "sums"), incoming: filepath.Join(dir, "incoming"),
		Stored: func([]byte) {}, Damaged: func(*wire.Fragment) {}, sync: sync,
	}
	err := errors.Join(os.RemoveAll(s.incoming),
		os.MkdirAll(s.fragments, 0o700), os.MkdirAll(s.sums, 0o700), os.MkdirAll(s.incoming, 0o700))
	if err != nil {
		return nil, err
	}
	marker := filepath.Join(s.fragments, "disk-v1")
	disk, err := os.ReadFile(marker)
	if errors.Is(err, fs.ErrNotExist) {
		disk = []byte(rand.Text())
		err = s.writeMarker(marker, disk)
	}
	if err != nil {
		return nil, err
	}
	// Even if the marker was there: whoever made it may have died before syncing it.
	if err := errors.Join(s.sync.dir(s.fragments), s.syncAncestors(s.fragments)); err != nil {
		return nil, err
	}
	s.Disk = string(disk)
	ids, err := s.List()
	s.blank = len(ids) == 0
	for _, id := range ids {
		s.used.Add(s.size(id))
	}
	return s, err
}

// writeMarker names the marker only once its bytes are durable, so that it is whole or absent.
func (s *Store) writeMarker(path string, disk []byte) error {
	file, err := os.CreateTemp(s.incoming, "")
	if err != nil {
		return err
	}
	_, err = file.Write(disk)
	if err := errors.Join(err, file.Chmod(0o400), s.sync.file(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Path returns where a replica is, if it is here.
func (s *Store) Path(id []byte) string { return filepath.Join(s.fragments, hex.EncodeToString(id)) }

func (s *Store) sumsPath(id []byte) string { return filepath.Join(s.sums, hex.EncodeToString(id)) }

func (s *Store) size(id []byte) int64 {
	if info, err := os.Stat(s.Path(id)); err == nil {
		return info.Size()
	}
	return 0
}

// Holds reports whether file is the replica itself, and not one that has since been replaced.
func (s *Store) Holds(id []byte, file *os.File) bool {
	stored, err := os.Stat(s.Path(id))
	open, openErr := file.Stat()
	return err == nil && openErr == nil && os.SameFile(stored, open)
}

// List returns the IDs of all replicas.
func (s *Store) List() ([][]byte, error) { return listIDs(s.fragments) }

func listIDs(dir string) ([][]byte, error) {
	entries, err := os.ReadDir(dir)
	var ids [][]byte
	for _, entry := range entries {
		if id, err := hex.DecodeString(entry.Name()); err == nil && len(id) == wire.IDSize {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Remove deletes a replica, if it is here.
func (s *Store) Remove(id []byte) error {
	size := s.size(id)
	if err := os.RemoveAll(s.sumsPath(id)); err != nil {
		return err
	}
	err := os.Remove(s.Path(id))
	if err == nil {
		s.used.Add(-size)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Used returns the bytes in replicas.
func (s *Store) Used() int64 { return s.used.Load() }

// Free returns the bytes that replicas, spools and caches may still take.
func (s *Store) Free() int64 {
	var disk unix.Statfs_t
	if unix.Statfs(s.fragments, &disk) != nil {
		return 0
	}
	return max(0, int64(disk.Bavail)*disk.Frsize-Reserve(int64(disk.Blocks)*disk.Frsize))
}

// Reserve returns what data leaves free of a disk of that size.
func Reserve(size int64) int64 { return min(size/20, maxReserve) }

// Room fails unless size more bytes fit.
func (s *Store) Room(size int64) error {
	if s.Free() <= size {
		return wire.Faultf(wire.Fault_NO_SPACE, "its disk is full")
	}
	return nil
}
