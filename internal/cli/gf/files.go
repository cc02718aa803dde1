package gf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"strconv"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

func fileCommands() []*urfave.Command {
	const category = "Files"
	only := textFlag("I", "only the fragments in `LIST`, such as 0,3,5-8")
	return []*urfave.Command{
		{
			Name: "put", Category: category, Usage: "store local files, or stdin (-), in the cluster", ArgsUsage: "SRC... DST",
			Description: "DST is a directory if it is one already, or ends with a slash. Missing parents are made.\n" +
				"Files named .log, .txt, .jsonl or .ndjson are cut between lines; others stay whole unless a cut is asked for.",
			Flags: []urfave.Flag{
				textFlag("n", "cut into at most `N` fragments of about equal size"),
				textFlag("fragment-size", "cut into fragments of `SIZE` (default: 64M)"),
				textFlag("split", "cut by `MODE`: lines or none"),
				textFlag("copies", "keep `N` replicas (default: the setting copies)"),
				textFlag("on", "keep them on `NODE,...`"),
			},
			Action: action(2, anyNumber, put),
		},
		{
			Name: "get", Category: category, Usage: "copy cluster files to this machine", ArgsUsage: "SRC... [DST]",
			Description: "DST is a file, a directory, or - for stdout. Without it, the one SRC goes to the current directory.",
			Flags:       []urfave.Flag{only}, Action: action(1, anyNumber, get),
		},
		{Name: "cat", Category: category, Usage: "print files", ArgsUsage: "PATH...", Flags: []urfave.Flag{only}, Action: action(1, anyNumber, cat)},
		{
			Name: "ls", Category: category, Usage: "list directories and files", ArgsUsage: "[PATH...]",
			Flags: []urfave.Flag{
				switchFlag("l", "show mode, fragments, owner, size and time"), switchFlag("a", "show names that start with a dot", "A"),
				switchFlag("d", "show directories, not what they hold"), switchFlag("R", "show all beneath directories"),
				switchFlag("1", "one name per line, as always"), jsonFlag(),
			},
			Action: action(0, anyNumber, ls),
		},
		{
			Name: "mkdir", Category: category, Usage: "make directories", ArgsUsage: "PATH...",
			Flags:  []urfave.Flag{switchFlag("parents", "make missing parents, and accept a directory that exists", "p")},
			Action: action(1, anyNumber, mkdir),
		},
		{
			Name: "rm", Category: category, Usage: "remove files", ArgsUsage: "PATH...",
			Flags: []urfave.Flag{
				switchFlag("recursive", "remove directories and all beneath them", "r", "R"), switchFlag("force", "ignore what does not exist", "f"),
			},
			Action: action(1, anyNumber, rm),
		},
		{
			Name: "where", Category: category, Usage: "list files' fragments, and the nodes that hold them", ArgsUsage: "PATH...",
			Flags: []urfave.Flag{jsonFlag()}, Action: action(1, anyNumber, where),
		},
	}
}

type entryRow struct {
	jsonPath
	Name      string    `json:"name"`
	Type      string    `json:"type"`
	Size      int64     `json:"size"`
	Fragments int       `json:"fragments"`
	Mode      string    `json:"mode"`
	Owner     string    `json:"owner"`
	Modified  time.Time `json:"modified"`

	shown string
	mode  fs.FileMode
}

func ls(c *call) error {
	list := newListing(c, nil, func(e entryRow) []string {
		if !c.Bool("l") {
			return []string{names.Quote(e.shown)}
		}
		return []string{e.mode.String(), strconv.Itoa(e.Fragments), e.Owner, fmt.Sprint(e.Size), formatTime(e.Modified), names.Quote(e.shown)}
	})
	add := func(e client.Entry, shown string) error {
		return list.add(entryRow{
			jsonPathOf(e.Path), path.Base(e.Path), map[bool]string{true: "dir", false: "file"}[e.IsDir()], e.Size, e.Fragments,
			fmt.Sprintf("%04o", e.Mode.Perm()), e.Owner, e.Modified, shown, e.Mode,
		})
	}
	operands := c.Args().Slice()
	if len(operands) == 0 {
		operands = []string{"."}
	}
	// Bare names are enough only when they are all in the one directory that was named.
	named, _ := c.cluster.Abs(operands[0])
	return list.close(c.eachMatch(operands, func(match client.Entry) error {
		if !match.IsDir() || c.Bool("d") {
			return add(match, match.Path)
		}
		return c.eachChild(match, c.Bool("R"), c.Bool("a"), func(e client.Entry) error {
			if len(operands) == 1 && match.Path == named && !c.Bool("R") {
				return add(e, path.Base(e.Path))
			}
			return add(e, e.Path)
		})
	}))
}

func (c *call) eachChild(dir client.Entry, recursive, hidden bool, visit func(client.Entry) error) error {
	for entry, err := range c.cluster.List(c.ctx, dir.Path) {
		if err == nil && !hidden && strings.HasPrefix(path.Base(entry.Path), ".") {
			continue
		}
		if err == nil {
			err = visit(entry)
		}
		if err == nil && recursive && entry.IsDir() {
			err = c.eachChild(entry, recursive, hidden, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func mkdir(c *call) error {
	makeDir := c.cluster.Mkdir
	if c.Bool("parents") {
		makeDir = c.cluster.MkdirAll
	}
	for _, operand := range c.Args().Slice() {
		if err := c.tolerate(makeDir(c.ctx, operand)); err != nil {
			return err
		}
	}
	return nil
}

func rm(c *call) error {
	for _, operand := range c.Args().Slice() {
		for entry, err := range c.cluster.Glob(c.ctx, operand) {
			if err == nil {
				err = c.remove(operand, entry)
			}
			if c.Bool("force") && errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err := c.tolerate(err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *call) remove(operand string, entry client.Entry) error {
	switch last := path.Base(strings.TrimPrefix(strings.TrimPrefix(operand, "gf:"), "gfarm:")); {
	case last == "." || last == "..":
		return fmt.Errorf("%s: to remove %s, name it in full", names.Quote(operand), names.Quote(entry.Path))
	case c.Bool("recursive"):
		return c.cluster.RemoveAll(c.ctx, entry.Path)
	case entry.IsDir():
		return fmt.Errorf("%s: is a directory; remove it with -r", names.Quote(entry.Path))
	default:
		return c.cluster.Remove(c.ctx, entry.Path)
	}
}

type fragmentRow struct {
	jsonPath
	client.Fragment
}

func where(c *call) error {
	list := newListing(c, []string{"INDEX", "OFFSET", "SIZE", "RECORDS", "NODES", "PATH"}, func(f fragmentRow) []string {
		nodes := cmp.Or(strings.Join(f.Nodes, ","), "-")
		return []string{strconv.Itoa(f.Index), fmt.Sprint(f.Offset), cli.FormatSize(f.Size), fmt.Sprint(f.Records), nodes, names.Quote(f.Path)}
	})
	show := func(entry client.Entry) error {
		if entry.IsDir() {
			return nil
		}
		return c.withFile(entry, func(file *client.File) error {
			for fragment, err := range file.Locations(c.ctx) {
				if err == nil {
					err = list.add(fragmentRow{jsonPathOf(file.Path), fragment})
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return list.close(c.eachMatch(c.Args().Slice(), func(match client.Entry) error {
		if match.IsDir() {
			return c.eachChild(match, true, true, show)
		}
		return show(match)
	}))
}

func (c *call) withFile(entry client.Entry, use func(*client.File) error) error {
	file, err := c.cluster.Open(c.ctx, entry.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}
