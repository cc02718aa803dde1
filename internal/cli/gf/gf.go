// Package gf is the command that manages a cluster, its files and its jobs.
package gf

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"gridfield/internal/cli"
	"gridfield/internal/names"
	"gridfield/internal/version"
)

const name = "gf"

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	if version.Answer(os.Stdout, name, args) {
		return 0
	}
	app := &urfave.App{
		Name: name, HelpName: name, Usage: "manage a Gridfield cluster, its files and its jobs",
		UsageText: "gf COMMAND [flags] [operands]",
		Description: "A cluster path is /a/b or gf:/a/b; a relative one starts at /home/USER. Quote a glob.\n" +
			"GF_CONFIG names the cluster's profile. To run programs, see: gfrun --help\n" +
			"Exit code: 0, 1 for a failure, 2 for bad usage.",
		Commands:               slices.Concat(clusterCommands(), groupCommands(), fileCommands(), replicaCommands(), jobCommands(), queueCommands(), accountCommands(), shellCommands()),
		UseShortOptionHandling: true, DisableSliceFlagSeparator: true,
		ExitErrHandler: func(*urfave.Context, error) {},
		OnUsageError:   badUsage,
		Action:         showCommands,
	}
	args, help := prepare(app.Commands, args, name)
	ctx := context.Background()
	if help != name+" up" {
		ctx = cli.Interruptible()
	}
	return exit(ctx, help, app.RunContext(ctx, append([]string{name}, args...)))
}

// prepare readies commands for the library. It returns the arguments in the order that it needs, and the command's full name.
func prepare(commands []*urfave.Command, args []string, parent string) (_ []string, fullName string) {
	for _, command := range commands {
		// Without HideHelpCommand, no file could be named "help" or "h".
		command.OnUsageError, command.HideHelpCommand, command.UseShortOptionHandling = badUsage, true, true
	}
	i := slices.IndexFunc(commands, func(command *urfave.Command) bool { return len(args) > 0 && command.HasName(args[0]) })
	if i < 0 {
		return args, parent
	}
	command, rest, fullName := commands[i], args[1:], parent+" "+args[0]
	if command.Subcommands != nil {
		rest, fullName = prepare(command.Subcommands, rest, fullName)
	} else if !command.SkipFlagParsing {
		if slices.ContainsFunc(command.Flags, func(f urfave.Flag) bool { return slices.Contains(f.Names(), "h") }) {
			// There, -h means what it does on Unix.
			urfave.HelpFlag = switchFlag("help", "show help")
		}
		rest = flagsFirst(command, rest)
	}
	return append(args[:1:1], rest...), fullName
}

// showCommands is the action of a command that only holds others.
func showCommands(c *urfave.Context) error {
	switch {
	case c.NArg() > 0:
		return cli.Usagef("there is no command %s", names.Quote(c.Args().First()))
	case c.Command.Name == name:
		return urfave.ShowAppHelp(c)
	default:
		return urfave.ShowSubcommandHelp(c)
	}
}

func badUsage(_ *urfave.Context, err error, _ bool) error { return cli.Usagef("%w", err) }

func exit(ctx context.Context, command string, err error) int {
	if interrupt, ok := cli.Interruption(ctx, err); ok {
		return interrupt.Exit()
	}
	if code, ok := errors.AsType[cli.ExitCode](err); ok || err == nil {
		return int(code)
	}
	if _, ok := errors.AsType[cli.UsageError](err); ok {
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
		case len(arg) < 2 || arg[0] != '-' || command.Name == "chmod" && strings.Trim(arg, "-rwxXst") == "":
			operands = append(operands, arg)
		case takesValue(command, strings.TrimLeft(arg, "-")) && i+1 == len(args):
			// Left last, so that the library says that its value is missing.
			return append(flags, arg)
		case takesValue(command, strings.TrimLeft(arg, "-")):
			flags, i = append(flags, arg, args[i+1]), i+1
		case len(arg) > 2 && takesValue(command, arg[1:2]) && (arg[2] >= '0' && arg[2] <= '9' || command.Name == "mount"):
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

// parsed returns the value of a flag, or zero if it is not given.
func parsed[T any](c *urfave.Context, flag string, parse func(string) (T, error)) (value T, err error) {
	if !c.IsSet(flag) {
		return value, nil
	}
	if value, err = parse(c.String(flag)); err != nil {
		err = badValue(flag, c.String(flag), err)
	}
	return value, err
}

func badValue(flag, text string, err error) error {
	return cli.Usagef("%s%s %s: %v", "--"[:min(2, len(flag))], flag, names.Quote(text), err)
}

func positive(text string) (int, error) { return cli.ParseCount(text, 1) }

func textFlag(flag, usage string) urfave.Flag { return &urfave.StringFlag{Name: flag, Usage: usage} }

func switchFlag(flag, usage string, aliases ...string) urfave.Flag {
	return &urfave.BoolFlag{Name: flag, Usage: usage, Aliases: aliases, DisableDefaultText: true}
}

func jsonFlag() urfave.Flag { return switchFlag("json", "print JSON") }
