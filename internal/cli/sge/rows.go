package sge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"gridfield/client"
	"gridfield/internal/gridengine"
)

// phase orders qstat's rows.
type phase int

const (
	running phase = iota
	pending
	finished
)

// row is a job, one running task of an array, or its tasks that wait.
type row struct {
	job   *client.JobInfo
	phase phase
	// since is when it started, or else when it was submitted.
	since time.Time
	node  string
	slots int
	tasks string
}

// state is never t or s for a job that starts, since Parsl takes those for failure.
func (r row) state() string {
	switch {
	case r.phase == running:
		return "r"
	case r.phase == finished:
		return "z"
	case gridengine.PendingState(*r.job) != gridengine.Waiting:
		return "hqw"
	}
	return "qw"
}

func (r row) priority() string {
	if r.phase == running {
		return "0.50000"
	}
	return "0.00000"
}

// instance returns QUEUE@NODE for what runs.
func (r row) instance(queues []client.Queue) string {
	if r.phase != running {
		return ""
	}
	return gridengine.QueueName(r.job.Queue, queues) + "@" + r.node
}

// word keeps a name to one field of a line.
func word(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsSpace(c) || !unicode.IsPrint(c) {
			return '_'
		}
		return c
	}, cmp.Or(name, "job"))
}

// head is how a row starts in every layout.
func (r row) head() string {
	return fmt.Sprintf("%7d %s %-10.10s %-12.12s %-5s %s", r.job.ID, r.priority(), word(r.job.Name), r.job.User, r.state(), r.since.Format("01/02/2006 15:04:05"))
}

func (r row) taskColumn() string { return cmp.Or(r.tasks, "       ") }

// rows gives each waiting task its own if apart is set.
func (c *call) rows(jobs []client.JobInfo, apart bool) (rows []row, _ error) {
	all, err := c.progressOfAll(jobs)
	for i := range all {
		rows = append(rows, all[i].rows(apart)...)
	}
	slices.SortStableFunc(rows, func(a, b row) int { return int(a.phase - b.phase) })
	return rows, err
}

func (p *progress) rows(apart bool) (rows []row) {
	job := &p.JobInfo
	rest := row{job: job, phase: pending, since: job.Submitted, slots: slotsOf(*job)}
	if over(*job) {
		rest.phase, rest.tasks = finished, taskList(*job, client.Range{Last: uint32(max(1, job.TaskCount) - 1)})
		return []row{rest}
	}
	for _, task := range p.running {
		rows = append(rows, row{job, running, task.Started, task.Node, slotsOf(*job), taskList(*job, oneIndex(task.Index))})
	}
	switch {
	case job.Array == nil && len(rows) > 0:
		// Clients expect one row of a job that is no array, however many ranks it has.
		rows[0].slots *= len(rows)
		return rows[:1]
	case len(p.waiting) == 0:
		return rows
	case !apart || job.Array == nil:
		rest.tasks = taskList(*job, p.waiting...)
		return append(rows, rest)
	}
	for _, r := range p.waiting {
		for index := int(r.First); index <= int(r.Last); index++ {
			rest.tasks = taskList(*job, oneIndex(index))
			rows = append(rows, rest)
		}
	}
	return rows
}
