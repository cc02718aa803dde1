package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gridfield/internal/ahead"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// GetFiles copies files and trees to this machine. A file that exists is replaced in one step.
// Nothing is written outside a tree's destination, whatever links are there or come with it.
func (c *Client) GetFiles(ctx context.Context, transfers []Transfer, tree TreeOptions) (TreeResult, error) {
	d := &download{roots: map[string]*os.Root{}}
	result, err := c.copyAll(ctx, tree, func(t *copying) error {
		d.copying = t
		d.files.send = func(files []remoteFile) error {
			t.work.Go(func() error { return d.fetch(files) })
			return t.ctx.Err()
		}
		taken := map[string]string{}
		walk := func(transfer Transfer) iter.Seq2[Entry, error] { return c.Walk(t.ctx, transfer.From) }
		for transfer, entries := range ahead.Listings(transfers, walk) {
			if err := t.tolerate(d.add(transfer, entries, taken)); err != nil {
				return err
			}
		}
		return d.files.flush()
	})
	for _, dir := range slices.Backward(d.readOnly) {
		err = cmp.Or(err, dir.root.Chmod(dir.name, dir.Mode.Perm()&0o755))
	}
	for _, root := range d.roots {
		root.Close()
	}
	return result, err
}

type download struct {
	*copying
	files gatherer[remoteFile]
	roots map[string]*os.Root
	// readOnly directories get their modes once they are filled.
	readOnly []remoteFile
}

// remoteFile is an entry, and its local name within a root.
type remoteFile struct {
	Entry
	root *os.Root
	name string
}

func (d *download) root(dir string) (root *os.Root, err error) {
	if root = d.roots[dir]; root == nil {
		if root, err = os.OpenRoot(dir); err == nil {
			d.roots[dir] = root
		}
	}
	return root, err
}

func (d *download) add(transfer Transfer, entries iter.Seq2[Entry, error], taken map[string]string) error {
	var top remoteFile
	var skipped string
	for entry, err := range entries {
		switch {
		case skipped != "" && strings.HasPrefix(entry.Path+"/", skipped):
		case err != nil && top.root == nil:
			return err
		case err != nil:
		case !d.see(entry.Path, entry.Size):
			skipped = strings.TrimSuffix(entry.Path, "/") + "/"
		case top.root == nil:
			if top, err = d.addTop(entry, transfer.To, taken); err != nil {
				return err
			}
		default:
			f := remoteFile{entry, top.root, strings.TrimPrefix(strings.TrimPrefix(entry.Path, top.Path), "/")}
			if err = d.addBeneath(f); err != nil && entry.IsDir() {
				skipped = entry.Path + "/"
			}
		}
		if err := d.tolerate(err); err != nil {
			return err
		}
	}
	return nil
}

// addTop follows a local link, as the user named it.
func (d *download) addTop(entry Entry, to string, taken map[string]string) (top remoteFile, err error) {
	if target, err := filepath.EvalSymlinks(to); err == nil {
		to = target
	}
	earlier, clash := taken[to]
	switch taken[to] = entry.Path; {
	case entry.IsDir() && !d.Recursive:
		return top, fmt.Errorf("%s: %w; copy it with -r", names.Quote(entry.Path), ErrIsDir)
	case entry.IsDir():
		made := os.Mkdir(to, entry.Mode.Perm()|0o700)
		root, err := d.root(to)
		if top = (remoteFile{entry, root, "."}); err != nil {
			return top, cmp.Or(made, err)
		} else if made == nil {
			d.noteMode(top)
		}
		return top, nil
	case clash:
		return top, fmt.Errorf("%s: not copied, since it would replace %s as %s", names.Quote(entry.Path), names.Quote(earlier), names.Quote(to))
	}
	root, err := d.root(filepath.Dir(to))
	if top = (remoteFile{entry, root, filepath.Base(to)}); err != nil {
		return top, err
	}
	return top, d.files.add(top, entry.Size)
}

func (d *download) noteMode(dir remoteFile) {
	if dir.Mode&0o700 != 0o700 {
		d.readOnly = append(d.readOnly, dir)
	}
}

func (d *download) addBeneath(f remoteFile) error {
	switch {
	case f.IsDir():
		err := f.root.Mkdir(f.name, f.Mode.Perm()|0o700)
		if err == nil {
			d.noteMode(f)
		} else if info, _ := f.root.Lstat(f.name); info != nil && info.IsDir() {
			return nil
		}
		return f.about(err)
	case f.IsSymlink():
		temporary := f.temporary()
		return f.about(cmp.Or(f.root.Symlink(f.Target, temporary), f.replaceWith(temporary)))
	default:
		return d.files.add(f, f.Size)
	}
}

