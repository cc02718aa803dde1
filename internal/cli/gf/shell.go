package gf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"gridfield/internal/cli"
	"gridfield/internal/cli/gfarm"
	"gridfield/internal/cli/sge"
	"gridfield/internal/names"
)

func shellCommands() []*urfave.Command {
	const category = "Shell"
	return []*urfave.Command{
		{Name: "links", Category: category, Usage: "make links named after Gfarm's and Grid Engine's commands", ArgsUsage: "DIR", Action: offline(1, 1, links)},
		{
			Name: "completion", Category: category, Usage: "print the script that completes commands, flags and cluster paths", ArgsUsage: "bash|zsh",
			Description: `Add to ~/.bashrc: eval "$(gf completion bash)"`, Action: completion,
		},
		versionCommand(),
		{Name: "complete", Hidden: true, SkipFlagParsing: true, Action: complete},
	}
}

// LinkNames returns the commands that gf stands in for.
func LinkNames() []string { return slices.Concat(gfarm.Names(), sge.Names(), []string{gfarmMount}) }

// MainAs runs the command that a link to gf is named after.
func MainAs(program string, args []string) int {
	switch as := filepath.Base(program); {
	case slices.Contains(gfarm.Names(), as):
		return gfarm.Main(as, args)
	case slices.Contains(sge.Names(), as):
		return sge.Main(as, args)
	case as == gfarmMount:
		return Main(append([]string{"mount"}, args...))
	}
	return Main(args)
}

func links(c *urfave.Context) error {
	self, err := os.Executable()
	if err = errors.Join(err, os.MkdirAll(c.Args().First(), 0o755)); err != nil {
		return err
	}
	for _, command := range LinkNames() {
		link := filepath.Join(c.Args().First(), command)
		// One of ours, from wherever gf was before.
		if old, _ := os.Readlink(link); old == self || filepath.Base(old) == name {
			_ = os.Remove(link)
		}
		if failure := os.Symlink(self, link); errors.Is(failure, fs.ErrExist) {
			cli.Complain(name, fmt.Errorf("%s: left alone, since it is not a link to gf", names.Quote(link)))
			err = cli.ExitCode(1)
		} else if failure != nil {
			return fmt.Errorf("%s: %w", names.Quote(link), errors.Unwrap(failure))
		}
	}
	return err
}
