package client

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Range is the numbers from First to Last, both included.
type Range struct{ First, Last uint32 }

// Label says what starts each line of a task's output.
type Label int

// The labels.
const (
	NoLabel Label = iota
	// LabelRank is "RANK: ".
	LabelRank
	// LabelSource is the cluster path of the task's input and ": ", or else LabelRank.
	LabelSource
)

// Resource is an amount of something that is counted across the cluster, such as a licence.
type Resource struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// Variable is one whose value differs from task to task. In its template, ${NAME} stands for a variable that
// every task is given, such as GF_JOB, GF_RANK or GF_NODE, or for an earlier Variable, and $$ for $.
type Variable struct {
	Name, Template string
	// File puts the text in a private file, and gives the variable its path.
	File bool
}

// Warning is a signal that a task gets some time before its time limit.
type Warning struct {
	Signal syscall.Signal
	Lead   time.Duration
}

// Job is a program to run on the cluster. Only Args, or else Subjobs, is needed.
type Job struct {
	// Args are the program and its arguments. One that is gf:PATH, gfparts:PATH or gfout:PATH,
	// whole or after its first "=", reaches the task as a local path.
	Args []string
	// Script, if set, is the text of the program, which travels with the job. It is run by Interpreter if that is
	// given, and Args are then only its arguments.
	Script      []byte
	Interpreter []string
	// Literal passes Args as they are, even those that look like cluster paths.
	Literal bool
	// Env is the tasks' whole environment, as in os.Environ. Of two values for one name, the last counts.
	Env []string
	// Variables come after Env.
	Variables []Variable
	// Dir is the tasks' directory on the nodes that have it. Ship and a relative program start from it.
	Dir string
	// Ship lists local files and trees that each task finds in a private directory.
	Ship []string

	// At most one of Inputs, Ranks, Hosts, Array and Subjobs says which tasks there are.
	// With none, the only gf: argument is the input, and without that there is one task.
	// Fragment i of each input goes to task i, so their records must line up.
	Inputs       []string
	Ranks        int
	RanksPerNode int
	Hosts        []string
	Array        []Range
	// Subjobs are one MPI job, in rank order. They get their slots all or none, and no program starts until all can.
	// Each has its own program, so the job has no Args or Script.
	Subjobs []Subjob
	// ArrayStep lies between the ranks of an Array of one range.
	ArrayStep int
	// MPI starts the tasks of an input together, as the ranks of one MPI job.
	MPI bool
	// Gang starts the tasks together, and lets them share their slots in time slices with other such jobs.
	Gang bool
	// Site confines the tasks to the nodes of one site.
	Site string
	// Beside is a cluster path to run next to, which tasks find in GF_INPUT and not among their arguments. In an Array,
	// the task of rank r gets fragment r-1. Otherwise the one task gets the whole.
	Beside string
	// Only picks fragments of the input.
	Only []Range

	// OKExits are exit codes that count as 0.
	OKExits  []int
	FailFast bool
	Retries  int
	// CPUs, Memory and Resources are what each task needs. The first two and TimeLimit are also its limits.
	CPUs      int
	Memory    int64
	Resources []Resource
	TimeLimit time.Duration
	Warnings  []Warning
	// NoRerun fails a task whose node is lost.
	NoRerun bool

	Name, Queue string
	// Priority orders the user's own jobs, the highest first.
	Priority int
	// MaxRunning bounds the tasks that run at once.
	MaxRunning int
	// A job that is not over by its Deadline fails.
	Deadline time.Time
	// The rest of this group is for Submit. The job starts once all of After have succeeded, and all of AfterAny are over.
	After, AfterAny []JobID
	Begin           time.Time
	Hold            bool

	// StdinFile, StdoutFile and StderrFile are paths on the task's own node, from its directory, as templates like
	// a Variable's. Output is appended to them.
	StdinFile, StdoutFile, StderrFile string
	// JoinStreams sends stderr wherever stdout goes.
	JoinStreams bool

	// StdoutPath and StderrPath are cluster files, of which each task's stream becomes one fragment.
	StdoutPath, StderrPath string
	// OutHeader is how many lines start each output that is not empty. They appear once when the outputs are
	// joined or printed. A stored table from several tasks needs it.
	OutHeader *int
	// Umask has the bits of 0644 that new outputs do not get.
	Umask fs.FileMode
	// Stdin is for rank 0 of a job with no input and no array. A read of it may outlast Run.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Label          Label
	// Stream prints lines as they come, even from tasks that would print in rank order.
	Stream bool
	// EndLines ends each task's output with a newline.
	EndLines bool

	// Finished is called for each task once its output has been written, and Progress when the count of
	// finished tasks changes. Neither is called concurrently with itself.
	Finished func(Task)
	Progress func(finished, total int)
}

