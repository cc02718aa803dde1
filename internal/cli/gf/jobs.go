package gf

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strconv"
	"time"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

const recentJobs = 20

func jobCommands() []*urfave.Command {
	const category = "Jobs"
	return []*urfave.Command{
		{
			Name: "jobs", Category: category, Usage: "list the jobs that are not over, and the last 20",
			Flags: []urfave.Flag{switchFlag("all", "list every job that is remembered", "a"), jsonFlag()}, Action: action(0, 0, jobs),
		},
		{
			Name: "job", Category: category, Usage: "show a job, and where each task ran", ArgsUsage: "ID|last",
			Flags: []urfave.Flag{jsonFlag()}, Action: action(1, 1, job),
		},
		{Name: "cancel", Category: category, Usage: "end jobs and their tasks", ArgsUsage: "ID|last...", Action: action(1, anyNumber, cancel)},
	}
}

func parseJobID(text string) (client.JobID, error) {
	if text == "last" {
		return client.LastJob, nil
	}
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id == 0 {
		return 0, cli.Usagef("%s is not a job's number, or last", names.Quote(text))
	}
	return client.JobID(id), nil
}

type jobRow struct {
	client.JobInfo
	Tasks []client.Task `json:"tasks"`
}

func (c *call) withTasks(info client.JobInfo) (jobRow, error) {
	row := jobRow{info, []client.Task{}}
	for task, err := range c.Cluster.Tasks(c.Ctx, info.ID) {
		if err != nil {
			return row, err
		}
		row.Tasks = append(row.Tasks, task)
	}
	return row, nil
}

func formatExit(code *int) string {
	if code == nil {
		return "-"
	}
	return strconv.Itoa(*code)
}

func formatElapsed(from, to time.Time) string {
	elapsed := cmp.Or(to, time.Now()).Sub(from)
	if elapsed > time.Minute {
		return elapsed.Round(time.Second).String()
	}
	return elapsed.Round(time.Millisecond).String()
}

func jobs(c *call) error {
	list := newListing(c, []string{"ID", "USER", "STATE", "EXIT", "TASKS", "SUBMITTED", "TIME", "COMMAND"}, func(j jobRow) []string {
		return []string{
			fmt.Sprint(j.ID), j.User, string(j.State), formatExit(j.ExitCode), fmt.Sprintf("%d/%d", j.TasksFinished, j.TaskCount),
			formatTime(j.Submitted), formatElapsed(j.Submitted, j.Ended), j.Command,
		}
	})
	recent := recentJobs
	if c.Bool("all") {
		recent = math.MaxInt32
	}
	for info, err := range c.Cluster.Jobs(c.Ctx, recent) {
		row := jobRow{info, []client.Task{}}
		if err == nil && c.Bool("json") && info.User == c.Cluster.User() {
			row, err = c.withTasks(info)
		}
		if err == nil {
			err = list.add(row)
		}
		if err != nil {
			return list.close(err)
		}
	}
	return list.close(nil)
}

func job(c *call) error {
	id, err := parseJobID(c.Args().First())
	if err != nil {
		return err
	}
	info, err := c.Cluster.Job(c.Ctx, id)
	if err != nil {
		return err
	}
	row, err := c.withTasks(info)
	if err != nil {
		return err
	} else if c.Bool("json") {
		return printJSON(row)
	}
	err = printFields(os.Stdout,
		"job", fmt.Sprint(info.ID), "user", info.User, "command", info.Command, "state", string(info.State),
		"exit code", formatExit(info.ExitCode), "reason", info.Reason,
		"tasks", fmt.Sprintf("%d of %d finished", info.TasksFinished, info.TaskCount),
		"read", fmt.Sprintf("%s locally, %s from other nodes", cli.FormatSize(info.LocalBytes), cli.FormatSize(info.RemoteBytes)),
		"submitted", formatTime(info.Submitted), "time", formatElapsed(info.Submitted, info.Ended))
	if err != nil || len(row.Tasks) == 0 {
		return err
	}
	fmt.Println()
	list := newListing(c, []string{"RANK", "NODE", "LOCAL", "ATTEMPTS", "TIME", "EXIT"}, taskCells)
	return list.close(list.addAll(row.Tasks))
}

func taskCells(t client.Task) []string {
	local, exit := "-", formatExit(t.ExitCode)
	if t.ExitCode != nil {
		local = map[bool]string{true: "yes", false: "no"}[t.Local]
	}
	if t.Stopped {
		exit += " (stopped with its job)"
	} else if t.Reason != "" {
		exit += " (" + t.Reason + ")"
	}
	return []string{strconv.Itoa(t.Rank), t.Node, local, strconv.Itoa(t.Attempts), formatElapsed(t.Started, t.Ended), exit}
}

func cancel(c *call) error {
	var ids []client.JobID
	for _, operand := range c.Args().Slice() {
		id, err := parseJobID(operand)
		if err != nil {
			return err
		}
		ids = append(ids, id)
	}
	for _, id := range ids {
		info, err := c.Cluster.Cancel(c.Ctx, id)
		if err == nil && info.State != client.JobCancelled {
			cli.Complain(name, fmt.Errorf("job %d was already over (%s)", info.ID, info.State))
		}
		if err := c.Tolerate(err); err != nil {
			return err
		}
	}
	return nil
}
