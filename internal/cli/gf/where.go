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
	return list.Close(c.eachMatch(c.Args().Slice(), func(match client.Entry) error {
		return c.Each(c.Cluster.Walk(c.Ctx, match.Path), func(entry client.Entry) error {
			if !entry.Mode.IsRegular() {
				return nil
			}
			return c.withFile(entry, func(file *client.File) error {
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
		})
	}))
}

func (c *call) withFile(entry client.Entry, use func(*client.File) error) error {
	file, err := c.Cluster.Open(c.Ctx, entry.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}
