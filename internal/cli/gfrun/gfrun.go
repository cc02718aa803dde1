// Package gfrun is the command that runs a program on the nodes that hold its data.
package gfrun

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/jobflags"
	"gridfield/internal/version"
	"gridfield/internal/wire"
)

const name = "gfrun"

const usage = `Usage: gfrun [flags] PROGRAM [ARG...]
       gfrun [flags] --rsl FILE
       gfrun --version [--json]

Runs PROGRAM once per fragment of its input, on the nodes that hold them, and prints the output in order.

  gfrun grep -c ERROR gf:/logs/a.log
  gfrun -o /logs/ips cut -d' ' -f1 gf:/logs/a.log
  gfrun -N 4 ./solver

` + jobflags.Help + `
Exit code: 0, or that of the first task to fail (128 + N for signal N); 125 if gfrun or the cluster
failed; 126 or 127 if PROGRAM cannot be run or found; 130 if the job was cancelled.
`

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	if version.Answer(os.Stdout, name, args) {
		return 0
	}
	ending := cli.Ending{Name: name, Help: name, Failure: wire.ExitFailure, Misuse: wire.ExitFailure}
	options, err := jobflags.ParseRun(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return 0
	} else if err != nil {
		return ending.Exit(context.Background(), cli.Usagef("%w", err))
	}
	ctx := cli.Interruptible()
	return ending.Exit(ctx, run(ctx, options))
}

func run(ctx context.Context, options *jobflags.Options) error {
	c, err := client.New()
	if err != nil {
		return err
	}
	job := options.Job
	if options.DryRun {
		return options.ShowPlacement(ctx, os.Stdout, c)
	}
	cli.WidenPipe(os.Stdout)
	r := newReport(&job)
	job.Stdin = cli.Input(r.status)
	info, err := c.Run(ctx, job)
	r.close(info, err)
	if err != nil {
		return err
	}
	// A script's own stderr has the failed tasks, and no guesses.
	if info.State == client.JobFailed && cli.IsTerminal(os.Stderr) {
		if text := hint(ctx, c, &job, *info.ExitCode); text != "" {
			r.say("%s", text)
		}
	}
	return cli.ExitCode(*info.ExitCode)
}
