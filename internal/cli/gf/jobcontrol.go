package gf

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

func say(format string, args ...any) { cli.Complain(name, fmt.Errorf(format, args...)) }

func wait(c *call) error {
	code := 0
	err := c.eachJob(func(id client.JobID) error {
		info, err := c.waitFor(id)
		if err != nil {
			return err
		}
		code = cmp.Or(code, *info.ExitCode)
		return c.explainEnd(info)
	})
	if err == nil && code != 0 {
		return cli.ExitCode(code)
	}
	return err
}

// waitFor shows on a terminal how far the job is.
func (c *call) waitFor(id client.JobID) (client.JobInfo, error) {
	ctx, stop := context.WithCancel(c.Ctx)
	status := cli.NewStatusLine(func() string {
		j, err := c.Cluster.Job(ctx, id)
		if err != nil {
			return ""
		}
		return fmt.Sprintf("%s: job %d is %s: %d of %s finished (%d failed), %d running",
			name, id, show.State(j), j.TasksFinished, names.Count(j.TaskCount, "task"), j.TasksFailed, j.TasksRunning)
	})
	// Closing waits for a look at the job, so that is stopped first.
	defer status.Close()
	defer stop()
	return c.Cluster.Wait(ctx, id)
}

// explainEnd says why a job did not succeed.
func (c *call) explainEnd(info client.JobInfo) error {
	if info.TasksFailed > 0 {
		failures := cli.Failures{Say: func(format string, args ...any) { say("job %d: %s", info.ID, fmt.Sprintf(format, args...)) }}
		for task, err := range c.Cluster.Tasks(c.Ctx, info.ID) {
			if err != nil {
				return err
			}
			failures.Note(task)
		}
		failures.Close(info.ID)
	}
	ending := map[client.JobState]string{client.JobFailed: "failed", client.JobCancelled: "was cancelled"}[info.State]
	if ending != "" && info.Reason != "" {
		say("job %d %s: %s", info.ID, ending, info.Reason)
	} else if info.State == client.JobCancelled {
		say("job %d %s", info.ID, ending)
	}
	return nil
}

func logs(c *call) error {
	id, err := c.oneJobID()
	if err == nil {
		cli.WidenPipe(os.Stdout)
		_, err = c.Cluster.Logs(c.Ctx, id, client.LogOptions{Stdout: os.Stdout, Stderr: os.Stderr, Follow: c.Bool("follow")})
	}
	return err
}

func why(c *call) error {
	id, err := c.oneJobID()
	if err != nil {
		return err
	}
	lines, err := c.Cluster.Why(c.Ctx, id)
	if err != nil {
		return err
	} else if c.Bool("json") {
		return printJSON(append([]string{}, lines...))
	}
	_, err = fmt.Println(strings.Join(lines, "\n"))
	return err
}

func hold(c *call) error {
	return c.eachJob(func(id client.JobID) error {
		_, err := c.Cluster.Hold(c.Ctx, id)
		return err
	})
}

func release(c *call) error {
	return c.eachJob(func(id client.JobID) error {
		_, err := c.Cluster.Release(c.Ctx, id)
		return err
	})
}

func retry(c *call) error {
	return c.eachJob(func(id client.JobID) error {
		info, err := c.Cluster.Retry(c.Ctx, id)
		if err == nil {
			_, err = fmt.Println(info.ID)
		}
		return err
	})
}

func cancel(c *call) error {
	ranks, err := parsed(c.Context, "tasks", cli.ParseList)
	if err != nil {
		return err
	}
	return c.eachJob(func(id client.JobID) error {
		if ranks != nil {
			_, err := c.Cluster.CancelRanks(c.Ctx, id, ranks...)
			return err
		}
		info, err := c.Cluster.Cancel(c.Ctx, id)
		switch info.State {
		case client.JobDone:
			say("job %d was already done", info.ID)
		case client.JobFailed:
			say("job %d had already failed, and can no longer be retried", info.ID)
		}
		return err
	})
}
