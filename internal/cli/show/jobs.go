package show

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

// JobFields returns names and values by turns. An empty value is not to be shown.
func JobFields(j client.JobInfo) []string {
	var awaited []string
	for _, id := range j.Awaited {
		awaited = append(awaited, fmt.Sprint(id))
	}
	tasks := fmt.Sprintf("%d of %d finished, %d failed, %d running", j.TasksFinished, j.TaskCount, j.TasksFailed, j.TasksRunning)
	needs := formatNeeds(j)
	if j.Workflow {
		// Each rule has its own needs.
		tasks, needs = FlowTasks(j), ""
	}
	gang := ""
	if j.Gang {
		gang = "yes; it may share its slots with other gangs, in turns"
	}
	return []string{
		"job", fmt.Sprint(j.ID), "name", Name(j.Name), "user", j.User, "queue", j.Queue, "command", j.Command,
		"state", State(j), "exit code", Exit(j.ExitCode, j.Killed), "reason", j.Reason, "waits for", strings.Join(awaited, ", "),
		"tasks", tasks, "gang", gang, "site", j.Site,
		"each task", needs, "priority", strconv.Itoa(j.Priority),
		"CPU time", Seconds(j.CPUSeconds), "peak memory", Memory(j.PeakMemory),
		"read", fmt.Sprintf("%s locally, %s from other nodes", cli.FormatSize(j.LocalBytes), cli.FormatSize(j.RemoteBytes)),
		"submitted", Time(j.Submitted), "begin", Time(j.Begin), "deadline", Time(j.Deadline),
		"started", Time(j.Started), "time", Elapsed(j.Started, j.Ended),
	}
}

func formatNeeds(j client.JobInfo) string {
	needs := []string{names.Count(max(1, j.CPUs), "slot")}
	if j.Memory > 0 && j.SubjobCount == 0 {
		needs = append(needs, cli.FormatSize(j.Memory))
	}
	for _, r := range j.Resources {
		needs = append(needs, fmt.Sprintf("%s=%d", r.Name, r.Count))
	}
	if j.TimeLimit > 0 && j.SubjobCount == 0 {
		needs = append(needs, "at most "+Seconds(j.TimeLimit))
	}
	return strings.Join(needs, ", ")
}

// FlowTasks sums up a workflow's tasks.
func FlowTasks(j client.JobInfo) string {
	text := names.Count(j.TasksFinished-j.TasksUpToDate-j.TasksStopped, "task") + " ran"
	if j.TasksFailed > 0 {
		text += fmt.Sprintf(" (%d failed)", j.TasksFailed)
	}
	text += fmt.Sprintf(", %d up to date", j.TasksUpToDate)
	if j.TasksStopped > 0 {
		text += fmt.Sprintf(", %d stopped", j.TasksStopped)
	}
	switch left := j.TaskCount - j.TasksFinished; {
	case j.ExitCode == nil:
		text += fmt.Sprintf(", %d running, %d waiting", j.TasksRunning, left-j.TasksRunning)
	case left > 0:
		text += fmt.Sprintf(", %d never reached", left)
	}
	return text
}

// State also says if a job that runs is held.
func State(j client.JobInfo) string {
	if j.Held && j.State != client.JobHeld {
		return string(j.State) + ",held"
	}
	return string(j.State)
}

// Exit is an exit code, with the limit that caused it.
func Exit(code *int, killed client.Limit) string {
	switch {
	case code == nil:
		return "-"
	case killed != "":
		return fmt.Sprintf("%d (killed for %s)", *code, killed)
	}
	return strconv.Itoa(*code)
}

// TaskHeader has the titles of a table of a job's tasks.
func TaskHeader(j client.JobInfo) []string {
	header := []string{"RANK", "NODE", "LOCAL", "ATTEMPTS", "TIME", "CPU", "MEMORY", "EXIT"}
	if j.Workflow {
		return slices.Insert(header, 1, "RULE", "OUTPUT", "FRAGMENT")
	}
	return header
}

// TaskCells is a row under TaskHeader.
func TaskCells(t client.Task) []string {
	local, exit := "-", Exit(t.ExitCode, t.Killed)
	if t.ExitCode != nil {
		local = map[bool]string{true: "yes", false: "no"}[t.Local]
	}
	if t.Stopped {
		exit += " (stopped)"
	} else if t.Reason != "" && t.Killed == "" {
		exit += " (" + t.Reason + ")"
	}
	return slices.Concat([]string{strconv.Itoa(t.Rank)}, stepCells(t.StepTask), []string{
		cmp.Or(t.Node, "-"), local, strconv.Itoa(t.Attempts), Elapsed(t.Started, t.Ended),
		Seconds(t.CPUSeconds), Memory(t.PeakMemory), exit,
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
	return []string{names.Word(t.Rule), cmp.Or(Name(t.Output), "-"), fragment}
}

// SubjobHeader has the titles of a table of subjobs.
func SubjobHeader() []string {
	return []string{"SUBJOB", "LABEL", "SITE", "RANKS", "MAX MEMORY", "MAX TIME", "STATE", "EXIT"}
}

// SubjobCells is a row under SubjobHeader.
func SubjobCells(s client.SubjobInfo) []string {
	ranks, limit := strconv.Itoa(s.FirstRank), "-"
	if s.Ranks > 1 {
		ranks += fmt.Sprint("-", s.FirstRank+s.Ranks-1)
	}
	if s.TimeLimit > 0 {
		limit = Seconds(s.TimeLimit)
	}
	return []string{
		strconv.Itoa(s.Index), cmp.Or(Name(s.Label), "-"), cmp.Or(s.Site, "-"), ranks,
		Memory(s.Memory), limit, string(s.State), Exit(s.ExitCode, s.Killed),
	}
}
