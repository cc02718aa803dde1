package gf

import (
	"gridfield/client"
	"gridfield/internal/cli/show"
)

func (c *call) addSubjobs(row *jobRow) (err error) {
	if row.SubjobCount > 0 {
		row.Subjobs, err = c.Cluster.Subjobs(c.Ctx, row.ID)
	}
	return err
}

func (c *call) printSubjobs(subjobs []client.SubjobInfo) error {
	list := newListing(c, setApart(show.SubjobHeader()), show.SubjobCells)
	return list.Close(list.AddAll(subjobs))
}
