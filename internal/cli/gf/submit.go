package gf

import (
	"errors"
	"flag"
	"fmt"
	"os"

	urfave "github.com/urfave/cli/v2"

	"gridfield/internal/cli"
	"gridfield/internal/cli/jobflags"
)

const submitUsage = `Usage: gf submit [flags] PROGRAM [ARG...]
       gf submit [flags] --rsl FILE

Queues the job that gfrun would run, and prints its ID. Its output is kept for gf logs.

  id=$(gf submit -o /logs/ips cut -d' ' -f1 gf:/logs/a.log)
  gf submit --after $id --mem 4G sort -u gf:/logs/ips

` + jobflags.Help + jobflags.SubmitHelp

func submit(line *urfave.Context) error {
	options, err := jobflags.ParseSubmit(line.Args().Slice())
	if errors.Is(err, flag.ErrHelp) {
		_, err = fmt.Print(submitUsage)
		return err
	} else if err != nil {
		return cli.Usagef("%w", err)
	}
	job := &options.Job
	if err := jobflags.CheckProgram(job); err != nil {
		return err
	}
	return action(0, anyNumber, func(c *call) error {
		if err := options.ResolveLast(c.Ctx, c.Cluster); err != nil {
			return err
		} else if options.DryRun {
			return options.ShowPlacement(c.Ctx, os.Stdout, c.Cluster)
		}
		info, err := c.Cluster.Submit(c.Ctx, *job)
		if err != nil {
			return err
		} else if options.JSON {
			return printJSON(newJobRow(info))
		}
		_, err = fmt.Println(info.ID)
		return err
	})(line)
}
