package gf

import (
	"os"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

func groupCommands() []*urfave.Command {
	const category = "Cluster"
	return []*urfave.Command{
		{
			Name: "meta", Category: category, Usage: "list or remove metadata servers", ArgsUsage: "[list | rm NAME]",
			Description: "To add some, run: gf up --metas M, or for another machine: gf token --meta", Flags: flags(jsonFlag()), Action: action(0, 2, meta),
		},
		tokenCommand(),
		{
			Name: "backup", Category: category, Usage: "save the metadata and the cluster's keys in a local file", ArgsUsage: "FILE",
			Description: "Whoever has FILE can act as any user. To go back to it, run: gfd restore FILE", Action: action(1, 1, backup),
		},
	}
}

func meta(c *call) error {
	if c.Args().First() == "rm" && c.NArg() == 2 {
		return c.Cluster.RemoveMeta(c.Ctx, c.Args().Get(1))
	} else if !c.lists() {
		return cli.Usagef("meta takes %s", c.Command.ArgsUsage)
	}
	members, err := c.Cluster.Metas(c.Ctx)
	if err != nil {
		return err
	}
	list := newListing(c, []string{"NAME", "ROLE", "STATE", "ADDRESS", "VERSION"}, func(m client.Meta) []string {
		role := "follower"
		if m.Leader {
			role = "leader"
		} else if m.Joining {
			role = "joining"
		}
		return []string{m.Name, role, map[bool]string{true: "reachable", false: "unreachable"}[m.Reachable], m.Address, orDash(m.Version)}
	})
	return list.Close(list.AddAll(members))
}

func backup(c *call) error {
	file := c.Args().First()
	// The backup takes the name over, which must not happen to a device.
	if info, err := os.Stat(file); file == "" || file == "-" || err == nil && !info.Mode().IsRegular() {
		return cli.Usagef("%s: a backup needs the name of a regular file", names.Quote(file))
	}
	return c.Cluster.Backup(c.Ctx, file)
}
