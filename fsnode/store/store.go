// Package store keeps a node's replicas, each a plain file named by its fragment's ID, on one disk or several. It knows no paths.
package store

import (
	"bytes"
	"iter"
	"math/rand/v2"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

var (
	errFull   = wire.Faultf(wire.Fault_NO_SPACE, "its disk is full")
	errNoDisk = wire.Faultf(wire.Fault_NO_SPACE, "none of its disks is in service")
)

// Store is a node's directories of replicas.
type Store struct {
	// Disk is made with the node's own directory, so a wiped one is known for what it is.
	Disk string
	// Stored and Damaged, if set before use, hear of each new replica and each that fails a check. Lost hears of a disk's loss.
	Stored  func(id []byte)
	Damaged func(*wire.Fragment)
	Lost    func()

	// home is the node's own directory, and the first of disks.
	home  *disk
	disks []*disk
	sync  syncer
	// naming keeps two disks from taking the same replica at once. An ID's CRC picks its lock.
	naming [256]sync.Mutex
}

func (s *Store) lockName(id []byte) (unlock func()) {
	lock := &s.naming[byte(blocks.CRC(id))]
	lock.Lock()
	return lock.Unlock
}

func (s *Store) inService() iter.Seq[*disk] {
	return func(yield func(*disk) bool) {
		for _, d := range s.disks {
			if d.trouble.Load() == nil && !yield(d) {
				return
			}
		}
	}
}

// holder returns the first disk in service with the replica, leaving one out, or nil.
func (s *Store) holder(id []byte, except *disk) *disk {
	for d := range s.inService() {
		if d != except && d.has(id) {
			return d
		}
	}
	return nil
}

// nowhere has no replica: its paths lead to nothing.
var nowhere = &disk{fragments: "/proc/self/none", sums: "/proc/self/none"}

// locate returns the disk on which a replica is, if it is here.
func (s *Store) locate(id []byte) *disk {
	if len(s.disks) == 1 {
		return s.home
	} else if d := s.holder(id, nil); d != nil {
		return d
	}
	return nowhere
}

// Path returns where a replica is, if it is here.
func (s *Store) Path(id []byte) string { return s.locate(id).path(id) }

// DiskOf returns which of OtherDisks has a replica, or "".
func (s *Store) DiskOf(id []byte) string {
	if d := s.locate(id); d != s.home {
		return d.dir
	}
	return ""
}

// OtherDisks returns the directories in service, but for the node's own.
func (s *Store) OtherDisks() (dirs []string) {
	for d := range s.inService() {
		if d != s.home {
			dirs = append(dirs, d.dir)
		}
	}
	return dirs
}

// Holds reports whether file is the replica itself, and not one that has since been replaced.
func (s *Store) Holds(id []byte, file *os.File) bool {
	stored, err := os.Stat(s.Path(id))
	open, openErr := file.Stat()
	return err == nil && openErr == nil && os.SameFile(stored, open)
}

// List returns the IDs of all replicas.
func (s *Store) List() (all [][]byte, _ error) {
	for d := range s.inService() {
		ids, err := listIDs(d.fragments)
		if err == nil {
			all = append(all, ids...)
		} else if !s.giveUpOn(d, err) {
			return nil, err
		}
	}
	// A disk that was away may have come back with a replica that was made again meanwhile.
	slices.SortFunc(all, bytes.Compare)
	return slices.CompactFunc(all, bytes.Equal), nil
}

// Remove deletes a replica, if it is here.
func (s *Store) Remove(id []byte) error {
	return s.onEachDisk(func(d *disk) error { return d.remove(id) })
}

// Used returns the bytes in replicas.
func (s *Store) Used() (total int64) {
	for d := range s.inService() {
		total += d.used.Load()
	}
	return total
}

// Free returns the bytes that replicas may still take.
func (s *Store) Free() (total int64) {
	counted := map[uint64]bool{}
	for d := range s.inService() {
		var info unix.Stat_t
		if d.takesNew && unix.Stat(d.dir, &info) == nil && !counted[info.Dev] {
			counted[info.Dev] = true
			total += d.free()
		}
	}
	return total
}

// Room fails unless size more bytes fit in the node's own directory, where spools and caches are.
func (s *Store) Room(size int64) error {
	if s.home.free() <= size {
		return errFull
	}
	return nil
}

// Fits fails unless some disk has room for a replica of that size.
func (s *Store) Fits(size int64) error {
	_, err := s.choose(size)
	return err
}

// choose draws among the disks with room, each by its free space. They then fill up together, and share a burst of writes.
func (s *Store) choose(size int64) (chosen *disk, err error) {
	var total int64
	err = errNoDisk
	for d := range s.inService() {
		if !d.takesNew {
			continue
		}
		err = errFull
		if spare := d.free() - size; spare > 0 {
			if total += spare; rand.Int64N(total) < spare {
				chosen = d
			}
		}
	}
	if chosen == nil {
		return nil, err
	}
	return chosen, nil
}

// onSomeDisk calls begin with a disk that has room, and with another for each that turns out to be lost.
func (s *Store) onSomeDisk(size int64, begin func(*disk) error) error {
	for {
		d, err := s.choose(size)
		if err != nil {
			return err
		} else if err = s.judge(d, begin(d)); err == nil || d.trouble.Load() == nil {
			return err
		}
	}
}
