// Package sge is Grid Engine's commands, as front ends on the client library.
package sge

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/gridengine"
)

// command describes one of Grid Engine's commands.
type command struct {
	usage string
	// flags is nil for a command that reads its own arguments, and connects when it has.
	flags map[string]arity
	// operands is set if it takes any.
	operands bool
	run      func(*call) error
}

func commands() map[string]command {
	const jobs = "[-u USER,...] {ID[.TASKS] [-t TASKS] | NAME | all}..."
	holdFlags := map[string]arity{"-h": oneValue, "-u": oneValue, "-t": trailing}
	return map[string]command{
		"qsub": {usage: qsubUsage, run: qsub},
		"qstat": {
			usage: "[-f] [-ne] [-r] [-t] [-xml] [-g c|d|t] [-q QUEUE,...] [-s {p|r|s|z|h|a}...] [-u USER,...], or [-xml] -j [JOB,...]", run: qstat,
			flags: map[string]arity{
				"-f": noValue, "-ne": noValue, "-r": noValue, "-t": noValue, "-xml": noValue,
				"-g": oneValue, "-q": oneValue, "-s": oneValue, "-u": oneValue, "-j": maybeValue,
			},
		},
		"qdel":  {usage: "[-f] " + jobs, flags: map[string]arity{"-f": noValue, "-u": oneValue, "-t": trailing}, operands: true, run: qdel},
		"qhold": {usage: "[-h u] " + jobs, flags: holdFlags, operands: true, run: qhold},
		"qrls":  {usage: "[-h u] " + jobs, flags: holdFlags, operands: true, run: qrls},
		"qhost": {usage: "[-j] [-q] [-xml] [-h HOST,...]", flags: map[string]arity{"-j": noValue, "-q": noValue, "-xml": noValue, "-h": oneValue}, run: qhost},
		"qacct": {
			usage: "[-j [JOB] [-t TASKS]] [-o [USER]] [-q [QUEUE]] [-b TIME] [-e TIME] [-d DAYS]", run: qacct,
			flags: map[string]arity{"-j": maybeValue, "-o": maybeValue, "-q": maybeValue, "-t": oneValue, "-b": oneValue, "-e": oneValue, "-d": oneValue},
		},
	}
}

// Names returns the names of the commands.
func Names() []string { return slices.Sorted(maps.Keys(commands())) }

// call is one run of a command.
type call struct {
	command
	arguments
	name    string
	ctx     context.Context
	cluster *client.Client
	// out keeps its first error, which fails the command.
	out *bufio.Writer
	// code is the exit code, unless the command ends in an error.
	code int
}

// Main runs the command that has one of Names, and returns its exit code.
func Main(name string, args []string) int {
	c := &call{command: commands()[name], name: name, ctx: context.Background(), out: bufio.NewWriterSize(os.Stdout, 64<<10)}
	err := c.start(args)
	if errors.Is(err, errHelp) {
		c.printf("usage: %s %s\n", name, c.usage)
		err = nil
	}
	if err = cmp.Or(c.out.Flush(), err); err == nil {
		return c.code
	}
	if interrupt, ok := cli.Interruption(c.ctx, err); ok {
		return interrupt.Exit()
	}
	cli.Complain(name, err)
	if errors.As(err, &cli.UsageError{}) || errors.As(err, &gridengine.OptionError{}) {
		return 2
	}
	return 1
}

func (c *call) start(args []string) (err error) {
	if c.words = args; c.flags == nil {
		return c.run(c)
	}
	if c.arguments, err = parseArguments(c.flags, args); err != nil {
		return err
	}
	if !c.operands && len(c.words) > 0 {
		return invalidArgument(c.words[0])
	}
	if c.cluster, err = client.New(); err != nil {
		return err
	}
	return c.run(c)
}

func (c *call) printf(format string, args ...any) { fmt.Fprintf(c.out, format, args...) }

// failf prints on stderr, and sets the exit code unless an earlier failure has.
func (c *call) failf(code int, format string, args ...any) {
	_ = c.out.Flush()
	fmt.Fprintf(os.Stderr, format, args...)
	c.code = cmp.Or(c.code, code)
}
