package store

import (
	"bytes"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

// syncKind tells the store's syncs apart, by what each is for.
type syncKind string

const (
	syncOfMarker     syncKind = "marker"
	syncOfReplica    syncKind = "replica"
	syncOfFragments  syncKind = "fragments"
	syncOfAncestor   syncKind = "ancestor"
	syncOfFilesystem syncKind = "filesystem"
)

// inode is what is known to be durable of a file or a directory.
type inode struct {
	// handle stays open, so that the bytes outlive their last name and the number is not used again.
	handle *os.File
	isDir  bool
	synced []byte
	// names lists all that each name may be after a cut: first what was synced, then what it has been since.
	// Nil stands for absent.
	names map[string][]*inode
}

// forgetfulDisk is a syncer that watches a real directory, and can say what a power cut would leave of it.
// It promises no more than POSIX does: no sync implies another, and unsynced changes land in any order.
type forgetfulDisk struct {
	t      *testing.T
	root   string
	inodes map[uint64]*inode
	// ignored syncs succeed and do nothing.
	ignored syncKind
	// intercept comes before each sync, and may fail it.
	intercept func() error
}

// watchDisk takes all that is under root to be durable. The caller must close the disk.
func watchDisk(t *testing.T, root string, ignored syncKind, intercept func() error) *forgetfulDisk {
	d := &forgetfulDisk{t: t, root: root, inodes: map[uint64]*inode{}, ignored: ignored, intercept: intercept}
	d.observe(root)
	d.persistAll()
	return d
}

func (d *forgetfulDisk) close() {
	for _, n := range d.inodes {
		n.handle.Close()
	}
	must(d.t, os.RemoveAll(d.root))
}

func (d *forgetfulDisk) file(file *os.File) error {
	kind := syncOfReplica
	if markers, _ := filepath.Glob(filepath.Join(file.Name(), "../../fragments/disk-*")); len(markers) == 0 {
		kind = syncOfMarker
	}
	return d.sync(kind, func() { d.persist(d.observe(file.Name())) })
}

func (d *forgetfulDisk) dir(path string) error {
	if len(path) < len(d.root) {
		return nil
	}
	kind := syncOfAncestor
	if filepath.Base(path) == "fragments" {
		kind = syncOfFragments
	}
	return d.sync(kind, func() { d.persist(d.observe(path)) })
}

func (d *forgetfulDisk) filesystem(*os.File) error { return d.sync(syncOfFilesystem, d.persistAll) }

func (d *forgetfulDisk) sync(kind syncKind, persist func()) error {
	d.observe(d.root)
	err := d.intercept()
	if err == nil && kind != d.ignored {
		persist()
	}
	return err
}

// observe notes what the names under path are now.
func (d *forgetfulDisk) observe(path string) *inode {
	info, err := os.Stat(path)
	must(d.t, err)
	number := info.Sys().(*syscall.Stat_t).Ino
	n := d.inodes[number]
	if n == nil {
		n = &inode{isDir: info.IsDir(), names: map[string][]*inode{}}
		n.handle, err = os.Open(path)
		must(d.t, err)
		d.inodes[number] = n
	}
	if !n.isDir {
		return n
	}
	entries, err := os.ReadDir(path)
	must(d.t, err)
	now := map[string]*inode{}
	for _, entry := range entries {
		name := entry.Name()
		if now[name] = d.observe(filepath.Join(path, name)); n.names[name] == nil {
			n.names[name] = []*inode{nil}
		}
	}
	for name, past := range n.names {
		if past[len(past)-1] != now[name] {
			n.names[name] = append(past, now[name])
		}
	}
	return n
}

func (d *forgetfulDisk) persist(n *inode) {
	if !n.isDir {
		n.synced = d.cached(n)
	}
	for name, past := range n.names {
		n.names[name] = past[len(past)-1:]
	}
}

func (d *forgetfulDisk) persistAll() {
	for _, n := range d.inodes {
		d.persist(n)
	}
}

// cached returns a file's bytes as the page cache has them.
func (d *forgetfulDisk) cached(n *inode) []byte {
	info, err := n.handle.Stat()
	must(d.t, err)
	data := make([]byte, info.Size())
	_, err = io.ReadFull(io.NewSectionReader(n.handle, 0, info.Size()), data)
	must(d.t, err)
	return data
}

// cut makes, at path, one of the trees that a power cut could leave now.
func (d *forgetfulDisk) cut(path string, luck *rand.Rand) { d.salvage(d.observe(d.root), path, luck) }

func (d *forgetfulDisk) salvage(n *inode, path string, luck *rand.Rand) {
	if !n.isDir {
		must(d.t, os.WriteFile(path, tear(n.synced, d.cached(n), luck), 0o600))
		return
	}
	must(d.t, os.Mkdir(path, 0o700))
	for _, name := range slices.Sorted(maps.Keys(n.names)) {
		if child := n.names[name][luck.IntN(len(n.names[name]))]; child != nil {
			d.salvage(child, filepath.Join(path, name), luck)
		}
	}
}

// tear returns a file with its unsynced bytes lost, cut short, zeroed or kept.
func tear(synced, cached []byte, luck *rand.Rand) []byte {
	if bytes.Equal(synced, cached) {
		return synced
	}
	safe := 0
	if bytes.HasPrefix(cached, synced) {
		safe = len(synced)
	}
	at := safe + luck.IntN(len(cached)-safe+1)
	switch luck.IntN(5) {
	case 0:
		return synced
	case 1:
		return cached[:at]
	case 2:
		clear(cached[safe:at])
	case 3:
		clear(cached[at:])
	}
	return cached
}
