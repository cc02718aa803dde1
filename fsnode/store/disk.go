package store

import (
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

// Reserve returns what data leaves free of a disk of that size.
func Reserve(size int64) int64 { return min(size/20, maxReserve) }

// disk is one directory of replicas.
type disk struct {
	dir, fragments, sums, incoming string
	// takesNew is not set for the node's own directory if it has been given others.
	takesNew bool
	// blank is set if it had no replica when it was opened.
	blank bool
	used  atomic.Int64
	// trouble is why it is out of service. It stays so until the store is opened again.
	trouble atomic.Pointer[error]
}

func newDisk(dir string) *disk {
	return &disk{dir: dir, fragments: filepath.Join(dir, "fragments"), sums: filepath.Join(dir, "sums"), incoming: filepath.Join(dir, "incoming")}
}

func (d *disk) path(id []byte) string     { return filepath.Join(d.fragments, hex.EncodeToString(id)) }
func (d *disk) sumsPath(id []byte) string { return filepath.Join(d.sums, hex.EncodeToString(id)) }

// The marker holds the ID of the store that the disk belongs to.
func (d *disk) markerPath() string { return filepath.Join(d.fragments, "disk-v1") }

func (d *disk) owner() (string, error) {
	id, err := os.ReadFile(d.markerPath())
	return string(id), err
}

// open readies the disk for the store with that ID, which it must belong to unless it has no marker.
func (d *disk) open(sync syncer, id string) error {
	err := errors.Join(os.RemoveAll(d.incoming),
		os.MkdirAll(d.fragments, 0o700), os.MkdirAll(d.sums, 0o700), os.MkdirAll(d.incoming, 0o700))
	if err != nil {
		return err
	}
	if _, err = d.owner(); errors.Is(err, fs.ErrNotExist) {
		err = d.writeWhole(sync, d.markerPath(), []byte(id))
	}
	if err != nil {
		return err
	}
	// Even if the marker was there: whoever made it may have died before syncing it.
	if err := errors.Join(sync.dir(d.fragments), syncAncestors(sync, d.fragments)); err != nil {
		return err
	}
	ids, err := listIDs(d.fragments)
	d.blank = len(ids) == 0
	for _, id := range ids {
		d.used.Add(d.size(id))
	}
	return err
}

// writeWhole names a file only once its bytes are durable, so that it is whole or absent.
func (d *disk) writeWhole(sync syncer, path string, text []byte) error {
	file, err := os.CreateTemp(d.incoming, "")
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Chmod(0o400), sync.file(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (d *disk) has(id []byte) bool {
	var info unix.Stat_t
	return unix.Lstat(d.path(id), &info) == nil
}

func (d *disk) size(id []byte) int64 {
	if info, err := os.Stat(d.path(id)); err == nil {
		return info.Size()
	}
	return 0
}

func (d *disk) remove(id []byte) error {
	size := d.size(id)
	if err := os.RemoveAll(d.sumsPath(id)); err != nil {
		return err
	}
	err := os.Remove(d.path(id))
	if err == nil {
		d.used.Add(-size)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (d *disk) free() int64 {
	var space unix.Statfs_t
	if unix.Statfs(d.dir, &space) != nil {
		return 0
	}
	return max(0, int64(space.Bavail)*space.Frsize-Reserve(int64(space.Blocks)*space.Frsize))
}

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
