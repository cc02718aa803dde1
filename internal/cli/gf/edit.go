package gf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

func (c *call) editEach(edit func(b *client.Batch, operand string) error) error {
	return c.Batch(func(b *client.Batch) error {
		return c.EachOperand(c.Args().Slice(), func(operand string) error { return edit(b, operand) })
	})
}

func mkdir(c *call) error {
	mode := fs.FileMode(0o755)
	if change, err := parsed(c.Context, "mode", cli.ParseMode); err != nil {
		return err
	} else if change != nil {
		mode = change(mode | fs.ModeDir)
	}
	return c.editEach(func(b *client.Batch, operand string) error {
		if c.Bool("parents") {
			return b.MkdirAll(c.Ctx, operand, mode)
		}
		return b.Mkdir(c.Ctx, operand, mode)
	})
}

func rmdir(c *call) error {
	return c.Batch(func(b *client.Batch) error {
		return c.eachMatch(c.Args().Slice(), func(e client.Entry) error { return b.RemoveDir(c.Ctx, e.Path) })
	})
}

func rm(c *call) error {
	if c.Bool("force") {
		c.forgiven = fs.ErrNotExist
	}
	return c.editEach(func(b *client.Batch, operand string) error {
		return c.eachMatch([]string{operand}, func(e client.Entry) error {
			switch last := path.Base(strings.TrimPrefix(strings.TrimPrefix(operand, "gf:"), "gfarm:")); {
			case last == "." || last == "..":
				return fmt.Errorf("%s: to remove %s, name it in full", names.Quote(operand), names.Quote(e.Path))
			case !e.IsDir():
				return b.Remove(c.Ctx, e.Path)
			case c.Bool("recursive"):
				return cmp.Or(b.Flush(c.Ctx), c.Cluster.RemoveAll(c.Ctx, e.Path))
			case c.Bool("dir"):
				return b.RemoveDir(c.Ctx, e.Path)
			default:
				return fmt.Errorf("%s: is a directory; remove it with -r", names.Quote(e.Path))
			}
		})
	})
}

// target is the last operand of mv, cp or ln.
type target struct {
	path    string
	isDir   bool
	sources []string
	taken   map[string]string
}

func (c *call) target(stat func(string) (client.Entry, error)) (*target, error) {
	operands := c.Args().Slice()
	given := operands[len(operands)-1]
	t := &target{sources: operands[:len(operands)-1], taken: map[string]string{}}
	entry, err := stat(given)
	if t.isDir = entry.IsDir(); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, client.ErrLoop) {
		return nil, err
	}
	t.path, err = c.Cluster.Abs(given)
	return t, err
}

func (c *call) stat(name string) (client.Entry, error) { return c.Cluster.Stat(c.Ctx, name) }

// check refuses to give one name to several sources, or a directory's name to a file.
func (t *target) check(given string, sources []client.Entry) error {
	if !t.isDir && (len(sources) > 1 || len(t.sources) > 1 || len(sources) == 1 && !sources[0].IsDir() && client.NamesDir(given)) {
		return fmt.Errorf("%s: no such directory", names.Quote(t.path))
	}
	return nil
}

func (t *target) nameFor(source string) (string, error) {
	to := t.path
	if t.isDir {
		to = path.Join(to, path.Base(source))
	}
	if earlier, taken := t.taken[to]; taken {
		return "", fmt.Errorf("%s: left alone, since it would replace %s as %s", names.Quote(source), names.Quote(earlier), names.Quote(to))
	}
	t.taken[to] = source
	return to, nil
}

func (c *call) matches(patterns []string) (all []client.Entry, err error) {
	err = c.eachMatch(patterns, func(e client.Entry) error {
		all = append(all, e)
		return nil
	})
	return all, err
}

