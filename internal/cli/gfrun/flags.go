package gfrun

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

const usage = `Usage: gfrun [flags] PROGRAM [ARG...]

Runs PROGRAM once per fragment of its input, on the nodes that hold them, and prints the output in order.

  gfrun grep -c ERROR gf:/logs/a.log
  gfrun -o /logs/ips cut -d' ' -f1 gf:/logs/a.log
  gfrun -N 4 ./solver

Arguments reach the program as they are, with no shell. These become local paths, also after "=":
  gf:/PATH           the task's fragment of the input, or the whole of any other file or tree
  gfparts:/PATH      one argument per fragment
  gfout:/PATH        a file for the task to write, which becomes its fragment of PATH

Which tasks run (by default, one per fragment of the only gf: argument, or else one):
  -G PATH            the input: a file, directory or glob; it is stdin unless it is an argument;
                     repeat it to pair fragment i of several files
  -I LIST            only these fragments, such as 0,3,5-8
  -N, -n COUNT       this many ranks, started together; rank 0 reads stdin
  --ppn COUNT        deal the ranks over the nodes this many at a time
  -H FILE            one rank on the node named on each line of FILE
  --array LIST       independent tasks with these ranks
  --dry-run          show where the tasks would run, and stop

Output:
  -o PATH, -e PATH   store each task's stdout, or stderr, as its fragment of PATH
  --out-header N     the first N lines of each output are a header, which appears once
  --label            start each line with the rank
  --label-source     start each line with the input's cluster path
  --stream           print lines as they come
  --lines            end each task's output with a newline

Each task:
  --ship PATH        gets this local file or tree, in a private directory (repeatable)
  --env NAME=VALUE   gets this variable, beside the caller's (repeatable)
  --cpus COUNT       takes this many slots
  --time DURATION    is stopped after this long, such as 90s or 2h
  --ok-exit LIST     succeeds with these exit codes too
  --retries COUNT    runs again, this many times at most, if it fails
  --fail-fast        ends the job if it fails

Exit code: 0, or that of the first task to fail (128 + N for signal N); 125 if gfrun or the cluster
failed; 126 or 127 if PROGRAM cannot be run or found; 130 if the job was cancelled.
`

// options is a parsed command line.
type options struct {
	job    client.Job
	dryRun bool
}

// parser keeps a flag's own error, which the flag package would reword.
type parser struct {
	*flag.FlagSet
	failure error
}

func (p *parser) value(name string, set func(string) error) {
	p.Func(name, "", func(text string) error {
		err := set(text)
		if dashes := "--"[:min(2, len(name))]; err != nil {
			p.failure = fmt.Errorf("%s%s %s: %w", dashes, name, names.Quote(text), err)
		}
		return err
	})
}

func (p *parser) count(name string, into *int, least int) {
	p.value(name, func(text string) (err error) {
		*into, err = cli.ParseCount(text, least)
		return err
	})
}

func (p *parser) list(name string, into *[]client.Range) {
	p.value(name, func(text string) error {
		more, err := cli.ParseList(text)
		*into = append(*into, more...)
		return err
	})
}

func (p *parser) path(name string, into *string) {
	p.value(name, func(text string) error {
		if *into != "" || text == "" {
			return errors.New("want one cluster path")
		}
		*into = text
		return nil
	})
}

func (p *parser) label(name string, job *client.Job, label client.Label) {
	p.BoolFunc(name, "", func(text string) error {
		wanted, err := strconv.ParseBool(text)
		if wanted {
			job.Label = max(job.Label, label)
		}
		return err
	})
}

func parse(args []string) (*options, error) {
	o := &options{job: client.Job{Env: os.Environ()}}
	job := &o.job
	p := &parser{FlagSet: flag.NewFlagSet("gfrun", flag.ContinueOnError)}
	p.SetOutput(io.Discard)
	p.path("o", &job.StdoutPath)
	p.path("e", &job.StderrPath)
	p.list("I", &job.Only)
	p.list("array", &job.Array)
	p.count("N", &job.Ranks, 1)
	p.count("n", &job.Ranks, 1)
	p.count("ppn", &job.RanksPerNode, 1)
	p.count("cpus", &job.CPUs, 1)
	p.count("retries", &job.Retries, 0)
	p.label("label", job, client.LabelRank)
	p.label("label-source", job, client.LabelSource)
	p.BoolVar(&job.Stream, "stream", false, "")
	p.BoolVar(&job.EndLines, "lines", false, "")
	p.BoolVar(&job.FailFast, "fail-fast", false, "")
	p.BoolVar(&o.dryRun, "dry-run", false, "")
	p.value("H", func(file string) (err error) {
		job.Hosts, err = readHosts(file)
		return err
	})
	p.value("time", func(text string) (err error) {
		job.TimeLimit, err = cli.ParseDuration(text)
		return err
	})
	p.value("G", func(text string) error {
		job.Inputs = append(job.Inputs, text)
		return nil
	})
	p.value("out-header", func(text string) error {
		lines, err := cli.ParseCount(text, 0)
		job.OutHeader = &lines
		return err
	})
	p.value("ship", func(text string) error {
		job.Ship = append(job.Ship, text)
		return nil
	})
	p.value("env", func(text string) error {
		if job.Env = append(job.Env, text); strings.Index(text, "=") < 1 {
			return errors.New("want NAME=VALUE")
		}
		return nil
	})
	p.value("ok-exit", func(text string) error {
		codes, err := parseExitCodes(text)
		job.OKExits = append(job.OKExits, codes...)
		return err
	})
	if err := p.Parse(p.detachCounts(args)); p.failure != nil {
		return nil, p.failure
	} else if err != nil {
		return nil, err
	}
	if job.Args = p.Args(); len(job.Args) == 0 {
		return nil, errors.New("name a program to run")
	}
	return o, nil
}

// detachCounts reads -N4 as -N=4, as srun does. It stops at the program.
func (p *parser) detachCounts(args []string) []string {
	args = append([]string(nil), args...)
	for i := 0; i < len(args) && strings.HasPrefix(args[i], "-") && args[i] != "--"; i++ {
		known := p.Lookup(strings.TrimLeft(args[i], "-"))
		if len(args[i]) > 2 && strings.ContainsAny(args[i][1:2], "NnI") && unicode.IsDigit(rune(args[i][2])) {
			args[i] = args[i][:2] + "=" + args[i][2:]
		} else if known != nil && !isSwitch(known) {
			i++
		}
	}
	return args
}

func isSwitch(f *flag.Flag) bool {
	value, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && value.IsBoolFlag()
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
