package sge

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"slices"
	"strings"
	"syscall"
	"time"

	"gridfield/client"
	"gridfield/internal/ahead"
	"gridfield/internal/cli"
	"gridfield/internal/gridengine"
)

// report is one run of qacct.
type report struct {
	*call
	query  client.AccountingQuery
	tasks  gridengine.Span
	queues []client.Queue
}

func qacct(c *call) (err error) {
	r := &report{call: c, query: client.AccountingQuery{User: c.value("-o"), Queue: c.value("-q")}}
	if err := r.readRanges(); err != nil {
		return err
	}
	if r.queues, _, err = c.cluster.Queues(c.ctx); err != nil {
		return err
	}
	if r.query.Queue == gridengine.QueueName(client.DefaultQueue, r.queues) {
		r.query.Queue = client.DefaultQueue
	}
	if c.has("-j") {
		return r.printRecords()
	}
	return r.printSums()
}

func (r *report) readRanges() (err error) {
	for flag, field := range map[string]*time.Time{"-b": &r.query.Since, "-e": &r.query.Until} {
		if r.has(flag) {
			if *field, err = gridengine.ParseDate(r.value(flag)); err != nil {
				return cli.Usagef("%s: %w", flag, err)
			}
		}
	}
	if r.has("-t") {
		if r.tasks, err = gridengine.ParseSpan(r.value("-t")); err != nil {
			return cli.Usagef("-t: %w", err)
		}
	}
	if !r.has("-d") {
		return nil
	}
	days, err := cli.ParseCount(r.value("-d"), 1)
	switch {
	case err != nil:
		return cli.Usagef("-d: %w", err)
	case r.has("-b"):
		r.query.Until = r.query.Since.AddDate(0, 0, days)
	default:
		r.query.Since = cmp.Or(r.query.Until, time.Now()).AddDate(0, 0, -days)
	}
	return nil
}

func (r *report) printSums() error {
	labels := func(owner, queue string) string {
		return when(r.has("-o"), fmt.Sprintf("%-12s ", owner)) + when(r.has("-q"), fmt.Sprintf("%-16s ", queue))
	}
	if r.has("-o") {
		r.query.By = append(r.query.By, client.ByUser)
	}
	if r.has("-q") {
		r.query.By = append(r.query.By, client.ByQueue)
	}
	var accounts []client.Account
	for account, err := range r.cluster.Accounting(r.ctx, r.query) {
		if err != nil {
			return err
		}
		accounts = append(accounts, account)
	}
	if r.query.By == nil {
		r.printf("Total System Usage\n")
		accounts = []client.Account{total(accounts)}
	}
	header := labels("OWNER", "CLUSTER QUEUE") + fmt.Sprintf("%13s %13s %13s %13s %18s %18s %18s", "WALLCLOCK", "UTIME", "STIME", "CPU", "MEMORY", "IO", "IOW")
	r.printf("%s\n%s\n", header, strings.Repeat("=", len(header)))
	for _, a := range accounts {
		r.printf("%s%13.0f %13.3f %13.3f %13.3f %18.3f %18.3f %18.3f\n", labels(a.User, gridengine.QueueName(a.Queue, r.queues)),
			a.SlotSeconds, a.CPUSeconds, 0.0, a.CPUSeconds, 0.0, float64(a.LocalBytes+a.RemoteBytes)/(1<<30), 0.0)
	}
	return nil
}

func total(accounts []client.Account) (sum client.Account) {
	for _, a := range accounts {
		sum.SlotSeconds += a.SlotSeconds
		sum.CPUSeconds += a.CPUSeconds
		sum.LocalBytes += a.LocalBytes
		sum.RemoteBytes += a.RemoteBytes
	}
	return sum
}

// named returns the jobs of -j, and whether it named them by "id" or by "name".
func (r *report) named() (jobs []client.JobInfo, by string, err error) {
	id, err := gridengine.ParseID(r.value("-j"))
	if err != nil {
		jobs, err = r.jobs(math.MaxInt32)
		return slices.DeleteFunc(jobs, func(job client.JobInfo) bool { return !r.picks("-j", job.Name) }), "name", err
	}
	r.tasks = cmp.Or(id.Tasks, r.tasks)
	job, err := r.cluster.Job(r.ctx, id.Job)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "id", nil
	}
	return []client.JobInfo{job}, "id", err
}

