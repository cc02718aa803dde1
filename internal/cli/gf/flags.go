package gf

import (
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"gridfield/internal/cli"
	"gridfield/internal/names"
)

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

func flagNames(command *urfave.Command) (all []string) {
	for _, f := range command.VisibleFlags() {
		all = append(all, f.Names()...)
	}
	return all
}

// badUsage words the library's complaint about a flag as the other commands would.
func badUsage(c *urfave.Context, err error, isSubcommand bool) error {
	if !isSubcommand {
		return cli.Usagef("name a command first, and then its flags")
	}
	args, known := c.Lineage()[1].Args().Tail(), flagNames(c.Command)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		flag, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		bundle := !strings.HasPrefix(args[i], "--") && !strings.ContainsFunc(flag, func(r rune) bool { return !slices.Contains(known, string(r)) })
		switch {
		case !slices.Contains(known, flag) && !bundle:
			return cli.NoSuchFlag(args[i], known)
		case hasValue || !takesValue(c.Command, flag):
		case i+1 == len(args):
			return cli.Usagef("%s needs a value", args[i])
		default:
			i++
		}
	}
	return cli.Usagef("%w", err)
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
	return cli.Usagef("%s %s: %v", cli.Dashed(flag), names.Quote(text), err)
}

func positive(text string) (int, error) { return cli.ParseCount(text, 1) }

func textFlag(flag, usage string) urfave.Flag { return &urfave.StringFlag{Name: flag, Usage: usage} }

func switchFlag(flag, usage string, aliases ...string) urfave.Flag {
	return &urfave.BoolFlag{Name: flag, Usage: usage, Aliases: aliases, DisableDefaultText: true}
}

func jsonFlag() urfave.Flag { return switchFlag("json", "print JSON") }

func flags(all ...urfave.Flag) []urfave.Flag { return all }