func ranges(list []Range) []*wire.Range {
	return convert(list, func(r Range) *wire.Range { return &wire.Range{First: r.First, Last: r.Last} })
}

func (c *Client) specOf(job *Job) (*wire.JobSpec, error) {
	counts := append(convert(job.Resources, func(r Resource) int { return r.Count }),
		job.Ranks, job.RanksPerNode, job.Retries, job.CPUs, job.ArrayStep, job.MaxRunning, max(job.Priority, -job.Priority))
	for _, sub := range job.Subjobs {
		counts = append(counts, sub.Ranks, sub.RanksPerNode)
	}
	if slices.Min(counts) < 0 || slices.Max(counts) > 1<<30 {
		return nil, wire.Faultf(wire.Fault_INVALID, "a count or a priority is out of range")
	}
	spec := &wire.JobSpec{
		Env: lastValues(job.Env), Dir: []byte(job.Dir), Umask: uint32(job.Umask.Perm()),
		Ranks: uint32(job.Ranks), RanksPerNode: uint32(job.RanksPerNode), Hosts: convert(job.Hosts, text),
		Array: ranges(job.Array), Only: ranges(job.Only), Stdin: job.Stdin != nil, Stream: job.Stream,
		OkExits:  convert(job.OKExits, func(code int) uint32 { return uint32(code) }),
		FailFast: job.FailFast, Retries: uint32(job.Retries), Cpus: uint32(job.CPUs), TimeLimitNanos: int64(job.TimeLimit),
		Mpi: job.MPI, Gang: job.Gang, Site: text(job.Site), LimitCpus: job.CPUs > 0, Memory: job.Memory, NoRerun: job.NoRerun, ArrayStep: uint32(job.ArrayStep), Terms: termsOf(job), Script: job.Script,
		Warnings: convert(job.Warnings, func(w Warning) *wire.Warning {
			return &wire.Warning{Signal: uint32(w.Signal), LeadNanos: int64(w.Lead)}
		}),
		Derived: convert(job.Variables, func(v Variable) *wire.Derived {
			return &wire.Derived{Name: text(v.Name), Template: []byte(v.Template), File: v.File}
		}),
		StdinFile: []byte(job.StdinFile), StdoutFile: []byte(job.StdoutFile), StderrFile: []byte(job.StderrFile), JoinStreams: job.JoinStreams,
		Style: &wire.Style{Label: wire.Style_Label(job.Label), EndLines: job.EndLines},
	}
	stdin, _ := job.Stdin.(stater)
	stdout, _ := job.Stdout.(stater)
	spec.StdinPipe, spec.StdoutPipe = pipeID(stdin), pipeID(stdout)
	if job.OutHeader != nil {
		spec.OutHeader = new(uint32(max(0, *job.OutHeader)))
	}
	for _, name := range job.Inputs {
		p, err := c.inputPath(name)
		if err != nil {
			return nil, err
		}
		spec.Inputs = append(spec.Inputs, []byte(p))
	}
	if job.Beside != "" {
		p, err := c.Abs(job.Beside)
		if err != nil {
			return nil, err
		}
		spec.Beside = []byte(p)
	}
	for field, name := range map[*[]byte]string{&spec.StdoutPath: job.StdoutPath, &spec.StderrPath: job.StderrPath} {
		if name == "" {
			continue
		}
		p, err := c.outputPath(name)
		if err != nil {
			return nil, err
		}
		*field = []byte(p)
	}
	return spec, cmp.Or(c.addArgs(spec, job), c.addSubjobs(spec, job))
}

