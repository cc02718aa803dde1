package jobflags

import (
	"context"
	"io"
	"strconv"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

// placement is where one task would run, and on which fragment or in which subjob.
type placement struct {
	Rank int    `json:"rank"`
	Node string `json:"node"`
	*input
	Subjob *int `json:"subjob,omitempty"`
}

type input struct {
	show.JSONPath
	Index int  `json:"index"`
	Local bool `json:"local"`
}

// ShowPlacement is what --dry-run does.
func (o *Options) ShowPlacement(ctx context.Context, w io.Writer, c *client.Client) error {
	header := []string{"RANK", "NODE", "INPUT"}
	if o.Job.Subjobs != nil {
		header = []string{"RANK", "NODE", "SUBJOB", "COMMAND"}
	}
	list := show.NewListing(w, o.JSON, header, o.cellsOf)
	for task, err := range c.DryRun(ctx, o.Job) {
		if err == nil {
			err = list.Add(o.placementOf(task))
		}
		if err != nil {
			return list.Close(err)
		}
	}
	return list.Close(nil)
}

func (o *Options) placementOf(task client.Task) placement {
	p, end := placement{Rank: task.Rank, Node: task.Node}, 0
	if task.Source != "" {
		p.input = &input{show.JSONPathOf(task.Source), task.Fragment, task.Local}
	}
	for i, sub := range o.Job.Subjobs {
		if end += sub.Ranks; task.Rank < end {
			p.Subjob = &i
			break
		}
	}
	return p
}

func (o *Options) cellsOf(p placement) []string {
	cells := []string{strconv.Itoa(p.Rank), p.Node}
	switch {
	case p.Subjob != nil:
		var words []string
		for _, arg := range o.Job.Subjobs[*p.Subjob].Args {
			words = append(words, names.Word(arg))
		}
		return append(cells, strconv.Itoa(*p.Subjob), strings.Join(words, " "))
	case p.input == nil:
		return append(cells, "-")
	case p.Local:
		return append(cells, names.Fragment(p.Path, p.Index)+", local")
	default:
		return append(cells, names.Fragment(p.Path, p.Index)+", remote")
	}
}