func (d *download) fetch(files []remoteFile) error {
	opened, err := d.client.openAll(d.ctx, d.lease, convert(files, func(f remoteFile) string { return f.Path }), false)
	var small, large []int
	for i, o := range opened {
		switch {
		case o.err != nil:
			err = cmp.Or(err, d.tolerate(o.err))
		case d.Update && files[i].matches(d.ctx, o.File):
			d.skipped(o.Size)
		case o.isSmall():
			small = append(small, i)
		default:
			large = append(large, i)
		}
	}
	if err == nil && small != nil {
		fragments := convert(small, func(i int) *wire.Fragment { return opened[i].only })
		for _, j := range d.client.fragments.ReadBatch(d.ctx, opened[small[0]].all, fragments, func(j int, data []byte) {
			d.advance(int64(len(data)))
			err = cmp.Or(err, d.save(files[small[j]], opened[small[j]].Entry, true, func(out *os.File) error {
				_, err := out.Write(data)
				return err
			}))
		}) {
			large = append(large, small[j])
		}
	}
	for _, i := range large {
		if err = cmp.Or(err, d.ctx.Err()); err == nil {
			err = d.save(files[i], opened[i].Entry, false, func(out *os.File) error { return opened[i].CopyAt(d.ctx, reporting{out, d.copying}) })
		}
	}
	return err
}

func (d *download) save(f remoteFile, version Entry, atHand bool, fill func(*os.File) error) error {
	f.Entry = version
	err := f.write(atHand, d.timeOf(f.Modified), fill)
	if err == nil {
		d.copied(f.name, PutResult{Size: f.Size})
	}
	return d.tolerate(f.about(err))
}

type reporting struct {
	file *os.File
	tree *copying
}

func (r reporting) WriteAt(p []byte, offset int64) (int, error) {
	r.tree.advance(int64(len(p)))
	return r.file.WriteAt(p, offset)
}

func (f remoteFile) matches(ctx context.Context, stored *File) bool {
	if info, err := f.root.Lstat(f.name); err != nil || !info.Mode().IsRegular() || info.Size() != stored.Size {
		return false
	}
	file, err := f.root.Open(f.name)
	if err != nil {
		return false
	}
	defer file.Close()
	same, err := stored.Matches(ctx, file)
	return same && err == nil
}

func (f remoteFile) temporary() string { return path.Join(path.Dir(f.name), ".gf"+rand.Text()) }

func (f remoteFile) replaceWith(temporary string) error {
	err := f.root.Rename(temporary, f.name)
	if err != nil {
		_ = f.root.Remove(temporary)
	}
	return err
}

// write fills a temporary file and renames it, unless the file is new and its bytes are at hand.
func (f remoteFile) write(atHand bool, modified time.Time, fill func(*os.File) error) (err error) {
	const create = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	var out *os.File
	var old fs.FileInfo
	name := f.name
	if atHand {
		out, err = f.root.OpenFile(name, create, f.Mode.Perm())
	}
	if !atHand || errors.Is(err, fs.ErrExist) {
		old, _ = f.root.Lstat(name)
		name = f.temporary()
		out, err = f.root.OpenFile(name, create, f.Mode.Perm())
	}
	if err != nil {
		return err
	}
	replaces := old != nil && old.Mode().IsRegular()
	if replaces {
		err = out.Chmod(old.Mode().Perm())
	}
	if err = cmp.Or(err, fill(out)); err == nil && replaces && !atHand {
		err = out.Sync()
	}
	if err = cmp.Or(err, out.Close()); err == nil && !modified.IsZero() {
		err = f.root.Chtimes(name, modified, modified)
	}
	if err != nil {
		_ = f.root.Remove(name)
	} else if name != f.name {
		err = f.replaceWith(name)
	}
	return err
}

// about names the user's file in an error that names its temporary stand-in.
func (f remoteFile) about(err error) error {
	if local, ok := errors.AsType[*fs.PathError](err); ok {
		err = local.Err
	} else if link, ok := errors.AsType[*os.LinkError](err); ok {
		err = link.Err
	} else {
		return err
	}
	return &fs.PathError{Op: "write", Path: filepath.Join(f.root.Name(), f.name), Err: err}
}
