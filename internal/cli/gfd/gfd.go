// Package gfd is the daemon's command line.
package gfd

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"gridfield/internal/cli"
	"gridfield/internal/version"
)

// command is one thing that gfd does. prepare defines its flags, and returns what runs once they are set.
type command struct {
	name, operand, help string
	prepare             func(*flag.FlagSet) func(operand string) error
}

var commands = []command{
	{"init", "", initHelp, initCommand},
	{"join", "TOKEN", joinHelp, joinCommand},
	{"serve", "", serveHelp, serveCommand},
	{"check", "", checkHelp, checkCommand},
	{"profile", "FILE", profileHelp, profileCommand},
	{"restore", "FILE", restoreHelp, restoreCommand},
	{"sweep", "", sweepHelp, sweepCommand},
	{"version", "", versionHelp, versionCommand},
	{"host", "", hostHelp, hostCommand},
	{"lend", "", lendHelp, lendCommand},
}

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	switch {
	case version.Answer(os.Stdout, "gfd", args):
		return 0
	case len(args) == 0:
		fmt.Fprint(os.Stderr, usage)
		return 2
	case args[0] == "help":
		args = append(slices.Clone(args[1:]), "--help")
	}
	if args[0] == "-h" || args[0] == "--help" {
		fmt.Print(usage)
		return 0
	}
	var known []string
	for _, c := range commands {
		known = append(known, c.name)
	}
	help, err := "gfd", cli.NoSuchCommand(args[0], known)
	if i := slices.Index(known, args[0]); i >= 0 {
		help, err = "gfd "+args[0], commands[i].run(args[1:])
	}
	return cli.Ending{Name: "gfd", Help: help, Failure: 1, Misuse: 2}.Exit(context.Background(), err)
}

func versionCommand(flags *flag.FlagSet) func(string) error {
	asJSON := flags.Bool("json", false, "")
	return func(string) error { return version.Print(os.Stdout, "gfd", *asJSON) }
}

func (c command) run(args []string) error {
	flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	run := c.prepare(flags)
	operands, err := parse(flags, args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		_, err = fmt.Print(c.help)
		return err
	case err != nil:
		return err
	case c.operand == "" && len(operands) > 0:
		return cli.Usagef("%s takes no operand", c.name)
	case c.operand != "" && len(operands) != 1:
		return cli.Usagef("%s needs one %s", c.name, c.operand)
	}
	return run(append(operands, "")[0])
}

// parse takes flags before or after the operands, and returns those.
func parse(flags *flag.FlagSet, args []string) (operands []string, err error) {
	for ; ; args = flags.Args()[1:] {
		if err := cli.ParseFlags(flags, args); err != nil || flags.NArg() == 0 {
			return operands, err
		}
		operands = append(operands, flags.Arg(0))
	}
}

// textFlag refuses an empty value, which is more likely an unset variable than a wish for the default.
func textFlag(flags *flag.FlagSet, name string, value *string) *string {
	flags.Func(name, "", func(text string) error {
		if *value = text; text == "" {
			return errors.New("it is empty")
		}
		return nil
	})
	return value
}

func dirFlag(flags *flag.FlagSet) *string { return textFlag(flags, "dir", new(string)) }
