package sge

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"gridfield/client"
	"gridfield/internal/gridengine"
)

// callsAtOnce bounds the calls that are made side by side, one for each job.
const callsAtOnce = 128

func slotsOf(job client.JobInfo) int { return max(1, job.CPUs) }

func over(job client.JobInfo) bool { return job.ExitCode != nil }

// jobs returns the recent newest jobs and all that are not over, oldest first.
func (c *call) jobs(recent int) (jobs []client.JobInfo, _ error) {
	for job, err := range c.cluster.Jobs(c.ctx, recent) {
		if err != nil {
			return nil, err
		}
		if recent > 0 || !over(job) {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// isNamed reports whether a word is the job's number, or else a pattern for its name.
func isNamed(job client.JobInfo, word string) bool {
	if id, err := gridengine.ParseID(word); err == nil {
		return id.Job == job.ID
	}
	return gridengine.Matches(word, job.Name)
}

// ownerPicked applies -u, without which a command is about the user's own jobs.
func (c *call) ownerPicked(job client.JobInfo) bool {
	return c.picks("-u", job.User) && (c.has("-u") || job.User == c.cluster.User())
}

// progress is a job with its tasks that are not over.
type progress struct {
	client.JobInfo
	running []client.Task
	// waiting has indexes, in order.
	waiting []client.Range
}

func (c *call) progressOfAll(jobs []client.JobInfo) ([]progress, error) {
	all := make([]progress, len(jobs))
	var group errgroup.Group
	group.SetLimit(callsAtOnce)
	for i, job := range jobs {
		group.Go(func() (err error) {
			all[i], err = c.progressOf(job)
			return err
		})
	}
	return all, group.Wait()
}

func (c *call) progressOf(job client.JobInfo) (progress, error) {
	p := progress{JobInfo: job}
	// A job whose input is yet to be made has no tasks, and waits all the same.
	count := max(1, job.TaskCount)
	if over(job) || job.FirstOpen >= count {
		return p, nil
	}
	open, taken := client.Range{First: uint32(job.FirstOpen), Last: uint32(count - 1)}, slices.Clone(job.Cancelled)
	if !job.Started.IsZero() {
		for task, err := range c.cluster.TasksBetween(c.ctx, job.ID, open) {
			if err != nil {
				return p, err
			}
			if task.Running {
				p.running = append(p.running, task)
			}
			if task.Running || task.ExitCode != nil {
				taken = append(taken, oneIndex(task.Index))
			}
		}
	}
	p.waiting = without(open, taken)
	return p, nil
}

func without(whole client.Range, holes []client.Range) (rest []client.Range) {
	slices.SortFunc(holes, func(a, b client.Range) int { return int(a.First) - int(b.First) })
	next := whole.First
	for _, hole := range holes {
		if hole.First > next && next <= whole.Last {
			rest = append(rest, client.Range{First: next, Last: min(hole.First-1, whole.Last)})
		}
		next = max(next, hole.Last+1)
	}
	if next <= whole.Last {
		rest = append(rest, client.Range{First: next, Last: whole.Last})
	}
	return rest
}

// taskList words an array's indexes as task numbers: 3,5,9-15:2.
func taskList(job client.JobInfo, indexes ...client.Range) string {
	if job.Array == nil {
		return ""
	}
	var items []string
	for _, r := range indexes {
		first, last := gridengine.TaskID(job, int(r.First)).Tasks.First, gridengine.TaskID(job, int(r.Last)).Tasks.First
		switch r.Last - r.First {
		case 0:
			items = append(items, strconv.Itoa(first))
		case 1:
			items = append(items, strconv.Itoa(first), strconv.Itoa(last))
		default:
			items = append(items, gridengine.Span{First: first, Last: last, Step: job.ArrayStep}.String())
		}
	}
	return strings.Join(items, ",")
}

func oneIndex(index int) client.Range { return client.Range{First: uint32(index), Last: uint32(index)} }
