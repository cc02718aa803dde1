package sge

import (
	"slices"
	"strings"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/gridengine"
	"gridfield/internal/lazy"
)

// recentJobs is how many jobs -s z looks back over.
const recentJobs = 100

var stateLetters = lazy.Regexp(`h[uosdja]?|[prsza]`)

// listing is one run of qstat without -j.
type listing struct {
	*call
	queues []client.Queue
	rows   []row
}

func qstat(c *call) (err error) {
	switch {
	case stateLetters().ReplaceAllString(c.value("-s"), "") != "":
		return cli.Usagef("-s takes p, r, s, z, h, hu, hj, ha or a")
	case strings.Trim(c.value("-g"), "cdt") != "":
		return cli.Usagef("-g takes c, d or t")
	case c.has("-j"):
		return c.showDetails()
	}
	l := &listing{call: c}
	if l.queues, _, err = c.cluster.Queues(c.ctx); err != nil {
		return err
	}
	if !slices.ContainsFunc(l.queues, func(q client.Queue) bool { return l.queuePicked(q.Name, "") }) {
		c.failf(1, "error: no queues remaining after -q queue selection\n")
		return nil
	}
	if strings.Contains(c.value("-g"), "c") {
		return l.printClusterQueues()
	}
	if err := l.findRows(); err != nil {
		return err
	}
	switch {
	case c.has("-f"):
		return l.printByInstance()
	case c.has("-xml"):
		return c.printXML(l.document(nil))
	}
	l.printTable()
	return nil
}

func (l *listing) findRows() error {
	recent := 0
	if strings.Contains(l.value("-s"), "z") {
		recent = recentJobs
	}
	jobs, err := l.jobs(recent)
	if err != nil {
		return err
	}
	jobs = slices.DeleteFunc(jobs, func(job client.JobInfo) bool { return !l.ownerPicked(job) || !l.queuePicked(job.Queue, "") })
	l.rows, err = l.call.rows(jobs, strings.Contains(l.value("-g"), "d"))
	states := stateLetters().FindAllString(l.value("-s"), -1)
	l.rows = slices.DeleteFunc(l.rows, func(r row) bool {
		return !l.queuePicked(r.job.Queue, r.node) || states != nil && !slices.ContainsFunc(states, r.isIn)
	})
	return err
}

// isIn takes one of the states of -s.
func (r row) isIn(state string) bool {
	waits := r.phase == pending
	byUser, byJobs, byTime := waits && r.job.Held, waits && len(r.job.Awaited) > 0, waits && r.job.Begin.After(time.Now())
	return map[string]bool{
		"a": r.phase != finished, "p": waits, "r": r.phase == running, "z": r.phase == finished,
		"h": byUser || byJobs || byTime, "hu": byUser, "hj": byJobs, "ha": byTime,
	}[state]
}

// queuePicked applies -q. An empty node is any.
func (l *listing) queuePicked(queue, node string) bool {
	return !l.has("-q") || slices.ContainsFunc(l.values["-q"], func(instance string) bool {
		pattern, host, tied := strings.Cut(instance, "@")
		return gridengine.QueueMatches(pattern, queue, l.queues) && (!tied || node == "" || gridengine.Matches(host, node))
	})
}

func (l *listing) printTable() {
	if len(l.rows) == 0 {
		return
	}
	header := "job-ID  prior   name       user         state submit/start at     queue                          slots ja-task-ID "
	byRole := l.has("-t") || strings.Contains(l.value("-g"), "t")
	if byRole {
		header = strings.Replace(header, "slots", "master", 1)
	}
	l.printf("%s\n%s\n", header, strings.Repeat("-", len(header)-1))
	for _, r := range l.rows {
		l.printf("%s %-30.30s ", r.head(), r.instance(l.queues))
		if byRole {
			l.printf("%-6s %s\n", map[phase]string{running: "MASTER"}[r.phase], r.taskColumn())
		} else {
			l.printf("%5d %s\n", r.slots, r.taskColumn())
		}
		l.printRequests(r)
	}
}

func (l *listing) printRequests(r row) {
	if l.has("-r") {
		l.printf("       Full jobname:     %s\n       Hard Resources:   %s\n", word(r.job.Name), resourceList(*r.job))
	}
}