func (c *Client) addArgs(spec *wire.JobSpec, job *Job) (err error) {
	plain := func(word string) *wire.Arg { return &wire.Arg{Text: []byte(word)} }
	if job.Script != nil {
		spec.Args = append(convert(job.Interpreter, plain), &wire.Arg{Kind: wire.Arg_SCRIPT})
	}
	for _, word := range job.Args {
		arg := plain(word)
		if !job.Literal {
			if arg, err = c.argOf(word); err != nil {
				return err
			}
		}
		spec.Args = append(spec.Args, arg)
	}
	// With gfout:, the header is that of the files. What such a task prints is only its messages.
	if !slices.ContainsFunc(spec.Args, func(arg *wire.Arg) bool { return arg.Kind == wire.Arg_OUT }) {
		spec.Style.HeaderLines = spec.GetOutHeader()
	}
	return nil
}

func termsOf(job *Job) *wire.Terms {
	ids := func(list []JobID) []uint64 { return convert(list, func(id JobID) uint64 { return uint64(id) }) }
	return &wire.Terms{
		Name: text(job.Name), Queue: text(job.Queue), Priority: int32(job.Priority), MaxRunning: uint32(job.MaxRunning),
		After: ids(job.After), AfterAny: ids(job.AfterAny), BeginNanos: nanosOf(job.Begin), DeadlineNanos: nanosOf(job.Deadline),
		Resources: convert(job.Resources, func(r Resource) *wire.Resource { return &wire.Resource{Name: text(r.Name), Count: uint32(r.Count)} }),
	}
}

// inputPath keeps the slash that ends a pattern.
func (c *Client) inputPath(name string) (string, error) {
	p, err := c.Abs(name)
	if NamesDir(name) && strings.ContainsAny(p, "*?[") {
		p += "/"
	}
	return p, err
}

func (c *Client) outputPath(name string) (string, error) {
	if kind, plain := pathKind(name); kind == wire.Arg_OUT {
		name = plain
	}
	if NamesDir(name) {
		return "", fmt.Errorf("%s: an output needs a file's name: %w", names.Quote(name), ErrIsDir)
	}
	return c.Abs(name)
}

func (c *Client) argOf(word string) (*wire.Arg, error) {
	for _, start := range []int{0, strings.IndexByte(word, '=') + 1} {
		kind, name := pathKind(word[start:])
		if resolve := c.inputPath; kind != wire.Arg_TEXT {
			if kind == wire.Arg_OUT {
				resolve = c.outputPath
			}
			p, err := resolve(name)
			return &wire.Arg{Kind: kind, Text: []byte(word[:start]), Path: []byte(p)}, err
		}
	}
	return &wire.Arg{Text: []byte(word)}, nil
}

// pathKind takes a bare "gf:" for text, as in: grep gf: FILE.
func pathKind(word string) (kind wire.Arg_Kind, name string) {
	scheme, rest, _ := strings.Cut(word, ":")
	switch {
	case rest == "":
	case scheme == "gf" || scheme == "gfarm":
		kind = wire.Arg_FILE
	case scheme == "gfparts":
		kind = wire.Arg_PARTS
	case scheme == "gfout":
		kind = wire.Arg_OUT
	}
	return kind, "gf:" + rest
}

func lastValues(env []string) [][]byte {
	var kept [][]byte
	places := make(map[string]int, len(env))
	for _, variable := range env {
		name, _, _ := strings.Cut(variable, "=")
		if i, seen := places[name]; seen {
			kept[i] = []byte(variable)
		} else {
			places[name], kept = len(kept), append(kept, []byte(variable))
		}
	}
	return kept
}
