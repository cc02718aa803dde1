package gfarm

import (
	"cmp"
	"errors"
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/textfile"
)

// unsplit stores a file as version 2 does: whole on every node that holds it.
const unsplit = "none"

func reg(c *call) error {
	options := client.PutOptions{Split: unsplit}
	if c.has("h") {
		options.First = []string{c.last("h").value}
	}
	return c.store(c.operands[0], c.operands[1], options)
}

func importText(c *call) error { return c.importAs("lines") }

func importFixed(c *call) error {
	length, err := c.count("l", 1, 1)
	if err != nil {
		return err
	}
	return c.importAs("fixed:" + strconv.Itoa(length))
}

func (c *call) importAs(split string) error {
	source := append(c.operands, "-")[0]
	count, err := c.count("N", 1, 0)
	switch err = cmp.Or(err, c.apart("N", "H")); {
	case err != nil:
		return err
	case !c.has("o"):
		return cli.Usagef("-o DST is missing")
	case source == "-" && c.last("H").value == "-":
		return cli.Usagef("stdin cannot hold both the hosts and the data")
	}
	options := client.PutOptions{Split: split, Fragments: count, Mode: 0o644}
	if c.has("H") {
		if options.First, err = readHosts(c.last("H").value); err != nil {
			return err
		}
		options.Fragments = len(options.First)
	}
	return c.store(source, c.last("o").value, options)
}

// maxHostFile has room for a line for each fragment that a file can have.
const maxHostFile = 64 << 20

// readHosts takes the first word of each line, as Gfarm does.
func readHosts(name string) (hosts []string, err error) {
	file, err := local(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines, err := textfile.Lines(file, maxHostFile)
	for _, line := range lines {
		if words := strings.Fields(line); len(words) > 0 {
			hosts = append(hosts, words[0])
		}
	}
	if hosts == nil {
		return nil, about(name, cmp.Or(err, errors.New("it names no host")))
	}
	return hosts, nil
}

// store puts one local file, with its own mode unless the options have one.
func (c *call) store(from, to string, options client.PutOptions) error {
	source, err := local(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return about(from, client.ErrIsDir)
	case !info.Mode().IsRegular():
		options.Mode = cmp.Or(options.Mode, 0o600)
	}
	options.Mode = cmp.Or(options.Mode, info.Mode().Perm())
	if options.First != nil {
		if _, err := c.nodesNamed(options.First); err != nil {
			return err
		}
	}
	if err := c.checkDestination(remote(to)); err != nil {
		return err
	}
	_, err = c.Cluster.Put(c.Ctx, remote(to), source, options)
	return err
}

// checkDestination refuses a missing parent, which the library would make and Gfarm does not.
func (c *call) checkDestination(name string) error {
	to, err := c.Cluster.Abs(name)
	if err != nil {
		return err
	} else if client.NamesDir(name) {
		return about(to, client.ErrIsDir)
	}
	_, err = c.Cluster.Stat(c.Ctx, path.Dir(to))
	return asTyped(to, err)
}

func export(c *call) error {
	index, badIndex := c.count("Ia", 0, -1)
	offset, badOffset := c.size("o", 0)
	size, badSize := c.size("s", math.MaxInt64)
	if err := cmp.Or(badIndex, badOffset, badSize, c.apart("Ia", "gos")); err != nil {
		return err
	}
	cli.WidenPipe(os.Stdout)
	return c.Files(func(open cli.Opener) error {
		return c.EachOperand(c.operands, func(operand string) error {
			return openAsTyped(open, operand, func(file *client.File) error {
				if file.From = c.last("h").value; index >= 0 {
					return file.CopyFragment(c.Ctx, c.out, index)
				}
				return file.CopyRange(c.Ctx, c.out, offset, size)
			})
		})
	})
}
