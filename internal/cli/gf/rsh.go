package gf

import (
	urfave "github.com/urfave/cli/v2"

	"gridfield/internal/cli"
	"gridfield/internal/cli/rsh"
)

func rshCommand() *urfave.Command {
	return &urfave.Command{
		Name: "rsh", Usage: "run a shell command on a node, in place of rsh or ssh", ArgsUsage: rsh.Operands, SkipFlagParsing: true,
		Action: func(c *urfave.Context) error { return cli.ExitCode(rsh.Run(c.Context, name+" rsh", c.Args().Slice())) },
	}
}
