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
	request, err := parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Printf(usage, name)
		return 0
	} else if err != nil {
		cli.Complain(name, fmt.Errorf("%w; see: %s --help", err, name))
		return ownFailure
	}
	code, err := request.run(ctx)
	if interrupt, ok := cli.Interruption(ctx, err); ok {
		return interrupt.Exit()
	} else if err != nil {
		cli.Complain(name, err)
		return ownFailure
	}
	return code
}

func (r *request) run(ctx context.Context) (int, error) {
	c, err := client.New()
	if err != nil {
		return 0, err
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
		return 0, err
	case info.State == client.JobCancelled:
		return 0, fmt.Errorf("job %d was cancelled", info.ID)
	}
	return *info.ExitCode, nil
}
