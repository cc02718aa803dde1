package gfarm

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
)

var (
	errNotOctal = errors.New("<mode> must be an octal number")
	errNoUser   = errors.New("no such user")
)

func chmod(c *call) error {
	text := c.operands[0]
	if _, err := strconv.ParseUint(text, 8, 32); err != nil {
		return about(text, errNotOctal)
	}
	change, err := cli.ParseMode(text)
	if err != nil {
		return about(text, errors.New("<mode> must be at most 3777; there is no setuid"))
	}
	mode := change(0)
	matches, err := c.expand(c.operands[1:])
	if err != nil {
		return err
	}
	return c.Chmod(func(set func(client.Entry, fs.FileMode) error) error {
		return c.eachMatch(matches, c.has("R"), func(m match, named bool) error {
			if m.IsSymlink() && (!named || c.has("h")) {
				return nil
			}
			return set(m.Entry, mode)
		})
	})
}

func chown(c *call) error {
	owner, group, _ := strings.Cut(c.operands[0], ":")
	if owner == "" && group == "" {
		return cli.Usagef("give a user, a group, or both")
	}
	accounts, err := c.Cluster.Accounts(c.Ctx)
	if err != nil {
		return err
	} else if owner != "" && !slices.ContainsFunc(accounts.Users, func(u client.User) bool { return u.Name == owner }) {
		return about(owner, errNoUser)
	}
	matches, err := c.expand(c.operands[1:])
	if err != nil {
		return err
	}
	return c.Batch(func(b *client.Batch) error {
		return c.eachMatch(matches, c.has("R"), func(m match, _ bool) error {
			if c.has("Rh") {
				return b.Lchown(c.Ctx, m.Path, owner, group)
			}
			return b.Chown(c.Ctx, m.Path, owner, group)
		})
	})
}

func xattr(c *call) error {
	verb := c.last("glrs").letter
	if err := cmp.Or(c.apart("g", "lrs"), c.apart("l", "frs"), c.apart("r", "fs")); err != nil {
		return err
	} else if verb == 0 || (verb == 'l') != (len(c.operands) == 1) {
		return cli.Usagef("give %s", c.usage)
	}
	target, name, file := remote(c.operands[0]), c.operands[len(c.operands)-1], cmp.Or(c.last("f").value, "-")
	if verb == 's' {
		return c.setXattr(target, name, file)
	}
	all, err := c.Cluster.Xattrs(c.Ctx, target)
	switch i := slices.IndexFunc(all, func(x client.Xattr) bool { return x.Name == name }); {
	case err != nil:
		return err
	case verb == 'l':
		for _, x := range all {
			c.printf("%s\n", x.Name)
		}
		return nil
	case i < 0:
		return errNoObject
	case verb == 'r':
		return c.Cluster.RemoveXattr(c.Ctx, target, name)
	case file != "-":
		return os.WriteFile(file, all[i].Value, 0o666)
	default:
		_, err = c.out.Write(all[i].Value)
		return err
	}
}

func (c *call) setXattr(target, name, file string) error {
	source, err := local(file)
	if err != nil {
		return err
	}
	defer source.Close()
	// This is far past the server's limit, so a value that is cut here is refused there.
	value, err := io.ReadAll(io.LimitReader(source, 1<<20))
	if err != nil {
		return err
	}
	return c.Cluster.SetXattr(c.Ctx, target, client.Xattr{Name: name, Value: value})
}
