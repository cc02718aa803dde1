package gf

import (
	"fmt"
	"os"
	"slices"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

const jobsCategory = "Jobs"

func jobCommands() []*urfave.Command {
	const one, several = "ID|last", "IDS...|last|all"
	commands := []*urfave.Command{
		{
			Name: "submit", Usage: "queue a job, and print its ID", ArgsUsage: "PROGRAM [ARG...]",
			CustomHelpTemplate: submitUsage, SkipFlagParsing: true, Action: submit,
		},
		rshCommand(),
		{
			Name: "jobs", Usage: "list the jobs that are not over, and the last 20",
			Flags: flags(switchFlag("all", "list every job that is remembered", "a"), jsonFlag()), Action: action(0, 0, jobs),
		},
		{Name: "job", Usage: "show a job, and where each task ran", ArgsUsage: one, Flags: flags(jsonFlag()), Action: action(1, 1, job)},
		{
			Name: "wait", Usage: "wait until jobs are over", ArgsUsage: several,
			Description: "Exit code: that of the first job listed that did not succeed, as from gfrun.", Action: action(1, anyNumber, wait),
		},
		{
			Name: "logs", Usage: "print a submitted job's output, as gfrun would have", ArgsUsage: one,
			Flags: flags(switchFlag("follow", "go on until the job is over", "f")), Action: action(1, 1, logs),
		},
		{Name: "why", Usage: "say what a job waits for, and why its tasks ran where they did", ArgsUsage: one, Flags: flags(jsonFlag()), Action: action(1, 1, why)},
		{Name: "hold", Usage: "keep jobs from starting more tasks", ArgsUsage: several, Action: action(1, anyNumber, hold)},
		{Name: "release", Usage: "let held jobs go on", ArgsUsage: several, Action: action(1, anyNumber, release)},
		{Name: "retry", Usage: "run the failed tasks of jobs again, and print the jobs' IDs", ArgsUsage: "IDS...|last", Action: action(1, anyNumber, retry)},
		{
			Name: "cancel", Usage: "end jobs and their tasks", ArgsUsage: several,
			Flags: flags(textFlag("tasks", "end only the tasks with the ranks in `LIST`")), Action: action(1, anyNumber, cancel),
		},
		acctCommand(),
		flowCommand(),
	}
	for _, command := range commands {
		command.Category = jobsCategory
	}
	return commands
}

// jobIDs reads the operands, each of which may be a list.
func (c *call) jobIDs() (ids []client.JobID, err error) {
	for _, operand := range c.Args().Slice() {
		more, err := cli.ParseJobIDs(operand)
		if err != nil {
			return nil, cli.Usagef("%s: %w", names.Quote(operand), err)
		}
		ids = append(ids, more...)
	}
	return ids, c.Cluster.ResolveLast(c.Ctx, ids)
}

// openJobs returns the user's own that are not over. The newest is first, so that none starts in the slots that an older one leaves.
func (c *call) openJobs() (ids []client.JobID, _ error) {
	for job, err := range c.Cluster.Jobs(c.Ctx, 0) {
		if err != nil {
			return nil, err
		}
		// A task's own job is not among those that it waits for or ends.
		if job.ExitCode == nil && job.User == c.Cluster.User() && fmt.Sprint(job.ID) != os.Getenv("GF_JOB") {
			ids = append(ids, job.ID)
		}
	}
	slices.Reverse(ids)
	return ids, nil
}

func (c *call) oneJobID() (client.JobID, error) {
	ids, err := c.jobIDs()
	if err != nil {
		return 0, err
	} else if len(ids) != 1 {
		return 0, cli.Usagef("%s takes one job", c.Command.Name)
	}
	return ids[0], nil
}

// eachJob visits the jobs that the operands name. One that fails is reported, and the others still have their turn.
func (c *call) eachJob(visit func(client.JobID) error) error {
	named := c.jobIDs
	if c.NArg() == 1 && c.Args().First() == "all" && c.Command.Name != "retry" {
		named = c.openJobs
	}
	ids, err := named()
	for i := 0; err == nil && i < len(ids); i++ {
		err = c.Tolerate(visit(ids[i]))
	}
	return err
}
