// Package gf is the command that manages a cluster, its files and its jobs.
package gf

import (
	"context"
	"os"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"gridfield/internal/cli"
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
	if len(args) > 1 && args[0] == "help" {
		args = append(slices.Clone(args[1:]), "--help")
	}
	args, help := prepare(app.Commands, args, name)
	ctx := context.Background()
	if help != name+" up" {
		ctx = cli.Interruptible()
	}
	return cli.Ending{Name: name, Help: help, Failure: 1, Misuse: 2}.Exit(ctx, app.RunContext(ctx, append([]string{name}, args...)))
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
	case c.Command.Name == name && c.Args().First() == "run":
		return cli.Usagef("there is no command run; programs are run by gfrun, and queued by gf submit")
	case c.NArg() > 0:
		return cli.NoSuchCommand(c.Args().First(), commandNames(c.Command))
	case c.Command.Name == name:
		return urfave.ShowAppHelp(c)
	default:
		return urfave.ShowSubcommandHelp(c)
	}
}

func commandNames(parent *urfave.Command) (all []string) {
	for _, command := range parent.VisibleCommands() {
		all = append(all, command.Name)
	}
	return all
}
