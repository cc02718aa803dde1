// Package jobflags turns the command line of gfrun, or of gf submit, into a job.
package jobflags

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
)

// Options is a parsed command line.
type Options struct {
	Job          client.Job
	DryRun, JSON bool
}

// ParseRun reads gfrun's arguments. Its error is flag.ErrHelp if they ask for help.
func ParseRun(args []string) (*Options, error) {
	o := &Options{}
	err := o.parse(newParser(o), args)
	if err == nil && o.JSON && !o.DryRun {
		err = errors.New("--json needs --dry-run; for a job that has run, use gf job --json")
	}
	return o, err
}

// ParseSubmit is ParseRun with the flags that only a job without a client can have.
func ParseSubmit(args []string) (*Options, error) {
	o := &Options{}
	return o, o.parse(newSubmitParser(o), args)
}

// RunFlags returns the names of gfrun's flags.
func RunFlags() []string { return cli.FlagNames(newParser(&Options{}).FlagSet) }

// SubmitFlags returns the names of gf submit's.
func SubmitFlags() []string { return cli.FlagNames(newSubmitParser(&Options{}).FlagSet) }

// ResolveLast puts numbers in place of "last" among the jobs to follow.
func (o *Options) ResolveLast(ctx context.Context, c *client.Client) error {
	return cmp.Or(c.ResolveLast(ctx, o.Job.After), c.ResolveLast(ctx, o.Job.AfterAny))
}

// ParseSettings is ParseSubmit for flags alone, with no program.
func ParseSettings(flags []string) (client.Job, error) {
	o := &Options{}
	err := o.parseFlags(newSubmitParser(o), flags)
	return o.Job, err
}

func newSubmitParser(o *Options) *parser {
	p := newParser(o)
	list(p, "after", &o.Job.After, cli.ParseJobIDs)
	list(p, "after-any", &o.Job.AfterAny, cli.ParseJobIDs)
	single(p, "begin", &o.Job.Begin, comingTime)
	p.BoolVar(&o.Job.Hold, "hold", false, "")
	return p
}

func newParser(o *Options) *parser {
	p := &parser{FlagSet: flag.NewFlagSet("", flag.ContinueOnError)}
	p.SetOutput(io.Discard)
	p.BoolVar(&o.DryRun, "dry-run", false, "")
	p.BoolVar(&o.JSON, "json", false, "")
	single(p, "rsl", &p.request, readRequest)
	p.defineTasks(&o.Job)
	p.defineOutput(&o.Job)
	p.defineEachTask(&o.Job)
	p.defineTerms(&o.Job)
	return p
}

func (o *Options) parseFlags(p *parser, args []string) error {
	job := &o.Job
	job.Env, job.Umask = os.Environ(), cli.Umask()
	// A directory that has been removed is one that no node has.
	job.Dir, _ = os.Getwd()
	if err := cli.ParseFlags(p.FlagSet, p.detachCounts(args)); err != nil {
		return cmp.Or(p.failure, err)
	}
	return nil
}

func (o *Options) parse(p *parser, args []string) error {
	if err := o.parseFlags(p, args); err != nil {
		return err
	}
	job := &o.Job
	switch job.Args = p.Args(); {
	case p.request != nil:
		return o.takeRequest(p)
	case len(job.Args) == 0:
		return errors.New("name a program to run")
	case job.ArrayStep > 0 && len(job.Array) > 1:
		return errors.New("an --array with a step is one range, such as 1-9:2")
	case job.Warnings != nil && job.Warnings[0].Lead >= job.TimeLimit:
		return errors.New("--warn needs a --time that is longer")
	}
	return nil
}

