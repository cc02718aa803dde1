package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// syncer is every way in which the store makes something durable. Tests put in a disk that forgets the rest.
type syncer interface {
	// file syncs a file's bytes, but not its name.
	file(*os.File) error
	// dir syncs the names in a directory, but not what they name.
	dir(path string) error
	// filesystem syncs everything on the filesystem that holds dir.
	filesystem(dir *os.File) error
}

type kernel struct{}

func (kernel) file(file *os.File) error      { return file.Sync() }
func (kernel) dir(path string) error         { return syncDir(path) }
func (kernel) filesystem(dir *os.File) error { return unix.Syncfs(int(dir.Fd())) }

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// syncAncestors syncs the names that lead to path, as far up as its filesystem goes.
// Syncing the whole filesystem would make a start wait for other programs' writes.
func syncAncestors(sync syncer, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	for parent := filepath.Dir(path); parent != path; path, parent = parent, filepath.Dir(parent) {
		var below, above unix.Stat_t
		if err := errors.Join(unix.Stat(path, &below), unix.Stat(parent, &above)); err != nil || below.Dev != above.Dev {
			return err
		}
		// A directory that may only be passed through cannot be synced, and the store did not make it.
		if err := sync.dir(parent); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}
