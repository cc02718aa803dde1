package client

import (
	"context"

	"gridfield/internal/wire"
)

// StepInfo is one step of a workflow that was submitted.
type StepInfo struct {
	// Rule and Kind are the step's Place and Kind in the graph. Output is the name of its first, if it has any.
	Rule, Kind, Output string
	// Needs lists the steps that it waits for, which all come before it.
	Needs []int
	Tally
}

// Tally counts Tasks by state. Those in none of these have not started.
type Tally struct{ Tasks, Running, Succeeded, Failed, Stopped, UpToDate int }

// Steps returns a workflow's graph, for as long as its job is remembered. It is not kept if its names and edges pass 3 MiB.
func (c *Client) Steps(ctx context.Context, id JobID) ([]StepInfo, error) {
	outline, err := c.meta.GetOutline(ctx, &wire.JobID{Id: uint64(id)}, longList)
	return convert(outline.GetSteps(), func(s *wire.StepOutline) StepInfo {
		return StepInfo{
			Rule: outline.Labels[s.Place], Kind: outline.Labels[s.Kind], Output: string(s.Output), Needs: convert(s.Needs, func(n uint32) int { return int(n) }),
			Tally: Tally{int(s.Tasks), int(s.Running), int(s.Succeeded), int(s.Failed), int(s.Stopped), int(s.Fresh)},
		}
	}), c.meta.Explain(err)
}
