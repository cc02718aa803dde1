package store

import (
	"errors"
	"io/fs"
	"log/slog"
	"slices"

	"golang.org/x/sys/unix"

	"gridfield/internal/wire"
)

// breakdowns are how a write or a sync says that the disk has failed. Ext4 and XFS give EUCLEAN or EBADMSG for their own damage.
var breakdowns = []error{unix.EIO, unix.EROFS, unix.ENODEV, unix.ENXIO, unix.ESTALE, unix.ENOTCONN, unix.EUCLEAN, unix.EBADMSG}

// giveUpOn takes a disk out of service, and reports whether it did. A node's only disk stays, since the node is nothing without it.
func (s *Store) giveUpOn(d *disk, cause error) bool {
	if len(s.disks) == 1 {
		return false
	}
	if d.trouble.CompareAndSwap(nil, &cause) {
		slog.Error("a disk is out of service", "disk", d.dir, "cause", cause)
		s.Lost()
	}
	return true
}

// judge passes on the error of a write, having given up on the disk if that is to blame.
func (s *Store) judge(d *disk, err error) error {
	if slices.ContainsFunc(breakdowns, func(breakdown error) bool { return errors.Is(err, breakdown) }) {
		s.giveUpOn(d, err)
	} else if errors.Is(err, fs.ErrNotExist) {
		s.inspectDisk(d)
	}
	return err
}

// settle is judge for a write's last step. A replica on a disk that was given up meanwhile must not be acknowledged.
func (s *Store) settle(d *disk, err error) error {
	if trouble := d.trouble.Load(); err == nil && trouble != nil {
		return *trouble
	}
	return s.judge(d, err)
}

// onEachDisk does not fail for a disk that turns out to be lost.
func (s *Store) onEachDisk(do func(*disk) error) (err error) {
	for d := range s.inService() {
		if failure := s.judge(d, do(d)); d.trouble.Load() == nil {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// Patrol gives up on the disks that have been unmounted, wiped or made read-only.
func (s *Store) Patrol() {
	for d := range s.inService() {
		s.inspectDisk(d)
	}
}

func (s *Store) inspectDisk(d *disk) {
	err := d.belongsTo(s.Disk)
	if err == nil && errors.Is(unix.Access(d.fragments, unix.W_OK), unix.EROFS) {
		err = unix.EROFS
	}
	// Those two say nothing of the disk.
	if err != nil && !errors.Is(err, unix.EMFILE) && !errors.Is(err, unix.ENFILE) {
		s.giveUpOn(d, err)
	}
}

// LostDisks counts those that are out of service.
func (s *Store) LostDisks() int {
	lost := len(s.disks)
	for range s.inService() {
		lost--
	}
	return lost
}

// Disks describes the disks that take replicas or hold some, those that are out of service too.
func (s *Store) Disks() (disks []*wire.Disk) {
	for _, d := range s.disks {
		if trouble := d.trouble.Load(); trouble != nil {
			disks = append(disks, &wire.Disk{Dir: []byte(d.dir), Trouble: []byte((*trouble).Error())})
		} else if d.takesNew || d.used.Load() > 0 {
			disks = append(disks, &wire.Disk{Dir: []byte(d.dir), BytesUsed: d.used.Load(), BytesFree: d.free()})
		}
	}
	return disks
}
