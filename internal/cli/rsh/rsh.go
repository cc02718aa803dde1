// Package rsh is a remote shell for programs that expect rsh or ssh. It runs its command as a job of one task.
package rsh

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"gridfield/client"
	"gridfield/internal/cli"
)

// ownFailure is ssh's exit code for a failure that is not the command's.
const ownFailure = 255

// Operands is the form of the command line.
const Operands = "[-n] [-l USER] NODE COMMAND..."

const usage = `Usage: %s ` + Operands + `

Joins the words of COMMAND, and has sh run them on NODE, in your home directory and with your environment.

  rsync -a -e 'gf rsh' tree/ n1:/scratch/tree/
  pdsh -R exec -w n1,n2 gf rsh %%h uptime

  -n   give the command no input

The command always runs as you: -l, USER@NODE and ssh's options for its connection are accepted and ignored.
Exit code: the command's, or 255 if it could not be run to its end.
`

// Run carries out a command line under that name, and returns its exit code.
func Run(ctx context.Context, name string, args []string) int {
	return cli.Ending{Name: name, Help: name, Failure: ownFailure, Misuse: ownFailure}.Exit(ctx, run(ctx, name, args))
}

func run(ctx context.Context, name string, args []string) error {
	r, err := parse(args)
	if errors.Is(err, flag.ErrHelp) {
		_, err = fmt.Printf(usage, name)
		return err
	} else if err != nil {
		return cli.Usagef("%w", err)
	}
	c, err := client.New()
	if err != nil {
		return err
	}
	job := client.Job{
		Name: "rsh", Args: []string{"/bin/sh", "-c", "--", r.command}, Literal: true, Hosts: []string{r.node}, NoRerun: true,
		Env: os.Environ(), Dir: os.Getenv("HOME"), Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if !r.noInput {
		job.Stdin = cli.Input(&cli.StatusLine{})
	}
	info, err := c.Run(ctx, job)
	switch {
	case err != nil:
		return err
	case info.State == client.JobCancelled:
		return fmt.Errorf("job %d was cancelled", info.ID)
	}
	return cli.ExitCode(*info.ExitCode)
}
