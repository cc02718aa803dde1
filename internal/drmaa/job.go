package drmaa

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"gridfield/client"
	"gridfield/internal/gridengine"
)

const (
	placeholderHome  = "$drmaa_hd_ph$"
	placeholderDir   = "$drmaa_wd_ph$"
	placeholderIndex = "$drmaa_incr_ph$"
)

// job is what the attributes come to. tasks is zero unless it is a bulk job.
func (a attributes) job(ctx context.Context, c gridengine.Cluster, tasks gridengine.Span) (client.Job, error) {
	r, err := a.native()
	if err != nil {
		return client.Job{}, err
	}
	r.Tasks = tasks
	if err := a.override(r); err != nil {
		return client.Job{}, err
	}
	job, err := r.Job(ctx, c)
	if strings.Contains(job.Dir, placeholderIndex) {
		enterOwnDir(&job)
	}
	return job, refusal(Denied, err)
}

// native is the request that the command and the native specification make alone.
func (a attributes) native() (*gridengine.Request, error) {
	r := &gridengine.Request{Command: withHome(a.text(attrCommand)), Args: a[vectorArgs], Binary: true, NoShell: true}
	if r.Command == "" {
		return nil, Errorf(Denied, "%s is not set", attrCommand)
	}
	err := r.Parse(a.text(attrNative))
	if err == nil && !r.Binary {
		// The specification is applied again, to override the script's directives.
		err = cmp.Or(r.Load(), r.Parse(a.text(attrNative)))
	}
	switch {
	case err != nil:
		return nil, Errorf(InvalidAttributeValue, "%s: %v", attrNative, err)
	case r.Tasks.IsArray():
		return nil, Errorf(InvalidAttributeValue, "%s: in place of -t, use drmaa_run_bulk_jobs", attrNative)
	case r.Describe || r.CheckOnly || r.Help:
		return nil, Errorf(InvalidAttributeValue, "%s: -help, -verify and -w v submit nothing, so they are only for qsub", attrNative)
	}
	return r, nil
}

// override applies the standard's attributes. Those that can be malformed were checked when they were set.
func (a attributes) override(r *gridengine.Request) error {
	for name, field := range map[string]*string{attrInput: &r.Stdin, attrOutput: &r.Stdout, attrError: &r.Stderr, attrDir: &r.Dir} {
		switch value := a.text(name); {
		case value == "":
		case strings.Contains(value, placeholderIndex) && !r.Tasks.IsArray():
			return Errorf(InvalidAttributeValue, "%s: only a bulk job has a %s", name, placeholderIndex)
		case name == attrDir:
			*field = withHome(value)
		default:
			*field = streamPath(value)
		}
	}
	for name, field := range map[string]*time.Time{attrStart: &r.Begin, attrDeadline: &r.Deadline} {
		if a[name] != nil {
			*field, _ = parseMoment(a.text(name), time.Now())
		}
	}
	if a[attrJoin] != nil {
		r.Join = a.text(attrJoin) == "y"
	}
	if a[attrState] != nil {
		r.Hold = a.text(attrState) == stateHold
	}
	r.Env = append(r.Env, a[vectorEnvironment]...)
	options := a.limit("h_rt", attrHardClock, attrHardDuration) + a.limit("s_rt", attrSoftClock, attrSoftDuration)
	if name := a.text(attrName); name != "" {
		options += " -N '" + strings.ReplaceAll(name, "'", `'"'"'`) + "'"
	}
	return refusal(InvalidAttributeValue, r.Parse(options))
}

// limit returns the option for the tighter of two limits. No job is ever suspended, so they measure the same time.
func (a attributes) limit(resource, clock, duration string) string {
	var limits []time.Duration
	for _, text := range slices.Concat(a[clock], a[duration]) {
		if limit, _ := parseLimit(text); limit > 0 {
			limits = append(limits, limit)
		}
	}
	if limits == nil {
		return ""
	}
	return fmt.Sprintf(" -l %s=%f", resource, slices.Min(limits).Seconds())
}

func withHome(path string) string {
	return strings.ReplaceAll(path, placeholderHome, os.Getenv("HOME"))
}

// streamPath turns [HOST]:PATH into qsub's form. The file is on the task's own node, whatever the host.
func streamPath(value string) string {
	if host, path, found := strings.Cut(value, ":"); found && !strings.Contains(host, "/") {
		value = path
	}
	path := strings.NewReplacer(placeholderDir, ".", placeholderIndex, "${TASK_ID}").Replace(withHome(value))
	// qsub would take what is before a colon for a host.
	if first, _, _ := strings.Cut(path, "/"); strings.ContainsAny(first, ":,") {
		return "./" + path
	}
	return path
}

// enterOwnDir has a shell take each task to its own directory, since the cluster knows only one for a job.
func enterOwnDir(job *client.Job) {
	numbered := strings.NewReplacer("$"+placeholderIndex+"$", "${GF_RANK}").Replace
	job.Variables = append(job.Variables, client.Variable{Name: "SGE_CWD_PATH", Template: strings.ReplaceAll(job.Dir, "$", "$$")})
	for i := range job.Variables {
		job.Variables[i].Template = numbered(job.Variables[i].Template)
	}
	job.Dir, job.StdinFile, job.StdoutFile, job.StderrFile = "/", numbered(job.StdinFile), numbered(job.StdoutFile), numbered(job.StderrFile)
	start := &job.Args
	if job.Script != nil {
		start = &job.Interpreter
	}
	*start = append([]string{"/bin/sh", "-c", `cd "$SGE_CWD_PATH" && exec "$@"`, "sh"}, *start...)
}
