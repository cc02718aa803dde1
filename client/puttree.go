package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"
	"sync/atomic"

	"gridfield/internal/names"
)

// PutFiles stores local files and trees. Small files go many at a time, and each file appears whole.
// Every new file gets its source's mode.
func (c *Client) PutFiles(ctx context.Context, transfers []Transfer, tree TreeOptions, options PutOptions) (TreeResult, error) {
	if err := options.Check(); err != nil {
		return TreeResult{}, err
	}
	like, err := c.pattern(ctx, options.Like)
	if err != nil {
		return TreeResult{}, err
	}
	u := &upload{options: options, recipe: options.recipe(like)}
	result, err := c.copyAll(ctx, tree, func(t *copying) error {
		u.copying, u.edits, u.files.send = t, c.NewBatch(t.fail), u.dispatch
		taken := map[string]string{}
		for _, transfer := range transfers {
			if err := t.tolerate(u.addTop(transfer, taken)); err != nil {
				return err
			}
		}
		return cmp.Or(u.files.flush(), u.edits.Flush(t.ctx))
	})
	if u.edits != nil {
		err = cmp.Or(err, u.edits.CloseDirs(ctx))
	}
	return result, err
}

type upload struct {
	*copying
	options PutOptions
	// edits makes directories and links, ahead of the files in them.
	edits *Batch
	files gatherer[localFile]
	// small writes the batches of small files.
	small     *writer
	smallErr  error
	smallOnce sync.Once
	batches   atomic.Int64
	// recipe is that of the options.
	recipe uint64
}

type localFile struct {
	from, to string
	info     fs.FileInfo
	// withinTree is set for what the user did not name. It replaces a link at its destination.
	withinTree bool
}

func (u *upload) addTop(transfer Transfer, taken map[string]string) error {
	to, err := u.client.Abs(transfer.To)
	if err != nil {
		return err
	}
	info, err := os.Stat(transfer.From)
	if err != nil {
		return err
	}
	return u.add(localFile{from: transfer.From, to: to, info: info}, transfer.Derived, taken)
}

// add takes one entry. taken has the destinations of those beside it.
func (u *upload) add(f localFile, derived bool, taken map[string]string) error {
	if derived && u.options.Decompress && f.info.Mode().IsRegular() && innerName(f.to) != f.to && isCompressed(f.from) {
		f.to = innerName(f.to)
	}
	size := f.info.Size()
	if !f.info.Mode().IsRegular() {
		size = 0
	}
	if !u.see(f.from, size) {
		return nil
	}
	earlier, clash := taken[f.to]
	_, err := names.Split(f.to)
	switch taken[f.to] = f.from; {
	case err != nil:
		return err
	case clash && !f.info.IsDir():
		return fmt.Errorf("%s: not stored, since it would replace %s as %s", names.Quote(f.from), names.Quote(earlier), names.Quote(f.to))
	case f.info.IsDir():
		return u.addDir(f)
	case f.info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(f.from)
		if err != nil {
			return err
		}
		return u.edits.Symlink(u.ctx, target, f.to, Replace)
	case !f.info.Mode().IsRegular():
		return u.dispatch([]localFile{f})
	default:
		return u.files.add(f, size)
	}
}

func isCompressed(name string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, magicSize))
	return compressionOf(start) != ""
}

func (u *upload) addDir(dir localFile) error {
	if !u.Recursive {
		return fmt.Errorf("%s: is a directory; store it with -r", names.Quote(dir.from))
	}
	entries, err := os.ReadDir(dir.from)
	if err == nil {
		err = u.edits.OpenDir(u.ctx, dir.to, dir.info.Mode().Perm(), dir.withinTree)
	}
	taken := make(map[string]string, len(entries))
	for i := 0; err == nil && i < len(entries); i++ {
		f := localFile{from: dir.from + "/" + entries[i].Name(), to: path.Join(dir.to, entries[i].Name()), withinTree: true}
		if f.info, err = entries[i].Info(); err == nil && f.info.Mode()&(fs.ModeType&^fs.ModeDir&^fs.ModeSymlink) != 0 {
			err = fmt.Errorf("%s: not a regular file, a directory or a link", names.Quote(f.from))
		} else if err == nil {
			err = u.add(f, true, taken)
		}
		err = cmp.Or(u.tolerate(err), u.ctx.Err())
	}
	return err
}

func (u *upload) dispatch(files []localFile) error {
	if err := u.edits.Flush(u.ctx); err != nil {
		return err
	}
	u.work.Go(func() (err error) {
		if u.Update {
			if files, err = u.changed(files); err != nil {
				return err
			}
		}
		if len(files) > 1 && u.options.Like == "" {
			files, err = u.putSmall(files)
		}
		for _, f := range files {
			err = cmp.Or(err, u.ctx.Err())
			if err == nil {
				err = u.tolerate(u.putOne(f))
			}
		}
		return err
	})
	return nil
}

func (u *upload) optionsFor(f localFile) PutOptions {
	options := u.options
	options.replaceLink = f.withinTree
	if options.SourceName, options.Modified = f.from, u.timeOf(f.info.ModTime()); f.info.Mode().IsRegular() {
		options.Mode = f.info.Mode()
	}
	return options
}

func (u *upload) putOne(f localFile) error {
	file, err := os.Open(f.from)
	if err != nil {
		return err
	}
	defer file.Close()
	options := u.optionsFor(f)
	options.Progress, options.lease = u.advance, u.lease
	result, err := u.client.Put(u.ctx, f.to, file, options)
	if err == nil {
		u.copied(f.to, result)
	}
	return err
}

// changed returns the files whose destinations do not have the same bytes.
func (u *upload) changed(files []localFile) (changed []localFile, err error) {
	stored, err := u.client.openAll(u.ctx, u.lease, convert(files, func(f localFile) string { return f.to }), true)
	for i, old := range stored {
		f := files[i]
		shaped := u.recipe == 0 || u.recipe == old.recipe || old.Size == 0
		if old.err == nil && old.Mode.IsRegular() && shaped && f.info.Mode().IsRegular() && (old.Size == f.info.Size() || u.options.Decompress) && u.matches(f, old.File) {
			u.skipped(f.info.Size())
		} else {
			changed = append(changed, f)
		}
	}
	return changed, err
}

// matches leaves any failure for the put to report.
func (u *upload) matches(f localFile, stored *File) bool {
	file, err := os.Open(f.from)
	if err != nil {
		return false
	}
	defer file.Close()
	s, err := u.optionsFor(f).openSource(file)
	if err != nil {
		return false
	}
	defer s.Close()
	same, err := stored.Matches(u.ctx, s)
	return same && err == nil
}