func (p *parser) defineTasks(job *client.Job) {
	list(p, "G", &job.Inputs, asItIs)
	list(p, "I", &job.Only, cli.ParseList)
	p.count("N", &job.Ranks, 1)
	p.count("n", &job.Ranks, 1)
	p.count("ppn", &job.RanksPerNode, 1)
	single(p, "H", &job.Hosts, readHosts)
	list(p, "array", &job.Array, func(text string) (_ []client.Range, err error) {
		if strings.Contains(text, "%") {
			return nil, errors.New("want a list without %; --max-running limits the tasks that run at once")
		}
		ranks, step, hasStep := strings.Cut(text, ":")
		if hasStep {
			if job.ArrayStep, err = cli.ParseCount(step, 1); err != nil {
				return nil, errors.New("want a range and a step such as 1-9:2")
			}
		}
		return cli.ParseList(ranks)
	})
}

func (p *parser) defineOutput(job *client.Job) {
	p.path("o", &job.StdoutPath)
	p.path("e", &job.StderrPath)
	p.label("label", job, client.LabelRank)
	p.label("label-source", job, client.LabelSource)
	p.BoolVar(&job.Stream, "stream", false, "")
	p.BoolVar(&job.EndLines, "lines", false, "")
	single(p, "out-header", &job.OutHeader, func(text string) (*int, error) {
		lines, err := cli.ParseCount(text, 0)
		return &lines, err
	})
}

func (p *parser) defineEachTask(job *client.Job) {
	list(p, "ship", &job.Ship, asItIs)
	list(p, "env", &job.Env, parseVariable)
	p.count("cpus", &job.CPUs, 1)
	single(p, "mem", &job.Memory, parseMemory)
	list(p, "res", &job.Resources, parseResource)
	single(p, "time", &job.TimeLimit, cli.ParseDuration)
	single(p, "warn", &job.Warnings, func(text string) ([]client.Warning, error) {
		lead, err := cli.ParseDuration(text)
		return []client.Warning{{Signal: syscall.SIGUSR1, Lead: lead}}, err
	})
	list(p, "ok-exit", &job.OKExits, parseExitCodes)
	p.count("retries", &job.Retries, 0)
	p.BoolVar(&job.MPI, "mpi", false, "")
	p.BoolVar(&job.Gang, "gang", false, "")
	p.StringVar(&job.Site, "site", "", "")
	p.BoolVar(&job.FailFast, "fail-fast", false, "")
}

func (p *parser) defineTerms(job *client.Job) {
	p.StringVar(&job.Name, "name", "", "")
	p.StringVar(&job.Queue, "queue", "", "")
	single(p, "priority", &job.Priority, cli.ParsePriority)
	p.count("max-running", &job.MaxRunning, 1)
	single(p, "deadline", &job.Deadline, comingTime)
}

func asItIs(text string) ([]string, error) { return []string{text}, nil }

func comingTime(text string) (time.Time, error) { return cli.ParseTime(text, time.Now(), cli.Future) }

// parseMemory refuses a bare number that other schedulers would read as megabytes, and with which no program could start.
func parseMemory(text string) (int64, error) {
	if count, err := cli.ParseCount(text, 1); err == nil && count < 1<<20 {
		return 0, fmt.Errorf("that is bytes; give a unit, as in %dM", count)
	}
	return cli.ParseSize(text)
}

func parseVariable(text string) ([]string, error) {
	if strings.Index(text, "=") < 1 {
		return nil, errors.New("want NAME=VALUE")
	}
	return asItIs(text)
}

func parseResource(text string) ([]client.Resource, error) {
	name, amount, _ := strings.Cut(text, "=")
	count, err := cli.ParseCount(amount, 1)
	if name == "" || err != nil {
		return nil, errors.New("want NAME=COUNT, such as matlab=1")
	}
	return []client.Resource{{Name: name, Count: count}}, nil
}

func parseExitCodes(text string) (codes []int, err error) {
	list, err := cli.ParseList(text)
	for _, r := range list {
		if r.Last > 255 {
			return nil, errors.New("an exit code is at most 255")
		}
		for code := r.First; code <= r.Last; code++ {
			codes = append(codes, int(code))
		}
	}
	return codes, err
}
