package gfarm

import (
	"gridfield/internal/cli"
	"gridfield/internal/cli/rsh"
)

func rcmd(args []string) int { return rsh.Run(cli.Interruptible(), "gfrcmd", args) }
