package client

import (
	"context"

	"gridfield/internal/wire"
)

// DirQuery picks a directory's first Count entries, at most 256, whose names start with Prefix and sort after After.
type DirQuery struct {
	Prefix, After string
	Count         int
}

// DirPage is a run of a directory's entries, in name order.
type DirPage struct {
	Entries []Entry
	// More is set if others follow, and Total counts the whole directory.
	More  bool
	Total int
}

// ListPage is List for a part of a directory. It takes no longer in a large one.
func (c *Client) ListPage(ctx context.Context, dir string, query DirQuery) (DirPage, error) {
	p, err := c.Abs(dir)
	if err != nil {
		return DirPage{}, err
	}
	page, err := c.meta.ListPage(ctx, &wire.ListPageRequest{Path: []byte(p), Prefix: []byte(query.Prefix), After: []byte(query.After), Count: uint32(query.Count)})
	return DirPage{convert(page.GetEntries(), entryOf), page.GetMore(), int(page.GetTotal())}, c.meta.Explain(err)
}
