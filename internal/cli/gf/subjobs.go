package gf

import (
	"cmp"
	"fmt"
	"strconv"

	"gridfield/client"
)

func (c *call) addSubjobs(row *jobRow) (err error) {
	if row.SubjobCount > 0 {
		row.Subjobs, err = c.Cluster.Subjobs(c.Ctx, row.ID)
	}
	return err
}

func (c *call) printSubjobs(subjobs []client.SubjobInfo) error {
	list := newListing(c, []string{"\nSUBJOB", "LABEL", "SITE", "RANKS", "MAX MEMORY", "MAX TIME", "STATE", "EXIT"}, subjobCells)
	return list.close(list.addAll(subjobs))
}

func subjobCells(s client.SubjobInfo) []string {
	ranks, limit := strconv.Itoa(s.FirstRank), "-"
	if s.Ranks > 1 {
		ranks += fmt.Sprint("-", s.FirstRank+s.Ranks-1)
	}
	if s.TimeLimit > 0 {
		limit = formatSeconds(s.TimeLimit)
	}
	return []string{
		strconv.Itoa(s.Index), cmp.Or(formatName(s.Label), "-"), cmp.Or(s.Site, "-"), ranks,
		formatMemory(s.Memory), limit, string(s.State), formatExit(s.ExitCode, s.Killed),
	}
}
