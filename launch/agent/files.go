package agent

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
	"gridfield/launch/proc"
)

const (
	readOnly   os.FileMode = 0o400
	executable os.FileMode = 0o500
	// sharedReplica is the mode of one that another account has been given.
	sharedReplica os.FileMode = 0o444
)

// share lets anyone who can reach a file of the daemon's read and run it as the daemon can. Directories keep others out.
func share(name string) error {
	info, err := os.Stat(name)
	if err != nil || info.Mode()&0o005 == info.Mode()&executable>>6 {
		return err
	}
	rights := info.Mode() & executable
	return os.Chmod(name, info.Mode().Perm()|rights>>3|rights>>6)
}

const newFile = os.O_WRONLY | os.O_CREATE | os.O_EXCL

func writeNew(owner *proc.Account, name string, content []byte, mode os.FileMode) error {
	file, err := owner.OpenFile(name, newFile, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// writeFile makes a scratch file of that size from source, and returns what to check it against later.
func (a *Agent) writeFile(name string, mode os.FileMode, size int64, source func(io.Writer) error) (*wire.Fragment, error) {
	return a.writeFileAs(nil, name, mode, size, source)
}

func (a *Agent) writeFileAs(owner *proc.Account, name string, mode os.FileMode, size int64, source func(io.Writer) error) (*wire.Fragment, error) {
	if err := a.cache.makeRoom(size); err != nil {
		return nil, err
	}
	file, err := owner.OpenFile(name, newFile, mode)
	if err != nil {
		return nil, err
	}
	var sums blocks.Summer
	if err := errors.Join(source(io.MultiWriter(file, &sums)), file.Close()); err != nil {
		_ = owner.Do(func() error { return os.Remove(name) })
		return nil, err
	}
	return &wire.Fragment{Size: size, Checksum: sums.Checksum()}, nil
}

// sameFile reports whether a local file is executable and has the fragment's bytes.
func sameFile(reader *proc.Account, name string, fragment *wire.Fragment) bool {
	if reader.Do(func() error { return proc.MayExecute(name) }) != nil {
		return false
	}
	file, err := reader.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() != fragment.Size {
		return false
	}
	digest := blocks.NewDigest()
	return blocks.Each(file, digest.Add) == nil && bytes.Equal(digest.Fragment(nil).Sha256, fragment.Sha256)
}

// unpack extracts directories and regular files, none of them outside dir.
func unpack(archive io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for files := tar.NewReader(archive); ; {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err == nil && header.Typeflag == tar.TypeDir:
			err = root.MkdirAll(header.Name, 0o755)
		case err == nil:
			err = unpackFile(root, header, files)
		}
		if err != nil {
			return err
		}
	}
}

func unpackFile(root *os.Root, header *tar.Header, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(header.Name), 0o755); err != nil {
		return err
	}
	file, err := root.OpenFile(header.Name, newFile, header.FileInfo().Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), root.Chtimes(header.Name, header.ModTime, header.ModTime))
}

// freeze keeps one task from replacing the files that others read, as sed -i would.
func freeze(tree string) error {
	return filepath.WalkDir(tree, func(p string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return ignoreMissing(err)
		}
		return os.Chmod(p, executable)
	})
}

// ignoreMissing allows for a job that had nothing to fetch.
func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// empty removes all that is in a directory.
func empty(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, removeAll(filepath.Join(dir, entry.Name())))
	}
	return err
}

// removeAll also removes directories that a task made read-only.
func removeAll(name string) error {
	// Root needs no chmod, which could follow a symbolic link.
	if err := os.RemoveAll(name); err == nil || os.Geteuid() == 0 {
		return err
	}
	_ = filepath.WalkDir(name, func(p string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(p, 0o700)
		}
		return nil
	})
	return os.RemoveAll(name)
}
