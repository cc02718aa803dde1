package gf

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

func replicaCommands() []*urfave.Command {
	const category = "Replicas"
	return []*urfave.Command{
		{
			Name: "rep", Category: category, Usage: "show or set how many copies files have", ArgsUsage: "PATH...",
			Description: "On a directory it sets the rule of all that is beneath it, and of the files that are made there later.\n" +
				"Without --site it replaces the whole rule. The copies are made, or trimmed, in the background.",
			Flags: flags(
				textFlag("copies", "keep `N` copies of each fragment"),
				&urfave.StringSliceFlag{Name: "site", Usage: "keep those N in `SITE`, and leave the rest of the rule as it is; repeatable"},
				switchFlag("clear", "go back to the rule of the directory above, or to the cluster's default"),
				switchFlag("wait", "return when the copies are as the rule asks"), jsonFlag()),
			Action: action(1, anyNumber, rep),
		},
		{
			Name: "check", Category: category, Usage: "find missing, short and corrupt replicas, and start their repair", ArgsUsage: "[PATH...]",
			Description: "Without a path it checks all files or, for a user who is no admin, their home. It exits 1 if it finds anything.",
			Flags:       flags(switchFlag("deep", "read every replica through, and not only look at its size"), jsonFlag()),
			Action:      action(0, anyNumber, check),
		},
		{
			Name: "drain", Category: category, Usage: "move a node's replicas to the others, and give it no new work", ArgsUsage: "NODE...",
			Flags: flags(switchFlag("wait", "return when it holds nothing and runs nothing")), Action: action(1, anyNumber, drain),
		},
		{
			Name: "undrain", Category: category, Usage: "let a node take replicas and tasks again", ArgsUsage: "NODE...",
			Action: action(1, anyNumber, func(c *call) error {
				return c.EachOperand(c.Args().Slice(), func(node string) error { return c.Cluster.Undrain(c.Ctx, node) })
			}),
		},
		{
			Name: "rebalance", Category: category, Usage: "move replicas until the nodes are about equally full",
			Flags:  flags(jsonFlag(), &urfave.BoolFlag{Name: "wait", Hidden: true}),
			Action: action(0, 0, rebalance),
		},
		{
			Name: "node", Category: category, Usage: "take a node that is drained or down out of the cluster for good", ArgsUsage: "rm NODE...",
			Flags: flags(switchFlag("force", "even if it is in use, or has the last copy of something", "f")), Action: action(2, anyNumber, node),
		},
	}
}

type ruleRow struct {
	show.JSONPath
	client.Rule
}

func rep(c *call) error {
	sites, least := c.StringSlice("site"), 1
	if sites != nil {
		least = 0
	}
	copies, err := parsed(c.Context, "copies", func(text string) (int, error) { return cli.ParseCount(text, least) })
	var set func(e client.Editor, path string) error
	switch {
	case err != nil:
		return err
	case sites != nil && !c.IsSet("copies"):
		return cli.Usagef("--site needs --copies")
	case c.IsSet("copies") && c.Bool("clear"):
		return cli.Usagef("give only one of --copies and --clear")
	case c.IsSet("copies"):
		set = func(e client.Editor, path string) error { return e.SetRule(c.Ctx, path, copies, sites...) }
	case c.Bool("clear"):
		set = func(e client.Editor, path string) error { return e.ClearRule(c.Ctx, path) }
	case !c.Bool("wait"):
		return showRules(c)
	}
	return c.eachTarget(c.Args().Slice(), func(top client.Entry) error {
		if set != nil {
			if err := c.SetRules(top, set); err != nil {
				return err
			}
		}
		if !c.Bool("wait") {
			return nil
		}
		_, err := copying(func(progress func(client.Copied)) (client.Copied, error) {
			return c.Cluster.Mend(c.Ctx, top.Path, client.MendOptions{Progress: progress})
		})
		return err
	})
}

// eachTarget visits all that the patterns match, through links, each with the rule that holds for it.
func (c *call) eachTarget(patterns []string, visit func(client.Entry) error) error {
	return c.eachMatch(patterns, func(match client.Entry) (err error) {
		if match.IsSymlink() || match.IsDir() {
			if match, err = c.Cluster.Stat(c.Ctx, match.Path); err != nil {
				return err
			}
		}
		return visit(match)
	})
}

