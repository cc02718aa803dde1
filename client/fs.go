package client

import (
	"context"
	"io"
	"io/fs"
	"path"
	"time"

	"gridfield/internal/wire"
)

// Info returns the entry as the standard library describes files. Its Sys is the Entry.
func (e Entry) Info() fs.FileInfo { return fileInfo{e, path.Base(e.Path)} }

type fileInfo struct {
	entry Entry
	name  string
}

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Size() int64        { return i.entry.Size }
func (i fileInfo) Mode() fs.FileMode  { return i.entry.Mode }
func (i fileInfo) ModTime() time.Time { return i.entry.Modified }
func (i fileInfo) IsDir() bool        { return i.entry.IsDir() }
func (i fileInfo) Sys() any           { return i.entry }

// Stat implements fs.File.
func (f *File) Stat() (fs.FileInfo, error) { return f.Info(), nil }

// FS returns the tree at root as a filesystem, for as long as ctx lasts. It implements fs.StatFS,
// fs.ReadDirFS and fs.ReadLinkFS, and its regular files are *File. As with os.DirFS, a link can lead out of it.
func (c *Client) FS(ctx context.Context, root string) fs.FS { return clusterFS{ctx, c, root} }

type clusterFS struct {
	ctx    context.Context
	client *Client
	root   string
}

// within calls do with the cluster path of a name, and words its failure as io/fs wants.
func within[T any](fsys clusterFS, op, name string, do func(p string) (T, error)) (value T, err error) {
	root, err := fsys.client.Abs(fsys.root)
	if !fs.ValidPath(name) {
		err = fs.ErrInvalid
	}
	if err == nil {
		value, err = do(path.Join(root, name))
	}
	if err != nil {
		var none T
		return none, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return value, nil
}

func (fsys clusterFS) Open(name string) (fs.File, error) {
	return within(fsys, "open", name, func(p string) (fs.File, error) {
		file, err := fsys.client.Open(fsys.ctx, p)
		if !wire.IsKind(err, wire.Fault_IS_DIR) {
			return file, err
		}
		info, err := fsys.Stat(name)
		return &dir{fsys: fsys, name: name, info: info}, err
	})
}

func (fsys clusterFS) Stat(name string) (fs.FileInfo, error) {
	return fsys.describe("stat", name, fsys.client.Stat)
}

func (fsys clusterFS) Lstat(name string) (fs.FileInfo, error) {
	return fsys.describe("lstat", name, fsys.client.Lstat)
}

func (fsys clusterFS) describe(op, name string, stat func(context.Context, string) (Entry, error)) (fs.FileInfo, error) {
	return within(fsys, op, name, func(p string) (fs.FileInfo, error) {
		entry, err := stat(fsys.ctx, p)
		return fileInfo{entry, path.Base(name)}, err
	})
}

func (fsys clusterFS) ReadLink(name string) (string, error) {
	return within(fsys, "readlink", name, func(p string) (string, error) {
		entry, err := fsys.client.Lstat(fsys.ctx, p)
		if err == nil && !entry.IsSymlink() {
			err = fs.ErrInvalid
		}
		return entry.Target, err
	})
}

func (fsys clusterFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return within(fsys, "readdir", name, func(p string) (entries []fs.DirEntry, _ error) {
		for entry, err := range fsys.client.List(fsys.ctx, p) {
			if err != nil {
				return nil, err
			}
			entries = append(entries, fs.FileInfoToDirEntry(entry.Info()))
		}
		return entries, nil
	})
}

// dir is an open directory. It is listed when it is first read.
type dir struct {
	fsys   clusterFS
	name   string
	info   fs.FileInfo
	listed bool
	left   []fs.DirEntry
}

func (d *dir) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *dir) Close() error               { return nil }

func (d *dir) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.name, Err: ErrIsDir}
}

func (d *dir) ReadDir(n int) (entries []fs.DirEntry, err error) {
	if !d.listed {
		if d.left, err = d.fsys.ReadDir(d.name); err != nil {
			return nil, err
		}
	}
	if d.listed = true; n <= 0 {
		n = len(d.left)
	} else if len(d.left) == 0 {
		return nil, io.EOF
	}
	entries, d.left = d.left[:min(n, len(d.left))], d.left[min(n, len(d.left)):]
	return entries, nil
}
