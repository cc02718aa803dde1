package gf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/lazy"
	"gridfield/internal/names"
	"gridfield/launch/workflow/rules"
)

func flowRunCommand() *urfave.Command {
	return &urfave.Command{
		Name: "run", Usage: "run what is not up to date in a file of rules", ArgsUsage: "[FILE] [TARGET...] [NAME=VALUE...]",
		Description: "FILE is Makeflow, or else Makefile, unless the first operand is a local file. An input is a cluster path\n" +
			"or else a local file, which is shipped. Outputs are cluster paths. Ctrl-C cancels the job.\n" +
			"Exit code: 0, or that of the first task to fail; 1 if the workflow is refused; 125 if the cluster failed it;\n" +
			"130 if it was cancelled.",
		Flags: append(flags(
			textFlag("dir", "relative names are under the cluster's `PATH` (default: the home directory)"),
			switchFlag("dot", "print the graph for Graphviz, and stop"),
		), flowFlags()...),
		Action: action(0, anyNumber, flowRun),
	}
}

func flowRun(c *call) error {
	file, wanted, err := flowOperands(c.Args().Slice())
	if err != nil {
		return err
	}
	options, err := flowOptions(c.Context, filepath.Base(file))
	if err != nil {
		return err
	}
	wanted.Dir = c.String("dir")
	graph, err := c.Cluster.LoadRules(c.Ctx, file, wanted)
	switch unknown, _ := errors.AsType[*rules.TargetError](err); {
	case unknown != nil && unknown.Target == c.Args().First():
		return fmt.Errorf("%w; nor is it a local file of rules", err)
	case err != nil:
		return err
	case c.Bool("dot"):
		return graph.WriteDOT(os.Stdout)
	}
	info, err := c.runFlow(graph, options)
	if info.ExitCode != nil && c.Bool("json") {
		return cmp.Or(c.printJobJSON(newJobRow(info)), err)
	}
	return err
}

var assignment = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*=`)

// flowOperands tells the file of rules from targets and variables.
func flowOperands(operands []string) (file string, options client.RulesOptions, err error) {
	for _, operand := range operands {
		switch {
		case assignment().MatchString(operand):
			options.Variables = append(options.Variables, operand)
		case file == "" && options.Targets == nil && isLocalFile(operand):
			file = operand
		default:
			options.Targets = append(options.Targets, operand)
		}
	}
	for _, usual := range []string{"Makeflow", "Makefile"} {
		if file == "" && isLocalFile(usual) {
			file = usual
		}
	}
	switch {
	case file != "":
		return file, options, nil
	case options.Targets != nil:
		return "", options, fmt.Errorf("%s: no such file of rules, and no Makeflow or Makefile here in which it could be a target", names.Quote(options.Targets[0]))
	default:
		return "", options, cli.Usagef("there is no Makeflow or Makefile here; name a file of rules")
	}
}

// isLocalFile counts one that cannot be looked at, so that reading it says why.
func isLocalFile(file string) bool {
	info, err := os.Stat(file)
	return err == nil && !info.IsDir() || errors.Is(err, fs.ErrPermission)
}
