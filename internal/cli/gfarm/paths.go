package gfarm

import (
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

// remote turns one of Gfarm's paths into one of the library's. A bare relative path starts
// at the root, as in version 2, and gfarm:name and gfarm:~/name at the home, as in version 1.
func remote(name string) string {
	switch rest, tilde := strings.CutPrefix(name, "gfarm:~"); {
	case tilde && (rest == "" || rest[0] == '/'):
		return "gf:." + rest
	case tilde:
		return "/home/" + rest
	case name == "" || name[0] == '/' || names.HasScheme(name):
		return name
	default:
		return "/" + name
	}
}

// match is an entry, and what to call it.
type match struct {
	client.Entry
	shown string
}

// expand returns all that the operands match, and reports those that match nothing.
func (c *call) expand(operands []string) (all []match, err error) {
	patterns := make([]string, len(operands))
	for i, operand := range operands {
		patterns[i] = remote(operand)
	}
	for m := range cli.Matches(c.Ctx, c.Cluster, patterns) {
		operand := operands[m.Operand]
		switch literal, _ := c.Cluster.Abs(patterns[m.Operand]); {
		case m.Err != nil:
			if err := c.Tolerate(asTyped(operand, m.Err)); err != nil {
				return all, err
			}
		case m.Path == literal:
			all = append(all, match{m.Entry, operand})
		case operand[0] == '/' || names.HasScheme(operand):
			all = append(all, match{m.Entry, m.Path})
		default:
			all = append(all, match{m.Entry, m.Path[1:]})
		}
	}
	return all, err
}

// eachMatch visits the matches and, if asked, all beneath them. It follows no link.
func (c *call) eachMatch(matches []match, recursive bool, visit func(m match, named bool) error) error {
	for _, top := range matches {
		var err error
		if recursive && top.IsDir() {
			err = c.Walk(top.Path, func(e client.Entry) error {
				if e.Path == top.Path {
					return visit(top, true)
				}
				return visit(match{e, join(top.shown, strings.TrimPrefix(e.Path, top.Path))}, false)
			})
		} else {
			err = c.Tolerate(visit(top, true))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// eachFile opens the matches or, if recursive, the regular files beneath them.
func (c *call) eachFile(matches []match, recursive bool, visit func(shown string, file *client.File) error) error {
	return c.Files(func(open cli.Opener) error {
		return c.eachMatch(matches, recursive, func(m match, named bool) error {
			if recursive && m.IsDir() || (m.IsSymlink() || m.IsSpecial()) && !named {
				return nil
			}
			return openAsTyped(open, m.Path, func(file *client.File) error { return visit(m.shown, file) })
		})
	})
}

func openAsTyped(open cli.Opener, name string, use func(*client.File) error) error {
	return open(remote(name), func(file *client.File, err error) error {
		if err != nil {
			return asTyped(name, err)
		}
		return use(file)
	})
}

func (c *call) withFile(name string, use func(*client.File) error) error {
	file, err := c.Cluster.Open(c.Ctx, remote(name))
	if err != nil {
		return asTyped(name, err)
	}
	defer file.Close()
	return use(file)
}

func (c *call) fragments(file *client.File) (all []client.Fragment, err error) {
	for fragment, err := range file.Locations(c.Ctx) {
		if err != nil {
			return nil, err
		}
		all = append(all, fragment)
	}
	return all, nil
}

// join leaves a directory as the user wrote it.
func join(dir, name string) string {
	return strings.TrimSuffix(dir, "/") + "/" + strings.TrimPrefix(name, "/")
}