func showRules(c *call) error {
	list := newListing(c, []string{"COPIES", "SITES", "PATH"}, func(r ruleRow) []string {
		return []string{strconv.Itoa(r.Copies), orDash(show.Sites(r.Rule)), names.Quote(r.Path)}
	})
	return list.Close(c.eachTarget(c.Args().Slice(), func(e client.Entry) (err error) {
		if e.Rule.Copies == 0 {
			if e.Rule.Copies, err = c.Cluster.DefaultCopies(c.Ctx); err != nil {
				return err
			}
		}
		return list.Add(ruleRow{show.JSONPathOf(e.Path), e.Rule})
	}))
}

func orDash(text string) string {
	if text == "" {
		return "-"
	}
	return text
}

// copying shows the progress of work that makes replicas.
func copying(work func(progress func(client.Copied)) (client.Copied, error)) (client.Copied, error) {
	var latest atomic.Pointer[client.Copied]
	latest.Store(&client.Copied{})
	status := cli.NewStatusLine(func() string { return describeCopied(*latest.Load()) })
	defer status.Close()
	return work(func(copied client.Copied) { latest.Store(&copied) })
}

func describeCopied(copied client.Copied) string {
	return fmt.Sprintf("%s copied, %s", names.Count(int(copied.Replicas), "replica"), cli.FormatSize(copied.Bytes))
}

type findingRow struct {
	show.JSONPath
	client.Finding
}

func check(c *call) error {
	paths, err := c.checkedPaths()
	if err != nil {
		return err
	}
	var before, checked atomic.Int64
	status := cli.NewStatusLine(func() string { return names.Count(int(checked.Load()), "fragment") + " checked" })
	list := newListing(c, []string{"PROBLEM", "COPIES", "DAMAGED ON", "FRAGMENT", "PATH"}, func(f findingRow) []string {
		return []string{
			string(f.Problem), fmt.Sprintf("%d of %d", f.Copies, f.Wanted), orDash(strings.Join(f.Damaged, ",")), strconv.Itoa(f.Index), names.Quote(f.Finding.Path),
		}
	})
	options := client.CheckOptions{Deep: c.Bool("deep"), Progress: func(fragments int64) { checked.Store(before.Load() + fragments) }}
	err = c.eachMatch(paths, func(top client.Entry) error {
		before.Store(checked.Load())
		for finding, err := range c.Cluster.Check(c.Ctx, top.Path, options) {
			status.Close()
			if err == nil {
				err = list.Add(findingRow{show.JSONPathOf(finding.Path), finding})
			}
			if err := c.Tolerate(err); err != nil {
				return err
			}
		}
		return nil
	})
	status.Close()
	if err := list.Close(err); err != nil {
		return err
	} else if list.Rows() > 0 {
		return fmt.Errorf("%d of %s are not as they should be; repair has started on those that have a good copy", list.Rows(), names.Count(int(checked.Load()), "fragment"))
	}
	if cli.IsTerminal(os.Stderr) && !c.failed {
		fmt.Fprintln(os.Stderr, names.Count(int(checked.Load()), "fragment"), "checked, and nothing found")
	}
	return nil
}

func (c *call) checkedPaths() ([]string, error) {
	if c.NArg() > 0 {
		return c.Args().Slice(), nil
	}
	accounts, err := c.Cluster.Accounts(c.Ctx)
	if slices.ContainsFunc(accounts.Users, func(u client.User) bool { return u.Name == c.Cluster.User() && u.Admin }) {
		return []string{"/"}, nil
	}
	return []string{"."}, err
}

// drain marks every node first, so that nothing is moved from one of them to another.
func drain(c *call) error {
	var marked []string
	err := c.EachOperand(c.Args().Slice(), func(node string) error {
		err := c.Cluster.Drain(c.Ctx, node)
		if err == nil && c.Bool("wait") {
			marked = append(marked, node)
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.EachOperand(marked, func(node string) error {
		if _, err := copying(func(progress func(client.Copied)) (client.Copied, error) {
			return c.Cluster.Empty(c.Ctx, node, progress)
		}); err != nil {
			return fmt.Errorf("node %s is still draining: %w", node, err)
		}
		return nil
	})
}

func rebalance(c *call) error {
	copied, err := copying(func(progress func(client.Copied)) (client.Copied, error) { return c.Cluster.Rebalance(c.Ctx, progress) })
	if err != nil {
		return err
	} else if c.Bool("json") {
		return printJSON(copied)
	}
	_, err = fmt.Println(describeCopied(copied))
	return err
}

func node(c *call) error {
	if c.Args().First() != "rm" {
		return cli.Usagef("node takes %s", c.Command.ArgsUsage)
	}
	return c.EachOperand(c.Args().Tail(), func(node string) error { return c.Cluster.RemoveNode(c.Ctx, node, c.Bool("force")) })
}
