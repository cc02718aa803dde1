package gf

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

type fragmentRow struct {
	show.JSONPath
	client.Fragment
}

func where(c *call) error {
	list := newListing(c, []string{"INDEX", "OFFSET", "SIZE", "RECORDS", "NODES", "PATH"}, func(f fragmentRow) []string {
		nodes := cmp.Or(strings.Join(f.Nodes, ","), "-")
		return []string{strconv.Itoa(f.Index), fmt.Sprint(f.Offset), cli.FormatSize(f.Size), fmt.Sprint(f.Records), nodes, names.Quote(f.Path)}
	})
	addFragments := ifOpen(func(file *client.File) error {
		for fragment, err := range file.Locations(c.Ctx) {
			if err != nil {
				return err
			}
			if err := list.Add(fragmentRow{show.JSONPathOf(file.Path), fragment}); err != nil {
				return err
			}
		}
		return nil
	})
	return list.Close(c.Files(func(open cli.Opener) error {
		addFile := func(entry client.Entry) error {
			if !entry.Mode.IsRegular() {
				return nil
			}
			return open(entry.Path, addFragments)
		}
		return c.eachMatch(c.Args().Slice(), func(match client.Entry) error {
			if match.Mode.IsRegular() {
				return addFile(match)
			}
			return c.Each(c.Cluster.Walk(c.Ctx, match.Path), addFile)
		})
	}))
}
