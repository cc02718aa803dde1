package gf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

// source is one match of an operand.
type source struct {
	client.Entry
	// contents is set if the operand stands for what the directory holds.
	contents bool
}

func (c *call) sources(patterns []string) (all []source, err error) {
	err = c.EachMatch(patterns, func(m cli.Match) error {
		all = append(all, source{m.Entry, names.EndsInDot(patterns[m.Operand])})
		return nil
	})
	return all, err
}

func (c *call) stat(name string) (client.Entry, error) { return c.Cluster.Stat(c.Ctx, name) }

func (c *call) allButLast() []string { return c.Args().Slice()[:c.NArg()-1] }

// target returns the last operand of mv, cp or ln, and whether it is a directory. If it is not, it must do for the sources.
func (c *call) target(sources []source) (target string, isDir bool, err error) {
	given, stat := c.Args().Get(c.NArg()-1), c.Cluster.Stat
	if c.Bool("no-dereference") {
		stat = c.Cluster.Lstat
	}
	if target, err = c.Cluster.Abs(given); err != nil {
		return "", false, err
	}
	entry, err := stat(c.Ctx, target)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, client.ErrLoop) {
		_, err = c.stat(path.Dir(target))
	}
	several := len(sources) > 1 || c.NArg() > 2
	if err == nil && !entry.IsDir() && (several || len(sources) == 1 && !sources[0].IsDir() && client.NamesDir(given)) {
		err = fmt.Errorf("%s: no such directory", names.Quote(target))
	}
	return target, entry.IsDir(), err
}

// eachPair calls edit for each source of mv, cp or ln, with the path that it is to have.
func (c *call) eachPair(sources []source, edit func(b *client.Batch, from source, to string) error) error {
	target, isDir, err := c.target(sources)
	if err != nil {
		return err
	}
	taken := cli.Destinations{}
	return c.Batch(func(b *client.Batch) (err error) {
		for i := 0; i < len(sources) && err == nil; i++ {
			from, to := sources[i], target
			if isDir && !from.contents {
				to = path.Join(to, path.Base(from.Path))
			}
			if clash := taken.Claim(from.Path, to); clash != nil && !from.contents {
				c.report(clash)
				continue
			}
			err = c.Tolerate(edit(b, from, to))
		}
		return err
	})
}

func (c *call) eachMatchedPair(edit func(b *client.Batch, from source, to string) error) error {
	sources, err := c.sources(c.allButLast())
	if err != nil {
		return err
	}
	return c.eachPair(sources, edit)
}

func (c *call) existing() client.Existing {
	if !c.Bool("no-clobber") {
		return client.Replace
	}
	c.forgiven = fs.ErrExist
	return client.Refuse
}

func mv(c *call) error {
	existing := c.existing()
	return c.eachMatchedPair(func(b *client.Batch, from source, to string) error {
		if from.contents {
			return nameInFull(from.Path)
		}
		return b.Rename(c.Ctx, from.Path, to, existing)
	})
}

func cp(c *call) error {
	recursive := c.Bool("recursive") || c.Bool("archive")
	options := client.CopyOptions{Existing: c.existing(), Preserve: c.Bool("preserve") || c.Bool("archive"), NoFollow: recursive}
	if _, err := os.Lstat(c.Args().First()); err == nil {
		if _, err := c.Cluster.Lstat(c.Ctx, c.Args().First()); errors.Is(err, fs.ErrNotExist) && c.NArg() == 2 {
			return fmt.Errorf("%w; cp copies within the cluster, and a local file goes there by gf put", err)
		}
	}
	return c.eachMatchedPair(func(b *client.Batch, top source, to string) error {
		if top.IsDir() && !recursive {
			return fmt.Errorf("%s: is a directory; copy it with -r", names.Quote(top.Path))
		} else if top.IsDir() && strings.HasPrefix(to+"/", strings.TrimSuffix(top.Path, "/")+"/") {
			return fmt.Errorf("%s: a directory cannot be copied into itself", names.Quote(top.Path))
		}
		return c.beneath(top.Entry, func(e client.Entry) error {
			destination := to + strings.TrimPrefix(e.Path, top.Path)
			if e.IsDir() {
				return b.OpenDir(c.Ctx, destination, e.Mode, e.Path != top.Path)
			}
			return b.Copy(c.Ctx, e.Path, destination, options)
		})
	})
}

func ln(c *call) (err error) {
	existing := client.Existing(c.Bool("force"))
	if !c.Bool("symbolic") {
		return c.eachMatchedPair(func(b *client.Batch, from source, to string) error { return b.Link(c.Ctx, from.Path, to, existing) })
	}
	var targets []source
	for _, text := range c.allButLast() {
		if names.HasScheme(text) {
			if text, err = c.Cluster.Abs(text); err != nil {
				return err
			}
		}
		targets = append(targets, source{Entry: client.Entry{Path: text}})
	}
	return c.eachPair(targets, func(b *client.Batch, from source, to string) error {
		if meant, _ := c.Cluster.Abs(from.Path); meant == to {
			return fmt.Errorf("%s: a link cannot replace what it points to", names.Quote(to))
		}
		return b.Symlink(c.Ctx, from.Path, to, existing)
	})
}
