package gf

import (
	"bufio"
	"cmp"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli/show"
)

const (
	recentJobs = 20
	// maxListedTasks is the size of the largest job whose tasks a list of jobs includes.
	maxListedTasks = 10_000
)

type jobRow struct {
	client.JobInfo
	Subjobs []client.SubjobInfo `json:"subjobs,omitempty"`
	Tasks   []client.Task       `json:"tasks"`
}

func newJobRow(info client.JobInfo) jobRow { return jobRow{JobInfo: info, Tasks: []client.Task{}} }

func jobs(c *call) error {
	header := []string{"ID", "QUEUE", "USER", "STATE", "EXIT", "TASKS", "RUNNING", "FAILED", "CPU", "MEMORY", "SUBMITTED", "TIME", "NAME", "COMMAND"}
	list := newListing(c, header, func(j jobRow) []string {
		return []string{
			fmt.Sprint(j.ID), j.Queue, j.User, show.State(j.JobInfo), show.Exit(j.ExitCode, j.Killed), fmt.Sprintf("%d/%d", j.TasksFinished, j.TaskCount),
			strconv.Itoa(j.TasksRunning), strconv.Itoa(j.TasksFailed), show.Seconds(j.CPUSeconds), show.Memory(j.PeakMemory),
			show.Time(j.Submitted), show.Elapsed(j.Started, j.Ended), cmp.Or(show.Name(j.Name), "-"), j.Command,
		}
	})
	recent := recentJobs
	if c.Bool("all") {
		recent = math.MaxInt32
	}
	for info, err := range c.Cluster.Jobs(c.Ctx, recent) {
		row := newJobRow(info)
		if err == nil && c.Bool("json") && info.User == c.Cluster.User() && info.TaskCount <= maxListedTasks {
			err = cmp.Or(c.addSubjobs(&row), c.addTasks(&row))
		}
		if err == nil {
			err = list.Add(row)
		}
		if err != nil {
			return list.Close(err)
		}
	}
	return list.Close(nil)
}

func (c *call) addTasks(row *jobRow) error {
	for task, err := range c.Cluster.Tasks(c.Ctx, row.ID) {
		if err != nil {
			return err
		}
		row.Tasks = append(row.Tasks, task)
	}
	return nil
}

func job(c *call) error {
	id, err := c.oneJobID()
	if err != nil {
		return err
	}
	info, err := c.Cluster.Job(c.Ctx, id)
	row := newJobRow(info)
	if err = cmp.Or(err, c.addSubjobs(&row)); err != nil {
		return err
	} else if c.Bool("json") {
		return c.printJobJSON(row)
	} else if err := cmp.Or(printFields(os.Stdout, show.JobFields(info)...), c.printSubjobs(row.Subjobs)); err != nil {
		return err
	}
	list := newListing(c, setApart(show.TaskHeader(info)), show.TaskCells)
	return list.Close(list.AddEach(c.Cluster.Tasks(c.Ctx, id)))
}

// printJobJSON prints a jobRow, one task at a time.
func (c *call) printJobJSON(row jobRow) error {
	const indent, end = "\n    ", "]\n}"
	head, err := show.Marshal(row, "  ")
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	_, _ = out.WriteString(strings.TrimSuffix(head, end))
	before, after := "", ""
	for task, err := range c.Cluster.Tasks(c.Ctx, row.ID) {
		text, marshalErr := show.Marshal(task, "  ")
		if err = cmp.Or(err, marshalErr); err == nil {
			_, err = out.WriteString(before + indent + strings.ReplaceAll(text, "\n", indent))
		}
		if err != nil {
			return err
		}
		before, after = ",", "\n  "
	}
	_, _ = out.WriteString(after + end + "\n")
	return out.Flush()
}
