package gf

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

func clusterCommands() []*urfave.Command {
	const category = "Cluster"
	dir := textFlag("dir", "the cluster's `DIRECTORY` (default: that of GF_CONFIG, or the user's own)")
	return []*urfave.Command{
		{
			Name: "up", Category: category, Usage: "start a cluster here, on ssh hosts or in a Slurm job, or what is down of it", ArgsUsage: "[-- COMMAND...]",
			Description: "With COMMAND, the cluster lasts as long as that does, in a temporary directory unless --dir is given.\n" +
				"With --hosts or --slurm, the metadata server runs here, and gfd is copied to the other machines.",
			Flags: []urfave.Flag{
				dir, textFlag("nodes", "run `N` nodes on this machine (default: 2, or none if there are hosts)"), textFlag("slots", "let each node run `N` tasks at once (default: its CPUs)"),
				textFlag("mem", "let each node's tasks ask for `SIZE` of memory in all (default: the machine's)"),
				textFlag("metas", "run `M` metadata servers, of which any minority may fail (default: 1)"),
				textFlag("sites", "put the nodes, in order, in the sites of a `LIST` such as a=2,b=2"), textFlag("site", "put them all in `SITE`"),
				textFlag("hosts", "run a node on each ssh host of a `LIST` such as a,me@b,n[1-4], or of a file"),
				textFlag("ssh", "reach the hosts with `COMMAND` (default: ssh)"),
				switchFlag("slurm", "run a node on each node of this Slurm allocation"), hostDirFlag(),
				textFlag("listen", "listen on this machine's `ADDRESS` (default: loopback, or the one that the hosts see)"),
				&urfave.StringSliceFlag{Name: "set", Usage: "change a setting, as `KEY=VALUE`", KeepSpace: true},
			},
			Action: up,
		},
		growCommand(),
		{Name: "down", Category: category, Usage: "stop a cluster that gf up started; its data stays", Flags: []urfave.Flag{dir}, Action: down},
		restartCommand(),
		{Name: "status", Category: category, Usage: "show the cluster's health", Flags: []urfave.Flag{jsonFlag()}, Action: action(0, 0, status)},
		doctorCommand(),
		consoleCommand(),
		{Name: "nodes", Category: category, Usage: "list the nodes", Flags: []urfave.Flag{jsonFlag()}, Action: action(0, 0, nodes)},
		{
			Name: "config", Category: category, Usage: "show or change the cluster's settings", ArgsUsage: "[get KEY | set KEY VALUE]",
			Flags: []urfave.Flag{jsonFlag()}, Action: action(0, 3, config),
		},
	}
}

func status(c *call) error {
	s, err := c.Cluster.Status(c.Ctx)
	if err != nil {
		return err
	} else if c.Bool("json") {
		return printJSON(s)
	}
	skew := "none"
	if offset := show.Skew(s.ClockSkew); offset != "0s" {
		skew = offset + " on " + s.SkewedNode
	}
	return printFields(os.Stdout,
		"leader", s.Leader, "metadata servers", strings.Join(s.Metas, ", "), "nodes up", fmt.Sprintf("%d of %d", s.NodesUp, s.Nodes),
		"fragments short of copies", fmt.Sprint(s.UnderReplicated), "fragments missing", fmt.Sprint(s.Missing),
		"handshakes", fmt.Sprint(s.Handshakes), "clock skew", skew)
}

func nodes(c *call) error {
	all, err := c.Cluster.Nodes(c.Ctx)
	if err != nil {
		return err
	}
	list := newListing(c, []string{"NAME", "SITE", "STATE", "SLOTS", "BUSY", "USED", "FREE", "SKEW", "ADDRESS", "VERSION"}, func(n client.Node) []string {
		return []string{
			n.Name, n.Site, show.NodeState(n), strconv.Itoa(n.Slots), strconv.Itoa(n.SlotsUsed),
			cli.FormatSize(n.BytesUsed), cli.FormatSize(n.BytesFree), show.Skew(n.ClockSkew), n.Address, orDash(n.Version),
		}
	})
	err = list.Close(list.AddAll(all))
	for _, n := range all {
		for _, disk := range n.Disks {
			if disk.Trouble != "" && !c.Bool("json") {
				fmt.Fprintf(os.Stderr, "On %s, disk %s is out of service: %s\n", n.Name, names.Quote(disk.Dir), disk.Trouble)
			}
		}
	}
	return err
}

func config(c *call) error {
	verb, key := c.Args().First(), c.Args().Get(1)
	if verb == "set" && c.NArg() == 3 {
		return c.Cluster.Set(c.Ctx, client.Setting{Key: key, Value: c.Args().Get(2)})
	} else if c.NArg() > 0 && (verb != "get" || c.NArg() != 2) {
		return cli.Usagef("config takes %s", c.Command.ArgsUsage)
	}
	settings, err := c.Cluster.Settings(c.Ctx)
	if err != nil {
		return err
	}
	if verb == "" {
		list := newListing(c, nil, func(s client.Setting) []string { return []string{s.Key, s.Value} })
		return list.Close(list.AddAll(settings))
	}
	i := slices.IndexFunc(settings, func(s client.Setting) bool { return s.Key == key })
	if i < 0 {
		return fmt.Errorf("there is no setting %s; see: gf config", names.Quote(key))
	} else if c.Bool("json") {
		return printJSON(settings[i])
	}
	_, err = fmt.Println(settings[i].Value)
	return err
}