// eachPair calls edit for each source of mv, cp or ln, with the path that it is to have.
func (c *call) eachPair(t *target, sources []client.Entry, edit func(b *client.Batch, from client.Entry, to string) error) error {
	if err := t.check(c.Args().Get(c.NArg()-1), sources); err != nil {
		return err
	}
	return c.Batch(func(b *client.Batch) error {
		for _, from := range sources {
			to, err := t.nameFor(from.Path)
			if err == nil {
				err = edit(b, from, to)
			}
			if err := c.Tolerate(err); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *call) moveOrCopy(edit func(b *client.Batch, from client.Entry, to string, existing client.Existing) error) error {
	t, err := c.target(c.stat)
	if err != nil {
		return err
	}
	sources, err := c.matches(t.sources)
	if err != nil {
		return err
	}
	existing := client.Replace
	if c.Bool("no-clobber") {
		existing, c.forgiven = client.Refuse, fs.ErrExist
	}
	if len(t.sources) == 1 && len(sources) == 1 && strings.HasSuffix(t.sources[0], "/.") && c.Command.Name == "cp" {
		// As on Unix, DIR/. stands for what it holds.
		t.isDir = false
	}
	return c.eachPair(t, sources, func(b *client.Batch, from client.Entry, to string) error { return edit(b, from, to, existing) })
}

func mv(c *call) error {
	return c.moveOrCopy(func(b *client.Batch, from client.Entry, to string, existing client.Existing) error {
		return b.Rename(c.Ctx, from.Path, to, existing)
	})
}

func cp(c *call) error {
	recursive := c.Bool("recursive") || c.Bool("archive")
	return c.moveOrCopy(func(b *client.Batch, from client.Entry, to string, existing client.Existing) error {
		options := client.CopyOptions{Existing: existing, Preserve: c.Bool("preserve") || c.Bool("archive")}
		switch {
		case !recursive && from.IsDir():
			return fmt.Errorf("%s: is a directory; copy it with -r", names.Quote(from.Path))
		case !recursive:
			return b.Copy(c.Ctx, from.Path, to, options)
		case from.IsDir() && strings.HasPrefix(to+"/", strings.TrimSuffix(from.Path, "/")+"/"):
			return fmt.Errorf("%s: a directory cannot be copied into itself", names.Quote(from.Path))
		default:
			return c.copyTree(b, from, to, options)
		}
	})
}

func (c *call) copyTree(b *client.Batch, top client.Entry, to string, options client.CopyOptions) error {
	var readOnly []client.Entry
	err := c.beneath(top, func(e client.Entry) error {
		from := e.Path
		switch e.Path = to + strings.TrimPrefix(from, top.Path); {
		case e.IsSymlink():
			return b.Symlink(c.Ctx, e.Target, e.Path, options.Existing)
		case !e.IsDir():
			return b.Copy(c.Ctx, from, e.Path, options)
		case e.Mode&0o700 != 0o700:
			readOnly = append(readOnly, e)
		}
		return b.MkdirAll(c.Ctx, e.Path, e.Mode|0o700)
	})
	for i := len(readOnly) - 1; i >= 0 && err == nil; i-- {
		err = b.Chmod(c.Ctx, readOnly[i].Path, readOnly[i].Mode)
	}
	return err
}

func ln(c *call) error {
	t, err := c.target(func(name string) (client.Entry, error) {
		if c.Bool("no-dereference") {
			return c.Cluster.Lstat(c.Ctx, name)
		}
		return c.stat(name)
	})
	if err != nil {
		return err
	}
	existing := client.Existing(c.Bool("force"))
	if !c.Bool("symbolic") {
		sources, err := c.matches(t.sources)
		if err != nil {
			return err
		}
		return c.eachPair(t, sources, func(b *client.Batch, from client.Entry, to string) error {
			return b.Link(c.Ctx, from.Path, to, existing)
		})
	}
	var targets []client.Entry
	for _, text := range t.sources {
		if strings.HasPrefix(text, "gf:") || strings.HasPrefix(text, "gfarm:") {
			if text, err = c.Cluster.Abs(text); err != nil {
				return err
			}
		}
		targets = append(targets, client.Entry{Path: text})
	}
	return c.eachPair(t, targets, func(b *client.Batch, from client.Entry, to string) error {
		return b.Symlink(c.Ctx, from.Path, to, existing)
	})
}
