package gf

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

type usageRow struct {
	show.JSONPath
	Bytes int64 `json:"bytes"`
	Files int64 `json:"files"`
}

// summer adds up a walk. Each directory's row comes after all that it holds.
type summer struct {
	print func(row usageRow, depth int, isDir bool) error
	// open are the directories above the present entry. Beneath them all lies the total.
	open []usageRow
	seen map[uint64]bool
}

func (s *summer) add(e client.Entry) error {
	if err := s.closeUntil(e.Path); err != nil {
		return err
	}
	row := usageRow{JSONPath: show.JSONPathOf(e.Path)}
	if !e.IsDir() && !s.seen[e.Inode] {
		row.Bytes, row.Files = e.Size, 1
	}
	if !e.IsDir() && e.Links > 1 {
		s.seen[e.Inode] = true
	}
	if s.open = append(s.open, row); e.IsDir() {
		return nil
	}
	return s.closeOne(false)
}

func (s *summer) closeUntil(p string) error {
	for len(s.open) > 1 && !strings.HasPrefix(p, strings.TrimSuffix(s.open[len(s.open)-1].Path, "/")+"/") {
		if err := s.closeOne(true); err != nil {
			return err
		}
	}
	return nil
}

func (s *summer) closeOne(isDir bool) error {
	row := s.open[len(s.open)-1]
	s.open = s.open[:len(s.open)-1]
	above := &s.open[len(s.open)-1]
	above.Bytes, above.Files = above.Bytes+row.Bytes, above.Files+row.Files
	return s.print(row, len(s.open)-1, isDir)
}

func du(c *call) error {
	deepest, err := parsed(c.Context, "max-depth", func(text string) (int, error) { return cli.ParseCount(text, 0) })
	if err != nil {
		return err
	} else if !c.IsSet("max-depth") && !c.Bool("summarize") {
		deepest = math.MaxInt
	}
	size, files := c.sizer(map[bool]int64{true: 1, false: 1 << 10}[c.Bool("bytes")]), c.Bool("all")
	list := newListing(c, nil, func(r usageRow) []string { return []string{size(r.Bytes), names.Quote(r.Path)} })
	list.SeparateWithTabs()
	s := &summer{open: []usageRow{{JSONPath: show.JSONPathOf("total")}}, seen: map[uint64]bool{}}
	s.print = func(row usageRow, depth int, isDir bool) error {
		if depth > deepest || depth > 0 && !isDir && !files {
			return nil
		}
		return list.Add(row)
	}
	err = c.eachBeneath(c.operandsOrHome(), func(top, e client.Entry) error {
		if e.Path == top.Path {
			return cmp.Or(s.closeUntil(""), s.add(e))
		}
		return s.add(e)
	})
	if err = cmp.Or(err, s.closeUntil("")); err == nil && c.Bool("total") {
		err = list.Add(s.open[0])
	}
	return list.Close(err)
}

type spaceRow struct {
	Name      string `json:"name"`
	BytesUsed int64  `json:"bytes_used"`
	BytesFree int64  `json:"bytes_free"`
}

func df(c *call) error {
	nodes, err := c.Cluster.Nodes(c.Ctx)
	if err != nil {
		return err
	}
	size := c.sizer(1 << 10)
	list := newListing(c, []string{"NODE", "SIZE", "USED", "FREE", "USE%"}, func(r spaceRow) []string {
		all := r.BytesUsed + r.BytesFree
		return []string{r.Name, size(all), size(r.BytesUsed), size(r.BytesFree), fmt.Sprintf("%d%%", (100*r.BytesUsed+all-1)/max(1, all))}
	})
	total := spaceRow{Name: "total"}
	// The nodes of one host share its disk.
	freeByHost := map[string]int64{}
	for _, n := range nodes {
		if n.State != client.NodeUp {
			continue
		}
		err = cmp.Or(err, list.Add(spaceRow{n.Name, n.BytesUsed, n.BytesFree}))
		total.BytesUsed, total.BytesFree = total.BytesUsed+n.BytesUsed, total.BytesFree-freeByHost[n.Host]+n.BytesFree
		freeByHost[n.Host] = n.BytesFree
	}
	if !c.Bool("json") {
		err = cmp.Or(err, list.Add(total))
	}
	return list.Close(err)
}
