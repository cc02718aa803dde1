package gf

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridfield/client"
	"gridfield/internal/ahead"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

type entryRow struct {
	show.JSONPath
	Name      string         `json:"name"`
	Type      string         `json:"type"`
	Size      int64          `json:"size"`
	Fragments int            `json:"fragments"`
	Mode      string         `json:"mode"`
	Owner     string         `json:"owner"`
	Group     string         `json:"group"`
	Modified  time.Time      `json:"modified"`
	Changed   time.Time      `json:"changed"`
	Inode     uint64         `json:"inode"`
	Links     int            `json:"links"`
	Target    string         `json:"target,omitempty"`
	Format    string         `json:"format,omitempty"`
	Header    int            `json:"header"`
	Origin    *client.Origin `json:"origin,omitempty"`

	entry client.Entry
	shown string
}

func rowOf(e client.Entry, shown string) entryRow {
	row := entryRow{
		JSONPath: show.JSONPathOf(e.Path), Name: path.Base(e.Path), Type: cli.TypeOf(e.Mode).Word, Size: e.Size, Fragments: e.Fragments,
		Mode: fmt.Sprintf("%04o", client.UnixMode(e.Mode)), Owner: e.Owner, Group: e.Group, Modified: e.Modified, Changed: e.Changed,
		Inode: e.Inode, Links: e.Links, Target: e.Target, Header: e.Header, Origin: e.Origin, entry: e, shown: shown,
	}
	if e.Mode.IsRegular() {
		row.Format = e.Format.String()
	}
	return row
}

// sizer returns how -h has sizes shown, or else in units of that many bytes.
func (c *call) sizer(unit int64) func(int64) string {
	if c.Bool("human") {
		return cli.FormatSize
	}
	return func(size int64) string { return strconv.FormatInt((size+unit-1)/unit, 10) }
}

func (c *call) lsCells() func(entryRow) []string {
	long, marked, size := c.Bool("l"), c.Bool("F"), c.sizer(1)
	return func(r entryRow) []string {
		shown := names.Quote(r.shown)
		if long && r.Target != "" {
			shown += " -> " + names.Quote(r.Target)
		} else if marked {
			shown += map[string]string{"dir": "/", "symlink": "@"}[r.Type]
		}
		if !long {
			return []string{shown}
		}
		return []string{cli.FormatMode(r.entry.Mode), strconv.Itoa(r.Fragments), r.Owner, r.Group, size(r.Size), show.Time(r.Modified), shown}
	}
}

func (c *call) operandsOrHome() []string {
	if c.NArg() == 0 {
		return []string{"."}
	}
	return c.Args().Slice()
}

func ls(c *call) error {
	list := newListing(c, nil, c.lsCells())
	var held []entryRow
	sorted := c.Bool("t") || c.Bool("S") || c.Bool("r")
	add := func(row entryRow) error {
		if !sorted {
			return list.Add(row)
		}
		held = append(held, row)
		return nil
	}
	operands := c.operandsOrHome()
	named, _ := c.Cluster.Abs(operands[0])
	err := c.eachMatch(operands, func(match client.Entry) error {
		if match.IsSymlink() && !c.Bool("d") && !c.Bool("l") {
			if target, _ := c.Cluster.Stat(c.Ctx, match.Path); target.IsDir() {
				match = target
			}
		}
		if !match.IsDir() || c.Bool("d") {
			return add(rowOf(match, match.Path))
		}
		// Bare names are enough only when they are all in the one directory that was named.
		return c.listDir(match.Path, len(operands) == 1 && match.Path == named && !c.Bool("R"), add)
	})
	c.sortRows(held)
	return list.Close(cmp.Or(list.AddAll(held), err))
}

func (c *call) listDir(dir string, bare bool, add func(entryRow) error) error {
	entries, all := c.Cluster.List(c.Ctx, dir), c.Bool("a")
	if c.Bool("R") {
		entries = c.Cluster.Walk(c.Ctx, dir)
	}
	return c.Each(entries, func(e client.Entry) error {
		switch beneath := e.Path[len(strings.TrimSuffix(dir, "/")):]; {
		case e.Path == dir || !all && strings.Contains(beneath, "/."):
			return nil
		case bare:
			return add(rowOf(e, beneath[1:]))
		default:
			return add(rowOf(e, e.Path))
		}
	})
}

func (c *call) sortRows(rows []entryRow) {
	if c.Bool("S") {
		slices.SortStableFunc(rows, func(a, b entryRow) int { return cmp.Compare(b.Size, a.Size) })
	} else if c.Bool("t") {
		slices.SortStableFunc(rows, func(a, b entryRow) int { return b.Modified.Compare(a.Modified) })
	}
	if c.Bool("r") {
		slices.Reverse(rows)
	}
}

func stat(c *call) error {
	follow := c.Bool("dereference")
	described := ahead.Map(cli.Matches(c.Ctx, c.Cluster, c.Args().Slice()), func(m cli.Match) cli.Match {
		// A listing does not say what made a file.
		if m.Err == nil && (m.IsSymlink() && follow || m.Mode.IsRegular() && !m.Described) {
			m.Entry, m.Err = c.Cluster.Stat(c.Ctx, m.Path)
		}
		return m
	})
	return c.Visit(described, func(m cli.Match) error {
		e := m.Entry
		row := rowOf(e, "")
		if c.Bool("json") {
			return printJSON(row)
		}
		fields := []string{"path", names.Quote(e.Path), "type", row.Type}
		if e.IsSymlink() {
			fields = append(fields, "target", names.Quote(e.Target))
		} else if !e.IsDir() {
			fields = append(fields, "size", fmt.Sprint(e.Size), "fragments", fmt.Sprint(e.Fragments), "split", names.Quote(row.Format), "header", fmt.Sprint(e.Header))
		}
		fields = append(fields, "mode", row.Mode+" "+cli.FormatMode(e.Mode), "owner", e.Owner, "group", e.Group,
			"links", fmt.Sprint(e.Links), "inode", fmt.Sprint(e.Inode), "modified", show.Time(e.Modified), "changed", show.Time(e.Changed))
		return printFields(os.Stdout, append(fields, show.OriginFields(e.Origin)...)...)
	})
}
