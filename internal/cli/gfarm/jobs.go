package gfarm

import (
	"errors"
	"io/fs"
	"strconv"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

func whoami(c *call) error {
	user, err := c.WhoAmI()
	if err == nil {
		c.printf("%s\n", user)
	}
	return err
}

func ps(c *call) error {
	if c.operands != nil {
		return c.EachOperand(c.operands, c.printRunning)
	}
	for job, err := range c.Cluster.Jobs(c.Ctx, 0) {
		if err == nil && (c.has("a") || job.User == c.Cluster.User()) {
			err = c.printJob(job)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *call) printRunning(operand string) error {
	id, err := strconv.ParseUint(operand, 10, 64)
	if err != nil || client.JobID(id) == client.LastJob {
		return cli.Usagef("%s is not a job's ID", names.Quote(operand))
	}
	job, err := c.Cluster.Job(c.Ctx, client.JobID(id))
	if err != nil {
		return err
	} else if job.ExitCode != nil {
		return about(operand, errNoObject)
	}
	return c.printJob(job)
}

func (c *call) printJob(job client.JobInfo) error {
	c.printf("%6d %s gfrun(%d) %s\n", job.ID, job.User, job.TaskCount, job.Command)
	if !c.has("l") {
		return nil
	}
	for task, err := range c.Cluster.Tasks(c.Ctx, job.ID) {
		// Another user's tasks are not ours to see.
		if errors.Is(err, fs.ErrPermission) {
			break
		} else if err != nil {
			return err
		}
		c.printf("\t%d: %s\n", task.Rank, task.Node)
	}
	return nil
}
