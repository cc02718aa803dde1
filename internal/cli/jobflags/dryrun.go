package jobflags

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"gridfield/client"
	"gridfield/internal/names"
)

// ShowPlacement is what --dry-run does.
func ShowPlacement(ctx context.Context, c *client.Client, job client.Job) error {
	out := bufio.NewWriter(os.Stdout)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RANK\tNODE\tINPUT")
	for task, err := range c.DryRun(ctx, job) {
		if err != nil {
			return err
		}
		input := "-"
		if task.Source != "" {
			input = names.Fragment(task.Source, task.Fragment) + map[bool]string{true: ", local", false: ", remote"}[task.Local]
		}
		fmt.Fprintf(table, "%d\t%s\t%s\n", task.Rank, task.Node, input)
	}
	return errors.Join(table.Flush(), out.Flush())
}
