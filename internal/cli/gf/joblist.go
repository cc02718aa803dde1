package gf

import (
	"bufio"
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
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
			fmt.Sprint(j.ID), j.Queue, j.User, formatState(j.JobInfo), formatExit(j.ExitCode, j.Killed), fmt.Sprintf("%d/%d", j.TasksFinished, j.TaskCount),
			strconv.Itoa(j.TasksRunning), strconv.Itoa(j.TasksFailed), formatSeconds(j.CPUSeconds), formatMemory(j.PeakMemory),
			formatTime(j.Submitted), formatElapsed(j.Started, j.Ended), cmp.Or(formatName(j.Name), "-"), j.Command,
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
			err = list.add(row)
		}
		if err != nil {
			return list.close(err)
		}
	}
	return list.close(nil)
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
	} else if err := cmp.Or(printFields(os.Stdout, jobFields(info)...), c.printSubjobs(row.Subjobs)); err != nil {
		return err
	}
	header := []string{"\nRANK", "NODE", "LOCAL", "ATTEMPTS", "TIME", "CPU", "MEMORY", "EXIT"}
	if info.Workflow {
		header = slices.Insert(header, 1, "RULE", "OUTPUT", "FRAGMENT")
	}
	list := newListing(c, header, taskCells)
	return list.close(list.addEach(c.Cluster.Tasks(c.Ctx, id)))
}

// printJobJSON prints a jobRow, one task at a time.
func (c *call) printJobJSON(row jobRow) error {
	const indent, end = "\n    ", "]\n}"
	head, err := marshal(row, "  ")
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	_, _ = out.WriteString(strings.TrimSuffix(head, end))
	before, after := "", ""
	for task, err := range c.Cluster.Tasks(c.Ctx, row.ID) {
		text, marshalErr := marshal(task, "  ")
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

func jobFields(j client.JobInfo) []string {
	var awaited []string
	for _, id := range j.Awaited {
		awaited = append(awaited, fmt.Sprint(id))
	}
	tasks := fmt.Sprintf("%d of %d finished, %d failed, %d running", j.TasksFinished, j.TaskCount, j.TasksFailed, j.TasksRunning)
	needs := formatNeeds(j)
	if j.Workflow {
		// Each rule has its own needs.
		tasks, needs = formatFlowTasks(j), ""
	}
	return []string{
		"job", fmt.Sprint(j.ID), "name", formatName(j.Name), "user", j.User, "queue", j.Queue, "command", j.Command,
		"state", formatState(j), "exit code", formatExit(j.ExitCode, j.Killed), "reason", j.Reason, "waits for", strings.Join(awaited, ", "),
		"tasks", tasks,
		"each task", needs, "priority", strconv.Itoa(j.Priority),
		"CPU time", formatSeconds(j.CPUSeconds), "peak memory", formatMemory(j.PeakMemory),
		"read", fmt.Sprintf("%s locally, %s from other nodes", cli.FormatSize(j.LocalBytes), cli.FormatSize(j.RemoteBytes)),
		"submitted", formatTime(j.Submitted), "begin", formatTime(j.Begin), "deadline", formatTime(j.Deadline),
		"started", formatTime(j.Started), "time", formatElapsed(j.Started, j.Ended),
	}
}

func formatNeeds(j client.JobInfo) string {
	needs := []string{cli.Count(max(1, j.CPUs), "slot")}
	if j.Memory > 0 && j.SubjobCount == 0 {
		needs = append(needs, cli.FormatSize(j.Memory))
	}
	for _, r := range j.Resources {
		needs = append(needs, fmt.Sprintf("%s=%d", r.Name, r.Count))
	}
	if j.TimeLimit > 0 && j.SubjobCount == 0 {
		needs = append(needs, "at most "+formatSeconds(j.TimeLimit))
	}
	return strings.Join(needs, ", ")
}

func taskCells(t client.Task) []string {
	local, exit := "-", formatExit(t.ExitCode, t.Killed)
	if t.ExitCode != nil {
		local = map[bool]string{true: "yes", false: "no"}[t.Local]
	}
	if t.Stopped {
		exit += " (stopped)"
	} else if t.Reason != "" && t.Killed == "" {
		exit += " (" + t.Reason + ")"
	}
	return slices.Concat([]string{strconv.Itoa(t.Rank)}, stepCells(t.StepTask), []string{
		cmp.Or(t.Node, "-"), local, strconv.Itoa(t.Attempts), formatElapsed(t.Started, t.Ended),
		formatSeconds(t.CPUSeconds), formatMemory(t.PeakMemory), exit,
	})
}

func stepCells(t *client.StepTask) []string {
	if t == nil {
		return nil
	}
	fragment := "-"
	if t.OutputFragment != nil {
		fragment = strconv.Itoa(*t.OutputFragment)
	}
	return []string{names.Word(t.Rule), cmp.Or(formatName(t.Output), "-"), fragment}
}

func formatState(j client.JobInfo) string {
	if j.Held && j.State != client.JobHeld {
		return string(j.State) + ",held"
	}
	return string(j.State)
}

func formatExit(code *int, killed client.Limit) string {
	switch {
	case code == nil:
		return "-"
	case killed != "":
		return fmt.Sprintf("%d (killed for %s)", *code, killed)
	}
	return strconv.Itoa(*code)
}

func formatName(jobName string) string {
	if jobName == "" {
		return ""
	}
	return names.Word(jobName)
}

func formatMemory(bytes int64) string {
	if bytes == 0 {
		return "-"
	}
	return cli.FormatSize(bytes)
}

func formatElapsed(from, to time.Time) string {
	if from.IsZero() {
		return "-"
	}
	return formatSeconds(cmp.Or(to, time.Now()).Sub(from).Seconds())
}

func formatSeconds(seconds float64) string {
	// A busy cluster's sums pass what a Duration holds.
	if hours := seconds / 3600; hours >= 1000 {
		return fmt.Sprintf("%.0fh", hours)
	}
	elapsed := time.Duration(seconds * float64(time.Second))
	if elapsed > time.Minute {
		return elapsed.Round(time.Second).String()
	}
	return elapsed.Round(time.Millisecond).String()
}
