package gf

import (
	"cmp"
	"fmt"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/jobflags"
)

func flowCommand() *urfave.Command {
	return &urfave.Command{
		Name: "flow", Usage: "run a workflow of make-like rules", Action: showCommands,
		UsageText: "gf flow COMMAND [flags] [operands]",
		// In "gf help flow", the library would leave the commands out.
		CustomHelpTemplate: urfave.CommandHelpTemplate + "\nCOMMANDS:{{range .Subcommands}}{{if .Flags}}\n   {{.Name}}\t{{.Usage}}{{end}}{{end}}\n",
		Subcommands:        []*urfave.Command{flowRunCommand(), flowPlanCommand(), flowReplayCommand()},
	}
}

// flowFlags are those of every command that runs a workflow.
func flowFlags() []urfave.Flag {
	return append([]urfave.Flag{
		switchFlag("dry-run", "say what would run and why, and stop", "n"),
		switchFlag("force", "run every task, even those that are up to date", "B"),
		textFlag("algorithm", "plan with `NAME`: auto, heft, adaptive, hierarchical, or none to ignore where data is"),
		switchFlag("detach", "print the job's ID, and do not wait"),
		switchFlag("json", "print JSON, and what the tasks print on stderr"),
	}, flowJobFlags()...)
}

// flowJobFlags mean what they do for gf submit.
func flowJobFlags() []urfave.Flag {
	repeatable := func(flag, usage string) urfave.Flag {
		return &urfave.StringSliceFlag{Name: flag, Usage: usage, KeepSpace: true}
	}
	return []urfave.Flag{
		repeatable("env", "give each task `NAME=VALUE`, beside the caller's variables"),
		textFlag("cpus", "give `COUNT` slots to each task whose rule does not say"),
		textFlag("mem", "give `SIZE` of memory to each task whose rule does not say"),
		textFlag("time", "stop a task whose rule does not say after `DURATION`"),
		repeatable("res", "give each task `NAME=COUNT` of a counted resource"),
		textFlag("retries", "run a task that fails again, `COUNT` times at most"),
		switchFlag("fail-fast", "end the job when a task fails"),
		switchFlag("label-source", "start each line that a task prints with the name of its first output"),
		textFlag("site", "use only the nodes of `SITE`"),
		textFlag("name", "list the job under `NAME`"),
		textFlag("queue", "wait in `QUEUE`"),
		textFlag("priority", "go before those of your jobs that have a lower `NUMBER`"),
		textFlag("begin", "start no earlier than `TIME`"),
		textFlag("deadline", "fail unless it is over by `TIME`"),
		switchFlag("hold", "wait for gf release"),
	}
}

// flowOptions reads the flowFlags. The job is listed as the command and its operands, under jobName unless it is given one.
func flowOptions(c *urfave.Context, jobName string) (client.FlowOptions, error) {
	var settings []string
	for _, f := range flowJobFlags() {
		flag := f.Names()[0]
		values := c.StringSlice(flag)
		if values == nil && c.IsSet(flag) {
			values = []string{c.String(flag)}
		}
		for _, value := range values {
			settings = append(settings, fmt.Sprintf("--%s=%s", flag, value))
		}
	}
	job, err := jobflags.ParseSettings(settings)
	if err != nil {
		return client.FlowOptions{}, cli.Usagef("%w", err)
	}
	job.Name, job.Args = cmp.Or(job.Name, jobName), append([]string{"flow", c.Command.Name}, c.Args().Slice()...)
	planner, err := parsed(c, "algorithm", client.ParsePlanner)
	return client.FlowOptions{Job: job, Planner: planner, Force: c.Bool("force")}, err
}
