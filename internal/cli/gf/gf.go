// Package gf is the command that manages a cluster, its files and its jobs.
package gf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

const name = "gf"

// usageError is a command line that makes no sense, whatever the cluster holds.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitCode ends the command with nothing more to say.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprint("exit code ", int(e)) }

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	app := &urfave.App{
		Name: name, HelpName: name, Usage: "manage a Gridfield cluster, its files and its jobs",
		UsageText: "gf COMMAND [flags] [operands]",
		Description: "A cluster path is /a/b or gf:/a/b; a relative one starts at /home/USER. Quote a glob.\n" +
			"GF_CONFIG names the cluster's profile. To run programs, see: gfrun --help\n" +
			"Exit code: 0, 1 for a failure, 2 for bad usage.",
		Commands:               slices.Concat(clusterCommands(), fileCommands(), jobCommands()),
		UseShortOptionHandling: true, DisableSliceFlagSeparator: true,
		ExitErrHandler: func(*urfave.Context, error) {},
		OnUsageError:   badUsage,
		Action: func(c *urfave.Context) error {
			if c.NArg() == 0 {
				return urfave.ShowAppHelp(c)
			}
			return usagef("there is no command %s", names.Quote(c.Args().First()))
		},
	}
	ctx, help := context.Background(), name
	for _, command := range app.Commands {
		// Without HideHelpCommand, no file could be named "help" or "h".
		command.OnUsageError, command.HideHelpCommand, command.UseShortOptionHandling = badUsage, true, true
		if len(args) > 0 && command.HasName(args[0]) {
			args, help = append(args[:1:1], flagsFirst(command, args[1:])...), name+" "+args[0]
		}
	}
	if help != name+" up" {
		ctx = cli.Interruptible()
	}
	return exit(ctx, help, app.RunContext(ctx, append([]string{name}, args...)))
}

func badUsage(_ *urfave.Context, err error, _ bool) error { return usageError{err} }

func exit(ctx context.Context, command string, err error) int {
	if interrupt, ok := cli.Interruption(ctx, err); ok {
		return interrupt.Exit()
	}
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return int(code)
	}
	if _, ok := errors.AsType[usageError](err); ok {
		cli.Complain(name, fmt.Errorf("%w; see: %s --help", err, command))
		return 2
	}
	cli.Complain(name, err)
	return 1
}

// flagsFirst moves the flags ahead of the operands, where the library stops looking for them.
func flagsFirst(command *urfave.Command, args []string) []string {
	var flags, operands []string
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			operands, i = append(operands, args[i+1:]...), len(args)
		case command.Name == "up" && !strings.HasPrefix(arg, "-"):
			// The rest are that command's own.
			operands, i = args[i:], len(args)
		case len(arg) < 2 || arg[0] != '-':
			operands = append(operands, arg)
		case takesValue(command, strings.TrimLeft(arg, "-")) && i+1 == len(args):
			// Left last, so that the library says that its value is missing.
			return append(flags, arg)
		case takesValue(command, strings.TrimLeft(arg, "-")):
			flags, i = append(flags, arg, args[i+1]), i+1
		case len(arg) > 2 && takesValue(command, arg[1:2]) && arg[2] >= '0' && arg[2] <= '9':
			flags = append(flags, arg[:2], arg[2:])
		default:
			flags = append(flags, arg)
		}
	}
	return slices.Concat(flags, []string{"--"}, operands)
}

func takesValue(command *urfave.Command, flagName string) bool {
	return slices.ContainsFunc(command.Flags, func(f urfave.Flag) bool {
		_, isSwitch := f.(*urfave.BoolFlag)
		return !isSwitch && slices.Contains(f.Names(), flagName)
	})
}

// call is one run of a command that talks to the cluster.
type call struct {
	*urfave.Context
	ctx     context.Context
	cluster *client.Client
	failed  bool
}

const anyNumber = -1

// action checks the number of operands, and connects.
func action(least, most int, run func(*call) error) urfave.ActionFunc {
	return func(c *urfave.Context) error {
		if c.NArg() < least {
			return usagef("%s needs %s", c.Command.Name, c.Command.ArgsUsage)
		} else if most != anyNumber && c.NArg() > most {
			return usagef("%s does not take the operand %s", c.Command.Name, names.Quote(c.Args().Get(most)))
		}
		cluster, err := client.New()
		if err != nil {
			return err
		}
		this := &call{Context: c, ctx: c.Context, cluster: cluster}
		if err := run(this); err != nil || !this.failed {
			return err
		}
		return exitCode(1)
	}
}

// tolerate reports an error that concerns one operand, so that the command goes on with the others
// and fails at the end. It returns the errors that would only come again.
func (c *call) tolerate(err error) error {
	if _, interrupted := cli.Interruption(c.ctx, err); err == nil || interrupted || errors.Is(err, client.ErrNoServer) {
		return err
	}
	cli.Complain(name, err)
	c.failed = true
	return nil
}

// eachMatch calls visit for all that the patterns match.
func (c *call) eachMatch(patterns []string, visit func(client.Entry) error) error {
	for _, pattern := range patterns {
		for entry, err := range c.cluster.Glob(c.ctx, pattern) {
			if err == nil {
				err = visit(entry)
			}
			if err := c.tolerate(err); err != nil {
				return err
			}
		}
	}
	return nil
}

// parsed returns the value of a flag, or zero if it is not given.
func parsed[T any](c *urfave.Context, flag string, parse func(string) (T, error)) (value T, err error) {
	if !c.IsSet(flag) {
		return value, nil
	}
	if value, err = parse(c.String(flag)); err != nil {
		err = usagef("%s%s %s: %v", "--"[:min(2, len(flag))], flag, names.Quote(c.String(flag)), err)
	}
	return value, err
}

func positive(text string) (int, error) { return cli.ParseCount(text, 1) }

func textFlag(flag, usage string) urfave.Flag { return &urfave.StringFlag{Name: flag, Usage: usage} }

func switchFlag(flag, usage string, aliases ...string) urfave.Flag {
	return &urfave.BoolFlag{Name: flag, Usage: usage, Aliases: aliases, DisableDefaultText: true}
}

func jsonFlag() urfave.Flag { return switchFlag("json", "print JSON") }
