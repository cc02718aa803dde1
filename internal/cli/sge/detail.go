package sge

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gridfield/client"
	"gridfield/internal/gridengine"
)

// recordRule starts each record of qstat -j and qacct -j.
var recordRule = strings.Repeat("=", 62)

// detail is what qstat -j shows of a job. Its setup is empty if it is another user's.
type detail struct {
	progress
	setup      client.Setup
	successors []client.JobID
	why        []string
}

func (c *call) showDetails() error {
	jobs, err := c.jobs(0)
	if err != nil {
		return err
	}
	var details []detail
	words := c.values["-j"]
	for _, job := range jobs {
		if words == nil && c.ownerPicked(job) || slices.ContainsFunc(words, func(word string) bool { return isNamed(job, word) }) {
			d, err := c.detailOf(job, jobs)
			if err != nil {
				return err
			}
			details = append(details, d)
		}
	}
	switch missing := details == nil && words != nil; {
	case missing && c.has("-xml"):
		return c.printXML(xmlUnknown{Names: words})
	case missing:
		c.failf(1, "Following jobs do not exist: \n%s\n", strings.Join(words, ", "))
	case c.has("-xml"):
		var document xmlDetails
		for _, d := range details {
			document.Jobs = append(document.Jobs, d.xml())
		}
		return c.printXML(document)
	}
	for _, d := range details {
		c.printDetail(d)
	}
	return nil
}

func (c *call) detailOf(job client.JobInfo, all []client.JobInfo) (d detail, err error) {
	for _, other := range all {
		if slices.Contains(other.Awaited, job.ID) {
			d.successors = append(d.successors, other.ID)
		}
	}
	if d.progress, err = c.progressOf(job); err == nil && len(d.waiting) > 0 {
		d.why, err = c.cluster.Why(c.ctx, job.ID)
	}
	if err != nil || job.User != c.cluster.User() {
		return d, err
	}
	// The job may have ended since it was listed.
	if d.setup, err = c.cluster.Setup(c.ctx, job.ID); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrInvalid) {
		return d, nil
	}
	return d, err
}

// detailOfRequest describes a job that has not been submitted.
func detailOfRequest(job client.Job, request *gridengine.Request, user string) (d detail) {
	d.JobInfo = client.JobInfo{
		Name: job.Name, User: user, Queue: job.Queue, Priority: job.Priority, CPUs: job.CPUs, Memory: job.Memory, TimeLimit: job.TimeLimit.Seconds(),
		Resources: job.Resources, Begin: job.Begin, Deadline: job.Deadline, Awaited: job.AfterAny, ArrayStep: job.ArrayStep,
	}
	if request.Tasks.IsArray() {
		d.Array = &job.Array[0]
	}
	d.setup = client.Setup{
		Env: job.Env, Dir: job.Dir, StdinFile: job.StdinFile, StdoutFile: job.StdoutFile, StderrFile: job.StderrFile,
		JoinStreams: job.JoinStreams, Warnings: job.Warnings,
	}
	return d
}

func (d detail) variable(name string) string {
	for _, variable := range slices.Backward(d.setup.Env) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

func (d detail) notifies() bool {
	return slices.ContainsFunc(d.setup.Warnings, func(w client.Warning) bool { return w.Signal == syscall.SIGUSR2 })
}

// resourceList words a job's needs as -l takes them.
func resourceList(job client.JobInfo) string {
	var items []string
	if job.TimeLimit > 0 {
		items = append(items, "h_rt="+strconv.FormatFloat(job.TimeLimit, 'f', -1, 64))
	}
	if job.Memory > 0 {
		items = append(items, fmt.Sprint("h_vmem=", job.Memory/int64(slotsOf(job))))
	}
	for _, r := range job.Resources {
		items = append(items, fmt.Sprint(r.Name, "=", r.Count))
	}
	return strings.Join(items, ",")
}

func idList(ids []client.JobID) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",")
}

func stamp(t time.Time, unknown string) string {
	if t.IsZero() {
		return unknown
	}
	return t.Format(time.ANSIC)
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (c *call) printDetail(d detail) {
	field := func(key, value string) {
		if value != "" {
			c.printf("%-27s %s\n", key+":", oneLine(value))
		}
	}
	path := func(template string) string { return when(template != "", "NONE:NONE:"+gridengine.PathOf(template)) }
	c.printf("%s\n", recordRule)
	field("job_number", when(d.ID != 0, fmt.Sprint(d.ID))+when(d.ID == 0, "unassigned"))
	field("submission_time", stamp(d.Submitted, ""))
	field("execution_time", stamp(d.Begin, ""))
	field("deadline", stamp(d.Deadline, ""))
	field("owner", d.User)
	for _, name := range []string{"HOME", "PATH", "SHELL", "WORKDIR", "HOST"} {
		field("sge_o_"+strings.ToLower(name), d.variable("SGE_O_"+name))
	}
	field("account", d.variable("SGE_ACCOUNT"))
	field("cwd", d.setup.Dir)
	field("merge", when(d.setup.JoinStreams, "y"))
	field("hard resource_list", resourceList(d.JobInfo))
	field("notify", strings.ToUpper(strconv.FormatBool(d.notifies())))
	field("job_name", d.Name)
	field("stdin_path_list", path(d.setup.StdinFile))
	field("stdout_path_list", path(d.setup.StdoutFile))
	field("stderr_path_list", path(d.setup.StderrFile))
	field("priority", when(d.Priority != 0, strconv.Itoa(d.Priority)))
	field("hard_queue_list", when(d.Queue != client.DefaultQueue, d.Queue))
	field("script_file", d.variable("JOB_SCRIPT"))
	field("parallel environment", when(d.variable("PE") != "", fmt.Sprint(d.variable("PE"), " range: ", d.CPUs)))
	field("job-array tasks", when(d.Array != nil, gridengine.SpanOf(d.JobInfo).String()))
	field("jid_predecessor_list", idList(d.Awaited))
	field("jid_successor_list", idList(d.successors))
	for _, task := range d.running {
		field(fmt.Sprintf("exec_host_list %4d", max(1, gridengine.TaskID(d.JobInfo, task.Index).Tasks.First)), fmt.Sprint(task.Node, ":", slotsOf(d.JobInfo)))
	}
	field("scheduling info", strings.Join(d.why, " "))
}
