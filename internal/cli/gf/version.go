package gf

import (
	"os"

	urfave "github.com/urfave/cli/v2"

	"gridfield/internal/version"
)

func versionCommand() *urfave.Command {
	return &urfave.Command{
		Name: "version", Category: "Shell", Usage: "show which source this program was built from", Flags: flags(jsonFlag()),
		Description: "For the daemons' versions, see: gf nodes, gf meta",
		Action:      offline(0, 0, func(c *urfave.Context) error { return version.Print(os.Stdout, name, c.Bool("json")) }),
	}
}
