package gf

import (
	"cmp"
	"fmt"
	"io/fs"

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
	mode := 0o755 &^ cli.Umask()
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
	return c.eachNamed(func(b *client.Batch, e client.Entry) error { return b.RemoveDir(c.Ctx, e.Path) })
}

func nameInFull(p string) error {
	return fmt.Errorf("%s: to move or remove it, name it in full, not by dots", names.Quote(p))
}

// eachNamed visits what is to be removed.
func (c *call) eachNamed(remove func(*client.Batch, client.Entry) error) error {
	operands := c.Args().Slice()
	return c.Batch(func(b *client.Batch) error {
		return c.EachMatch(operands, func(m cli.Match) error {
			if names.EndsInDot(operands[m.Operand]) {
				return nameInFull(m.Path)
			}
			return remove(b, m.Entry)
		})
	})
}

func rm(c *call) error {
	if c.Bool("force") {
		c.forgiven = fs.ErrNotExist
	} else if c.NArg() == 0 {
		return cli.Usagef("rm needs %s", c.Command.ArgsUsage)
	}
	return c.eachNamed(func(b *client.Batch, e client.Entry) error {
		switch {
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
}
