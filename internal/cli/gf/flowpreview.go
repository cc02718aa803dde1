package gf

import (
	"cmp"
	"fmt"

	"gridfield/client"
	"gridfield/internal/names"
	"gridfield/launch/workflow/dag"
)

type previewRow struct {
	Rule    string           `json:"rule"`
	Outputs []string         `json:"outputs"`
	Command string           `json:"command"`
	Tasks   int              `json:"tasks"`
	Stale   int              `json:"stale"`
	Why     client.Staleness `json:"why"`
	File    string           `json:"file,omitempty"`
}

// previewFlow lists the steps that would run. The JSON has the others too.
func (c *call) previewFlow(graph *dag.Graph, options client.FlowOptions) error {
	list := newListing(c, []string{"RULE", "OUTPUT", "TASKS", "WHY"}, previewCells)
	tasks := map[client.Staleness]int{}
	total := 0
	for step, err := range c.Cluster.PreviewFlow(c.Ctx, graph, options) {
		if err == nil && (step.Stale > 0 || c.Bool("json")) {
			row := previewRow{step.Place, []string{}, step.Command, step.Tasks, step.Stale, step.Why, step.File}
			for _, output := range step.Outputs {
				row.Outputs = append(row.Outputs, graph.Files[output].Name)
			}
			err = list.Add(row)
		}
		if err != nil {
			return list.Close(err)
		}
		total += step.Tasks
		tasks[step.Why] += step.Stale
		tasks[client.UpToDate] += step.Tasks - step.Stale
	}
	if err := list.Close(nil); err != nil || c.Bool("json") {
		return err
	}
	fresh, pending, maybe := tasks[client.UpToDate], tasks[client.InputPending], ""
	if pending > 0 {
		maybe = fmt.Sprintf(", %d more if their inputs come out different", pending)
	}
	say("%s would run%s, %d up to date", names.Count(total-fresh-pending, "task"), maybe, fresh)
	return nil
}

func previewCells(row previewRow) []string {
	output, file := "-", "an input"
	if len(row.Outputs) > 0 {
		output = names.Quote(row.Outputs[0])
	}
	if len(row.Outputs) > 1 {
		output += fmt.Sprintf(" +%d", len(row.Outputs)-1)
	}
	if row.File != "" {
		file = names.Quote(row.File)
	}
	why := map[client.Staleness]string{
		client.Forced: "it is forced", client.NoOutputs: "it has no outputs", client.CommandChanged: "the command has changed",
		client.OutputMissing: file + " is missing", client.OutputForeign: file + " was not made by a workflow",
		client.InputChanged: file + " has changed", client.InputPending: "if " + file + " comes out different",
	}[row.Why]
	return []string{cmp.Or(names.Quote(row.Rule), "-"), output, fmt.Sprintf("%d/%d", row.Stale, row.Tasks), why}
}
