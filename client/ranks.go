package client

import (
	"cmp"
	"context"
	"slices"

	"gridfield/internal/wire"
)

// CancelRanks is CancelTasks by rank. It passes over ranks that the job does not have, unless all are such.
func (c *Client) CancelRanks(ctx context.Context, id JobID, ranks ...Range) (JobInfo, error) {
	info, err := c.Job(ctx, id)
	if err != nil {
		return info, err
	} else if info.ExitCode != nil {
		return info, wire.Faultf(wire.Fault_INVALID, "job %d is already over (%s)", info.ID, info.State)
	}
	all, err := c.ranksOf(ctx, info)
	if err != nil {
		return info, err
	}
	indexes := indexesOf(ranks, all, uint32(max(1, info.ArrayStep)))
	if indexes == nil {
		return info, wire.Faultf(wire.Fault_NOT_FOUND, "job %d has no task with such a rank", info.ID)
	}
	return c.CancelTasks(ctx, info.ID, indexes...)
}

func (c *Client) ranksOf(ctx context.Context, info JobInfo) ([]Range, error) {
	if info.Array != nil {
		return []Range{*info.Array}, nil
	}
	spec, err := c.meta.GetSpec(ctx, &wire.JobID{Id: uint64(info.ID)})
	if listed := slices.Concat(spec.GetArray(), spec.GetOnly()); err != nil || len(listed) > 0 || info.TaskCount == 0 {
		return convert(listed, rangeOf), c.meta.Explain(err)
	}
	return []Range{{0, uint32(info.TaskCount - 1)}}, nil
}

// indexesOf returns the places of the wanted ranks among all of a job's, which may overlap if step is 1.
func indexesOf(wanted, all []Range, step uint32) (indexes []Range) {
	var before, next uint32
	for _, run := range slices.SortedFunc(slices.Values(all), func(a, b Range) int { return cmp.Compare(a.First, b.First) }) {
		if run.First = max(run.First, next); run.First > run.Last {
			continue
		}
		for _, w := range wanted {
			if from, to := max(w.First, run.First), min(w.Last, run.Last); from <= to {
				if first, last := (from-run.First+step-1)/step, (to-run.First)/step; first <= last {
					indexes = append(indexes, Range{before + first, before + last})
				}
			}
		}
		before, next = before+(run.Last-run.First)/step+1, run.Last+1
	}
	return indexes
}