func (r *report) printRecords() error {
	jobs, by, err := r.named()
	if err != nil {
		return err
	}
	found := false
	jobs = slices.DeleteFunc(jobs, func(job client.JobInfo) bool {
		return cmp.Or(r.query.User, job.User) != job.User || cmp.Or(r.query.Queue, job.Queue) != job.Queue
	})
	tasksOf := func(job client.JobInfo) iter.Seq2[client.Task, error] { return r.cluster.Tasks(r.ctx, job.ID) }
	for job, tasks := range ahead.Listings(jobs, tasksOf) {
		for task, err := range tasks {
			if err != nil {
				return err
			}
			found = r.printRecord(job, task) || found
		}
		// Without a record, a client would wait for ever to learn how a job ended that never ran.
		if over(job) && job.Started.IsZero() {
			found = r.printRecord(job, client.Task{ExitCode: job.ExitCode, Ended: job.Ended}) || found
		}
	}
	if !found && r.value("-j") != "" {
		r.failf(1, "error: job %s %s not found\n", by, r.value("-j"))
	}
	return nil
}

// printRecord reports whether the task is over, and is one of those that were asked for.
func (r *report) printRecord(job client.JobInfo, task client.Task) bool {
	number := gridengine.TaskID(job, task.Index).Tasks.First
	if task.ExitCode == nil || task.Running || r.tasks.IsArray() && !r.tasks.Has(max(1, number)) ||
		task.Ended.Before(r.query.Since) || !r.query.Until.IsZero() && task.Ended.After(r.query.Until) {
		return false
	}
	padded := func(key string, value any) { r.printf("%-12s %-20v\n", key, value) }
	plain := func(key, value string) { r.printf("%-12s %s\n", key, value) }
	r.printf("%s\n", recordRule)
	padded("qname", gridengine.QueueName(job.Queue, r.queues))
	padded("hostname", cmp.Or(task.Node, "UNKNOWN"))
	padded("owner", job.User)
	padded("project", "NONE")
	padded("department", "defaultdepartment")
	padded("jobname", word(job.Name))
	padded("jobnumber", job.ID)
	if job.Array != nil && !task.Started.IsZero() {
		padded("taskid", number)
	} else {
		plain("taskid", gridengine.Undefined)
	}
	padded("account", "sge")
	padded("priority", job.Priority)
	plain("qsub_time", stamp(job.Submitted, "-/-"))
	plain("start_time", stamp(task.Started, "-/-"))
	plain("end_time", stamp(task.Ended, "-/-"))
	padded("granted_pe", "NONE")
	padded("slots", slotsOf(job))
	plain("failed", failureOf(task))
	if task.Signal != 0 {
		plain("exit_status", fmt.Sprintf("%-20d (%s)", *task.ExitCode, capitalized(syscall.Signal(task.Signal).String())))
	} else {
		padded("exit_status", *task.ExitCode)
	}
	plain("ru_wallclock", fmt.Sprintf("%.0fs", task.Ended.Sub(cmp.Or(task.Started, task.Ended)).Seconds()))
	plain("ru_maxrss", scaled(task.PeakMemory, 3)+"B")
	plain("cpu", fmt.Sprintf("%.3fs", task.CPUSeconds))
	plain("maxvmem", scaled(task.PeakMemory, 3)+"B")
	plain("category", cmp.Or(when(resourceList(job) != "", "-l "+resourceList(job)), "NONE"))
	return true
}

// failureOf returns Grid Engine's code for an end that was not the program's own doing.
func failureOf(task client.Task) string {
	switch {
	case task.Started.IsZero():
		return "1   : assumedly before job"
	case task.Killed != "":
		return "37  : qmaster enforced h_rt, h_cpu, or h_vmem limit"
	case task.Signal != 0 || task.Stopped:
		return "100 : assumedly after job"
	}
	return "0    "
}
