package sge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/gridengine"
)

// target is a job, or with tasks a part of one, that an operand names.
type target struct {
	job   client.JobInfo
	tasks gridengine.Span
}

func (t target) id() gridengine.ID { return gridengine.ID{Job: t.job.ID, Tasks: t.tasks} }

// deny goes to stdout, as it does in Grid Engine.
func (c *call) deny(format string, args ...any) {
	c.printf("denied: "+format+"\n", args...)
	c.code = 1
}

// targets returns what the operands name among the jobs that are not over. A name is only ever one of the user's own
// jobs, or of those of -u.
func (c *call) targets() (targets []target, _ error) {
	if len(c.words) == 0 && !c.has("-u") {
		c.printf("ERROR! no option argument\n")
		c.failf(1, "usage: %s %s\n", c.name, c.usage)
		return nil, nil
	}
	jobs, err := c.jobs(0)
	if err != nil {
		return nil, err
	}
	words, seen := c.words, map[gridengine.ID]bool{}
	if len(words) == 0 {
		words = []string{"all"}
	}
	for _, word := range words {
		id, err := gridengine.ParseID(word)
		found, numbered := false, err == nil
		for _, job := range jobs {
			if id.Job == job.ID && numbered || !numbered && c.ownerPicked(job) && (word == "all" || gridengine.Matches(word, job.Name)) {
				t := target{job, id.Tasks}
				if found = true; !seen[t.id()] {
					targets, seen[t.id()] = append(targets, t), true
				}
			}
		}
		if !found && word != "all" {
			c.deny("job %q does not exist", word)
		}
	}
	return targets, nil
}

func qdel(c *call) error {
	targets, err := c.targets()
	if err != nil {
		return err
	}
	before, failures := make([]progress, len(targets)), make([]error, len(targets))
	remove := func(i int) {
		if before[i], failures[i] = c.progressOf(targets[i].job); failures[i] == nil {
			failures[i] = gridengine.Cancel(c.ctx, c.cluster, targets[i].id())
		}
	}
	// Jobs that wait for others go first, and the newest first, or the end of one would let the next start.
	order := make([]int, len(targets))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(targets[b].job.ID, targets[a].job.ID) })
	for _, i := range order {
		if len(targets[i].job.Awaited) > 0 {
			remove(i)
		}
	}
	var group errgroup.Group
	group.SetLimit(callsAtOnce)
	for _, i := range order {
		if len(targets[i].job.Awaited) == 0 {
			group.Go(func() error { remove(i); return nil })
		}
	}
	_ = group.Wait()
	for i, t := range targets {
		switch {
		case errors.Is(failures[i], client.ErrUnavailable):
			return failures[i]
		case failures[i] != nil:
			c.deny("%v", failures[i])
		default:
			c.reportDeletion(t, before[i])
		}
	}
	return nil
}

func (c *call) reportDeletion(t target, before progress) {
	user, whole := c.cluster.User(), !t.tasks.IsArray()
	if t.job.Array == nil && len(before.running) > 0 {
		c.printf("%s has registered the job %d for deletion\n", user, t.job.ID)
		return
	}
	found := false
	for _, task := range before.running {
		if whole || t.tasks.Has(task.Rank) {
			c.printf("%s has registered the job-array task %s for deletion\n", user, gridengine.TaskID(t.job, task.Index))
			found = true
		}
	}
	if whole || t.job.Array == nil {
		if !found || len(before.waiting) > 0 {
			c.printf("%s has deleted job %d\n", user, t.job.ID)
		}
		return
	}
	for _, r := range before.waiting {
		for index := int(r.First); index <= int(r.Last); index++ {
			if id := gridengine.TaskID(t.job, index); t.tasks.Has(id.Tasks.First) {
				c.printf("%s has deleted job-array task %s\n", user, id)
				found = true
			}
		}
	}
	if !found {
		c.deny("job %q does not exist", t.id())
	}
}

func qhold(c *call) error { return c.changeHolds(c.cluster.Hold) }

func qrls(c *call) error { return c.changeHolds(c.cluster.Release) }

func (c *call) changeHolds(change func(context.Context, client.JobID) (client.JobInfo, error)) error {
	if strings.Trim(c.value("-h"), "uso") != "" {
		return cli.Usagef("-h takes u, s or o")
	}
	targets, err := c.targets()
	for _, t := range targets {
		everyTask := []client.Range{{Last: uint32(max(1, t.job.TaskCount) - 1)}}
		if t.tasks.IsArray() && !slices.Equal(gridengine.Indexes(t.job, t.tasks), everyTask) {
			c.deny("%s: a hold is on all of a job's tasks, or on none", t.id())
		} else if _, err := change(c.ctx, t.job.ID); errors.Is(err, client.ErrUnavailable) {
			return err
		} else if err != nil {
			c.deny("%v", err)
		} else {
			c.printf("modified hold of job %d\n", t.job.ID)
		}
	}
	return err
}
