package jobflags

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"gridfield/client"
	"gridfield/internal/names"
)

// ShowPlacement is what --dry-run does.
func ShowPlacement(ctx context.Context, w io.Writer, c *client.Client, job client.Job) error {
	out := bufio.NewWriter(w)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if job.Subjobs != nil {
		fmt.Fprintln(table, "RANK\tNODE\tSUBJOB\tCOMMAND")
	} else {
		fmt.Fprintln(table, "RANK\tNODE\tINPUT")
	}
	for task, err := range c.DryRun(ctx, job) {
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%d\t%s\t%s\n", task.Rank, task.Node, workOf(&job, task))
	}
	return errors.Join(table.Flush(), out.Flush())
}

// workOf returns the cells with a task's subjob, or else its input.
func workOf(job *client.Job, task client.Task) string {
	end := 0
	for i, sub := range job.Subjobs {
		if end += sub.Ranks; task.Rank < end {
			var words []string
			for _, arg := range sub.Args {
				words = append(words, names.Word(arg))
			}
			return strconv.Itoa(i) + "\t" + strings.Join(words, " ")
		}
	}
	if task.Source == "" {
		return "-"
	}
	return names.Fragment(task.Source, task.Fragment) + map[bool]string{true: ", local", false: ", remote"}[task.Local]
}
