package gfarm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

func mkdir(c *call) error {
	// A batch does not say which operand a refusal is for.
	if dir := c.operands[0]; len(c.operands) == 1 && !c.has("p") {
		return asTyped(dir, c.Cluster.Mkdir(c.Ctx, remote(dir), 0o755))
	}
	return c.Batch(func(b *client.Batch) error {
		create := b.Mkdir
		if c.has("p") {
			create = b.MkdirAll
		}
		return c.EachOperand(c.operands, func(dir string) error { return create(c.Ctx, remote(dir), 0o755) })
	})
}

func rmdir(c *call) error {
	return c.Batch(func(b *client.Batch) error {
		return c.EachOperand(c.operands, func(dir string) error { return b.RemoveDir(c.Ctx, remote(dir)) })
	})
}

func rm(c *call) error {
	if c.has("f") {
		c.hush = func(err error) bool { return errors.Is(err, fs.ErrNotExist) }
	}
	if c.has("DHNh") {
		return rmReplicas(c)
	}
	matches, err := c.expand(c.operands)
	if err != nil {
		return err
	}
	return c.Batch(func(b *client.Batch) error {
		return c.eachMatch(matches, false, func(m match, _ bool) error {
			switch {
			case names.EndsInDot(m.shown):
				return fmt.Errorf("%s: to remove %s, name it in full", names.Quote(m.shown), names.Quote(m.Path))
			case c.has("n") && (!m.IsDir() || c.has("rR")):
				return c.eachMatch([]match{m}, true, func(doomed match, _ bool) error {
					c.printf("%s\n", doomed.shown)
					return nil
				})
			case !m.IsDir():
				return b.Remove(c.Ctx, m.Path)
			case c.has("rR"):
				return cmp.Or(b.Flush(c.Ctx), c.Cluster.RemoveAll(c.Ctx, m.Path))
			default:
				return about(m.shown, client.ErrIsDir)
			}
		})
	})
}

func mv(c *call) error {
	return c.eachPair(func(b *client.Batch, from, to string) error { return b.Rename(c.Ctx, remote(from), to, client.Replace) })
}

func ln(c *call) error {
	return c.eachPair(func(b *client.Batch, from, to string) (err error) {
		if !c.has("s") {
			return b.Link(c.Ctx, remote(from), to, client.Refuse)
		}
		if names.HasScheme(from) {
			if from, err = c.Cluster.Abs(remote(from)); err != nil {
				return err
			}
		}
		return b.Symlink(c.Ctx, from, to, client.Refuse)
	})
}

// eachPair calls edit for each source of gfmv or gfln, with the path that it is to have.
func (c *call) eachPair(edit func(b *client.Batch, from, to string) error) error {
	sources, target := c.operands[:len(c.operands)-1], remote(c.operands[len(c.operands)-1])
	into, err := c.isDir(target)
	if err != nil {
		return err
	} else if !into && (len(sources) > 1 || client.NamesDir(target)) {
		return about(target, client.ErrNotDir)
	}
	taken := cli.Destinations{}
	return c.Batch(func(b *client.Batch) error {
		return c.EachOperand(sources, func(from string) error {
			if !into {
				return edit(b, from, target)
			}
			source, err := c.Cluster.Abs(remote(from))
			if err != nil {
				return err
			}
			to := join(target, path.Base(source))
			if err := taken.Claim(from, to); err != nil {
				return err
			}
			return edit(b, from, to)
		})
	})
}

// isDir takes a missing path for no directory.
func (c *call) isDir(name string) (bool, error) {
	e, err := c.Cluster.Stat(c.Ctx, name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, client.ErrLoop) {
		return false, nil
	}
	return e.IsDir(), err
}
