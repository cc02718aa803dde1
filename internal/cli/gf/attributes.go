package gf

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

// eachChanged visits what chown names and, with -R, all beneath it.
func (c *call) eachChanged(visit func(e client.Entry, named bool) error) error {
	if !c.Bool("recursive") {
		return c.eachMatch(c.Args().Tail(), func(e client.Entry) error { return visit(e, true) })
	}
	return c.eachBeneath(c.Args().Tail(), func(top, e client.Entry) error { return visit(e, e.Path == top.Path) })
}

func chmod(c *call) error {
	change, err := cli.ParseMode(c.Args().First())
	if err != nil {
		return cli.Usagef("%s: %v", names.Quote(c.Args().First()), err)
	}
	return c.Chmod(func(set func(client.Entry, fs.FileMode) error) error {
		visit := func(e client.Entry) error {
			if e.IsSymlink() {
				return nil
			}
			return set(e, change(e.Mode))
		}
		return c.eachMatch(c.Args().Tail(), func(top client.Entry) (err error) {
			if top.IsSymlink() {
				if top, err = c.stat(top.Path); err != nil {
					return err
				}
			}
			if c.Bool("recursive") {
				return c.beneath(top, visit)
			}
			return visit(top)
		})
	})
}

func chown(c *call) error {
	owner, group, colon := strings.Cut(c.Args().First(), ":")
	if owner == "" && group == "" {
		return cli.Usagef("chown needs a user, a group, or both")
	} else if colon && group == "" {
		group = owner
	}
	return c.Batch(func(b *client.Batch) error {
		return c.eachChanged(func(e client.Entry, named bool) error {
			if named && !c.Bool("no-dereference") && !c.Bool("recursive") {
				return b.Chown(c.Ctx, e.Path, owner, group)
			}
			return b.Lchown(c.Ctx, e.Path, owner, group)
		})
	})
}

// xattrRequest is either form of the command line.
type xattrRequest struct {
	verb, name, value string
	paths             []string
}

func (c *call) xattrRequest() (xattrRequest, error) {
	args := c.Args().Slice()
	counts := map[string]int{"list": 2, "ls": 2, "get": 3, "set": 4, "rm": 3}
	padded := append(slices.Clone(args), "", "", "")
	switch count, isVerb := counts[args[0]]; {
	case c.Bool("w") && len(args) >= 3:
		return xattrRequest{"set", args[0], args[1], args[2:]}, nil
	case c.Bool("p") && len(args) >= 2:
		return xattrRequest{"get", args[0], "", args[1:]}, nil
	case c.Bool("d") && len(args) >= 2:
		return xattrRequest{"rm", args[0], "", args[1:]}, nil
	case c.Bool("w") || c.Bool("p") || c.Bool("d") || isVerb && len(args) != count:
		return xattrRequest{}, cli.Usagef("xattr takes %s", c.Command.ArgsUsage)
	case isVerb:
		return xattrRequest{args[0], padded[2], padded[3], args[1:2]}, nil
	default:
		return xattrRequest{verb: "list", paths: args}, nil
	}
}

type xattrRow struct {
	show.JSONPath
	Name  string `json:"name"`
	Value string `json:"value"`
	Bytes []byte `json:"value_base64,omitempty"`
}

func xattr(c *call) error {
	r, err := c.xattrRequest()
	if err != nil {
		return err
	}
	if r.value == "-" {
		value, err := io.ReadAll(io.LimitReader(os.Stdin, 1<<20))
		if r.value = string(value); err != nil {
			return err
		}
	}
	if r.verb == "set" || r.verb == "rm" {
		return c.Batch(func(b *client.Batch) error {
			return c.eachMatch(r.paths, func(e client.Entry) error {
				if r.verb == "rm" {
					return b.RemoveXattr(c.Ctx, e.Path, r.name)
				}
				return b.SetXattr(c.Ctx, e.Path, client.Xattr{Name: r.name, Value: []byte(r.value)})
			})
		})
	}
	return c.showXattrs(r)
}

func (c *call) showXattrs(r xattrRequest) error {
	matches, err := c.sources(r.paths)
	list := newListing(c, nil, func(x xattrRow) []string {
		text := names.Quote(x.Name)
		if r.verb == "get" {
			text = x.Value
		} else if c.Bool("l") {
			text += ": " + names.Quote(x.Value)
		}
		if len(matches) > 1 {
			text = names.Quote(x.Path) + ": " + text
		}
		return []string{text}
	})
	list.SeparateWithTabs()
	for i := 0; i < len(matches) && err == nil; i++ {
		p := matches[i].Path
		all, failure := c.Cluster.Xattrs(c.Ctx, p)
		if r.verb == "get" {
			if all = slices.DeleteFunc(all, func(x client.Xattr) bool { return x.Name != r.name }); failure == nil && len(all) == 0 {
				failure = fmt.Errorf("%s: no attribute %s", names.Quote(p), names.Quote(r.name))
			}
		}
		for _, x := range all {
			row := xattrRow{JSONPath: show.JSONPathOf(p), Name: x.Name, Value: string(x.Value)}
			if !utf8.Valid(x.Value) {
				row.Bytes = x.Value
			}
			failure = list.Add(row)
		}
		err = c.Tolerate(failure)
	}
	return list.Close(err)
}
