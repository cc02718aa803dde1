package mount

import (
	"context"
	"path"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"gridfield/client"
)

const (
	pageSize = 256
	// dots is how many rows come before the names: "." and "..".
	dots = 2
)

// listing is an open directory. It is read a page at a time, and an offset is a place in rows.
type listing struct {
	dir *node

	mu sync.Mutex
	// rows have been handed out, and so keep their places.
	rows []fuse.DirEntry
	// page has the entries of the rows from first on, and of those that are yet to come.
	page  client.DirPage
	first int
	asked time.Time
}

func (f *filesystem) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	dir := f.nodes.get(in.NodeId)
	code := f.confirm(dir)
	if code.Ok() {
		out.Fh = f.dirs.add(&listing{dir: dir})
	}
	return code
}

func (f *filesystem) ReleaseDir(in *fuse.ReleaseIn) { f.dirs.remove(in.Fh) }

// FsyncDir has nothing to do, since a change is durable when it returns.
func (f *filesystem) FsyncDir(<-chan struct{}, *fuse.FsyncIn) fuse.Status { return fuse.OK }

func (f *filesystem) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return f.list(in, func(_ *listing, _ int, row fuse.DirEntry) bool { return out.AddDirEntry(row) })
}

func (f *filesystem) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return f.list(in, func(l *listing, offset int, row fuse.DirEntry) bool {
		details := out.AddDirLookupEntry(row)
		// Without details the kernel looks the name up itself. Old ones would undo what this mount has changed since.
		if i := offset - l.first; details != nil && i >= 0 && i < len(l.page.Entries) && !f.nodes.changedSince(row.Ino, l.asked) {
			f.tell(slot{l.dir.handle, row.Name}, l.page.Entries[i], l.asked, true, details)
		}
		return details != nil
	})
}

// list passes rows to add until it has no room.
func (f *filesystem) list(in *fuse.ReadIn, add func(l *listing, offset int, row fuse.DirEntry) bool) fuse.Status {
	l := f.dirs.get(in.Fh)
	l.mu.Lock()
	defer l.mu.Unlock()
	if in.Offset == 0 || l.rows == nil {
		entry, _ := f.nodes.known(l.dir, 0)
		l.rows = []fuse.DirEntry{{Name: ".", Mode: syscall.S_IFDIR, Ino: entry.Inode}, {Name: "..", Mode: syscall.S_IFDIR, Ino: entry.Parent}}
		l.dropPage()
	} else if f.nodes.changedSince(l.dir.inode, l.asked) || time.Since(l.asked) > max(f.options.AttributeLife, time.Second) {
		l.dropPage()
	}
	for offset := int(in.Offset); ; offset++ {
		for offset >= len(l.rows) {
			// An error is kept for the next request if this one has rows, whose lookups have been counted.
			if more, code := f.extend(l); !more && offset > max(dots, int(in.Offset)) {
				return fuse.OK
			} else if !more {
				return code
			}
		}
		if !add(l, offset, l.rows[offset]) {
			return fuse.OK
		}
	}
}

func (l *listing) dropPage() { l.page, l.first = client.DirPage{More: true}, len(l.rows) }

// extend adds a row, if there is another.
func (f *filesystem) extend(l *listing) (bool, fuse.Status) {
	if len(l.rows) == l.first+len(l.page.Entries) && l.page.More {
		query := client.DirQuery{Count: pageSize}
		if len(l.rows) > dots {
			query.After = l.rows[len(l.rows)-1].Name
		}
		code := f.ask("readdir", func(ctx context.Context) error {
			asked := time.Now()
			page, err := f.cluster.ListPage(ctx, l.dir.path(), query)
			if err == nil {
				l.page, l.first, l.asked = page, len(l.rows), asked
			}
			return err
		})
		if !code.Ok() {
			// Linux says the same of a local directory that has been removed.
			return false, reword(code, syscall.ESTALE, syscall.ENOENT)
		}
	}
	if len(l.rows) == l.first+len(l.page.Entries) {
		return false, fuse.OK
	}
	entry := &l.page.Entries[len(l.rows)-l.first]
	l.rows = append(l.rows, fuse.DirEntry{Name: path.Base(entry.Path), Mode: kernelMode(entry.Mode), Ino: entry.Inode})
	return true, fuse.OK
}
