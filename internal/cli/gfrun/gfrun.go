// Package gfrun is the command that runs a program on the nodes that hold its data.
package gfrun

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const name = "gfrun"

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	options, err := parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return 0
	} else if err != nil {
		cli.Complain(name, fmt.Errorf("%w; see: gfrun --help", err))
		return wire.ExitFailure
	}
	ctx := cli.Interruptible()
	code, err := run(ctx, options)
	if interrupt, ok := cli.Interruption(ctx, err); ok {
		return interrupt.Exit()
	} else if err != nil {
		cli.Complain(name, err)
		return wire.ExitFailure
	}
	return code
}

func run(ctx context.Context, options *options) (int, error) {
	c, err := client.New()
	if err != nil {
		return 0, err
	}
	job := options.job
	job.Umask = cli.Umask()
	// A directory that has been removed is one that no node has.
	job.Dir, _ = os.Getwd()
	if options.dryRun {
		return 0, showPlacement(ctx, c, job)
	}
	cli.WidenPipe(os.Stdout)
	r := newReport(&job)
	job.Stdin = input(r.status)
	info, err := c.Run(ctx, job)
	r.close(info, err)
	if err != nil {
		return 0, err
	}
	return *info.ExitCode, nil
}

// input returns stdin, or nil if it is not worth reading.
func input(status *cli.StatusLine) io.Reader {
	stdin, err := os.Stdin.Stat()
	switch {
	case err != nil || stdin.IsDir():
		return nil
	case cli.InForeground(os.Stdin):
		return cli.Keyboard{Status: status}
	case cli.IsTerminal(os.Stdin):
		return nil
	}
	if null, err := os.Stat(os.DevNull); err == nil && os.SameFile(stdin, null) {
		return nil
	}
	return os.Stdin
}

func showPlacement(ctx context.Context, c *client.Client, job client.Job) error {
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
