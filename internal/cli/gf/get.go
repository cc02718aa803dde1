package gf

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

func cat(c *call) error { return c.print(c.Args().Slice()) }

func (c *call) print(patterns []string) error {
	only, err := parsed(c.Context, "I", cli.ParseList)
	if err != nil {
		return err
	}
	return c.eachMatch(patterns, func(entry client.Entry) error {
		return c.withFile(entry, func(file *client.File) error {
			return unlessInterrupted(c.ctx, func() error { return c.copy(file, only, os.Stdout) })
		})
	})
}

func (c *call) copy(file *client.File, only []client.Range, w io.Writer) error {
	if only == nil {
		return file.Copy(c.ctx, w)
	}
	// Nothing is written if any is past the end.
	for _, r := range only {
		if int(r.Last) >= file.Fragments {
			return file.CopyFragment(c.ctx, w, int(r.Last))
		}
	}
	for _, r := range only {
		for index := r.First; index <= r.Last; index++ {
			if err := file.CopyFragment(c.ctx, w, int(index)); err != nil {
				return err
			}
		}
	}
	return nil
}

func get(c *call) error {
	sources, target := c.Args().Slice(), "."
	if len(sources) > 1 {
		sources, target = sources[:len(sources)-1], sources[len(sources)-1]
	}
	if target == "-" {
		return c.print(sources)
	}
	only, err := parsed(c.Context, "I", cli.ParseList)
	if err != nil {
		return err
	}
	var matches []client.Entry
	err = c.eachMatch(sources, func(entry client.Entry) error {
		matches = append(matches, entry)
		return nil
	})
	if err != nil {
		return err
	}
	existing, err := os.Stat(target)
	intoDir := err == nil && existing.IsDir()
	if !intoDir && (len(matches) > 1 || len(sources) > 1 || strings.HasSuffix(target, "/")) {
		return fmt.Errorf("%s: no such local directory", names.Quote(target))
	}
	written := map[string]string{}
	for _, entry := range matches {
		destination := target
		if intoDir {
			destination = strings.TrimSuffix(target, "/") + "/" + path.Base(entry.Path)
		}
		if earlier, taken := written[destination]; taken {
			err = fmt.Errorf("%s: not copied, since it would replace %s as %s", names.Quote(entry.Path), names.Quote(earlier), names.Quote(destination))
		} else {
			written[destination] = entry.Path
			err = c.withFile(entry, func(file *client.File) error { return c.save(file, only, destination) })
		}
		if err := c.tolerate(err); err != nil {
			return err
		}
	}
	return nil
}

// save replaces a regular file in one step. A device or a pipe is written to as it is.
func (c *call) save(file *client.File, only []client.Range, destination string) error {
	if info, err := os.Stat(destination); err == nil && (!info.Mode().IsRegular() || namesDescriptor(destination)) {
		return unlessInterrupted(c.ctx, func() error {
			if stdout, err := os.Stdout.Stat(); err == nil && os.SameFile(info, stdout) {
				return c.copy(file, only, os.Stdout)
			}
			out, err := os.OpenFile(destination, os.O_WRONLY|os.O_APPEND, 0)
			if err != nil {
				return err
			}
			return errors.Join(c.copy(file, only, out), out.Close())
		})
	}
	if target, err := filepath.EvalSymlinks(destination); err == nil {
		destination = target
	}
	pending, err := renameio.NewPendingFile(destination,
		renameio.WithTempDir(filepath.Dir(destination)), renameio.WithPermissions(file.Mode.Perm()), renameio.WithExistingPermissions())
	if err != nil {
		return about(destination, err)
	}
	defer func() { _ = pending.Cleanup() }()
	meter := newMeter(file.Path, file.Size)
	defer meter.Close()
	if only == nil {
		err = file.CopyAt(c.ctx, metered{pending.File, meter})
	} else {
		err = c.copy(file, only, pending)
	}
	if err == nil {
		err = pending.CloseAtomicallyReplace()
	}
	return about(destination, err)
}

func namesDescriptor(name string) bool {
	return slices.ContainsFunc([]string{"/dev/std", "/dev/fd/", "/proc/"}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// about names the user's file in an error that names its temporary stand-in.
func about(destination string, err error) error {
	if local, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: local.Op, Path: destination, Err: local.Err}
	}
	return err
}

type metered struct {
	file  *os.File
	meter *meter
}

func (m metered) WriteAt(p []byte, offset int64) (int, error) {
	m.meter.add(int64(len(p)))
	return m.file.WriteAt(p, offset)
}
