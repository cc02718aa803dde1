package client

import (
	"fmt"
	"io"
	"io/fs"
	"strings"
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

// Job is a program to run on the cluster. Only Args is needed.
type Job struct {
	// Args are the program and its arguments. One that is gf:PATH, gfparts:PATH or gfout:PATH,
	// whole or after its first "=", reaches the task as a local path.
	Args []string
	// Env is the tasks' whole environment, as in os.Environ. Of two values for one name, the last counts.
	Env []string
	// Dir is the tasks' directory on the nodes that have it. Ship and a relative program start from it.
	Dir string
	// Ship lists local files and trees that each task finds in a private directory.
	Ship []string

	// At most one of Inputs, Ranks, Hosts and Array says which tasks there are.
	// With none, the only gf: argument is the input, and without that there is one task.
	// Fragment i of each input goes to task i, so their records must line up.
	Inputs       []string
	Ranks        int
	RanksPerNode int
	Hosts        []string
	Array        []Range
	// Only picks fragments of the input.
	Only []Range

	// OKExits are exit codes that count as 0.
	OKExits   []int
	FailFast  bool
	Retries   int
	CPUs      int
	TimeLimit time.Duration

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
	if min(job.Ranks, job.RanksPerNode, job.Retries, job.CPUs) < 0 || max(job.Ranks, job.RanksPerNode, job.Retries, job.CPUs) > 1<<30 {
		return nil, wire.Faultf(wire.Fault_INVALID, "a count of ranks, retries or CPUs is out of range")
	}
	spec := &wire.JobSpec{
		Env: lastValues(job.Env), Dir: []byte(job.Dir), Umask: uint32(job.Umask.Perm()),
		Ranks: uint32(job.Ranks), RanksPerNode: uint32(job.RanksPerNode), Hosts: convert(job.Hosts, text),
		Array: ranges(job.Array), Only: ranges(job.Only), Stdin: job.Stdin != nil, Stream: job.Stream,
		OkExits:  convert(job.OKExits, func(code int) uint32 { return uint32(code) }),
		FailFast: job.FailFast, Retries: uint32(job.Retries), Cpus: uint32(job.CPUs), TimeLimitNanos: int64(job.TimeLimit),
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
	for _, word := range job.Args {
		arg, err := c.argOf(word)
		if err != nil {
			return nil, err
		}
		spec.Args = append(spec.Args, arg)
	}
	return spec, nil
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
