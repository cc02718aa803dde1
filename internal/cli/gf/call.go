package gf

import (
	"errors"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

// call is one run of a command that talks to the cluster.
type call struct {
	*urfave.Context
	cli.Errands
	failed bool
	// forgiven is an error that a flag says is none.
	forgiven error
}

const anyNumber = -1

// offline checks the number of operands, for a command that needs no profile.
func offline(least, most int, run urfave.ActionFunc) urfave.ActionFunc {
	return func(c *urfave.Context) error {
		if c.NArg() < least {
			return cli.Usagef("%s needs %s", c.Command.Name, c.Command.ArgsUsage)
		} else if most != anyNumber && c.NArg() > most {
			return cli.Usagef("%s does not take the operand %s", c.Command.Name, names.Quote(c.Args().Get(most)))
		}
		return run(c)
	}
}

// action is offline for a command that talks to the cluster.
func action(least, most int, run func(*call) error) urfave.ActionFunc {
	return offline(least, most, func(c *urfave.Context) error {
		cluster, err := client.New()
		if err != nil {
			return err
		}
		this := &call{Context: c}
		this.Errands = cli.Errands{Ctx: c.Context, Cluster: cluster, Report: this.report}
		if err := run(this); err != nil || !this.failed {
			return err
		}
		return cli.ExitCode(1)
	})
}

func (c *call) report(err error) {
	if c.forgiven == nil || !errors.Is(err, c.forgiven) {
		cli.Complain(name, err)
		c.failed = true
	}
}

// eachMatch visits all that the patterns match.
func (c *call) eachMatch(patterns []string, visit func(client.Entry) error) error {
	return c.EachMatch(patterns, func(m cli.Match) error { return visit(m.Entry) })
}

// beneath visits an entry and all beneath it. It follows no link.
func (c *call) beneath(top client.Entry, visit func(client.Entry) error) error {
	if !top.IsDir() {
		return visit(top)
	}
	return c.Walk(top.Path, visit)
}

func (c *call) eachBeneath(patterns []string, visit func(top, entry client.Entry) error) error {
	return c.eachMatch(patterns, func(top client.Entry) error {
		return c.beneath(top, func(entry client.Entry) error { return visit(top, entry) })
	})
}

// ifOpen has use called only for a file that could be opened.
func ifOpen(use func(*client.File) error) func(*client.File, error) error {
	return func(file *client.File, err error) error {
		if err != nil {
			return err
		}
		return use(file)
	}
}
