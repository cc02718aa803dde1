package gf

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/launch/workflow/dag"
	"gridfield/launch/workflow/wfformat"
)

const maxScale = 1000

func flowReplayCommand() *urfave.Command {
	flags := slices.DeleteFunc(flowFlags(), func(f urfave.Flag) bool {
		return slices.Contains([]string{"dry-run", "force", "detach", "json"}, f.Names()[0])
	})
	return &urfave.Command{
		Name: "replay", Usage: "run the shape of a recorded workflow, with scaled times and sizes", ArgsUsage: "WORKFLOW.json",
		Description: "WORKFLOW is WfFormat 1.5. Each task reads its inputs, sleeps, and writes zeros.",
		Flags: append([]urfave.Flag{
			textFlag("time-scale", "multiply the recorded times by `FACTOR` (default: 0.01)"),
			textFlag("size-scale", "multiply the recorded sizes by `FACTOR` (default: 0.01)"),
			textFlag("dir", "keep the files in the cluster's directory `PATH`; otherwise they are removed at the end"),
			jsonFlag(),
		}, flags...),
		Action: action(1, 1, replayFlow),
	}
}

type replayReport struct {
	Job   client.JobID `json:"job"`
	Tasks int          `json:"tasks"`
	// Makespan runs from the first task's start.
	Makespan    float64 `json:"makespan"`
	LocalBytes  int64   `json:"local_bytes"`
	RemoteBytes int64   `json:"remote_bytes"`
	// IntermediateBytes is what tasks read of what other tasks wrote.
	IntermediateBytes int64 `json:"intermediate_bytes"`
}

func scaleOf(c *call, flag string) (float64, error) {
	if !c.IsSet(flag) {
		return 0.01, nil
	}
	return parsed(c.Context, flag, func(text string) (float64, error) {
		if scale, err := strconv.ParseFloat(text, 64); err == nil && scale >= 0 && scale <= maxScale {
			return scale, nil
		}
		return 0, fmt.Errorf("it must be a number from 0 to %d", maxScale)
	})
}

func replayFlow(c *call) (err error) {
	times, badTime := scaleOf(c, "time-scale")
	sizes, badSize := scaleOf(c, "size-scale")
	options, err := flowOptions(c.Context, "replay")
	if err := cmp.Or(badTime, badSize, err); err != nil {
		return err
	}
	recorded, err := readAs(c.Args().First(), wfformat.Read)
	if err != nil {
		return err
	}
	dir, err := c.Cluster.Abs(cmp.Or(c.String("dir"), "replay-"+rand.Text()))
	if err != nil {
		return err
	} else if c.String("dir") == "" {
		defer func() {
			if failure := c.Cluster.RemoveAll(context.WithoutCancel(c.Ctx), dir); !errors.Is(failure, os.ErrNotExist) {
				err = cmp.Or(err, failure)
			}
		}()
	}
	graph, sources := recorded.Replay(dir, times, sizes)
	if err := c.putZeros(sources); err != nil {
		return err
	}
	options.Force = true
	job, err := c.runFlow(graph, options)
	if err != nil {
		return err
	}
	report := replayReport{job.ID, job.TaskCount, job.Ended.Sub(job.Started).Seconds(), job.LocalBytes, job.RemoteBytes, graph.IntermediateBytes()}
	if c.Bool("json") {
		return printJSON(report)
	}
	read := report.LocalBytes + report.RemoteBytes
	return printFields(os.Stdout, "Makespan", fmt.Sprintf("%.3f s", report.Makespan),
		"Read", fmt.Sprintf("%s, of which other tasks wrote %s", cli.FormatSize(read), cli.FormatSize(report.IntermediateBytes)),
		"Read remotely", fmt.Sprintf("%s (%.1f%%)", cli.FormatSize(report.RemoteBytes), 100*float64(report.RemoteBytes)/float64(max(1, read))))
}

// putZeros stores files from sparse local ones, so that small ones travel together.
func (c *call) putZeros(files []dag.File) error {
	local, err := os.MkdirTemp("", "gf-replay")
	if err != nil {
		return err
	}
	defer os.RemoveAll(local)
	transfers := make([]client.Transfer, len(files))
	for i, file := range files {
		transfers[i] = client.Transfer{From: filepath.Join(local, file.Name), To: file.Path}
		if err := cmp.Or(os.WriteFile(transfers[i].From, nil, 0o644), os.Truncate(transfers[i].From, file.Size)); err != nil {
			return err
		}
	}
	_, err = c.Cluster.PutFiles(c.Ctx, transfers, client.TreeOptions{Failed: c.report}, client.PutOptions{})
	return err
}
