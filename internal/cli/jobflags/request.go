package jobflags

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
	"gridfield/internal/textfile"
	"gridfield/launch/rsl"
)

const tasksAreGiven = "the request says which tasks there are"

// notWithRequest says why each of these flags does not go with --rsl.
var notWithRequest = map[string]string{
	"G": tasksAreGiven, "I": tasksAreGiven, "N": tasksAreGiven, "n": tasksAreGiven, "H": tasksAreGiven,
	"ppn": tasksAreGiven, "array": tasksAreGiven,
	"mpi":         "the subjobs are always one MPI job",
	"max-running": "all ranks run at once",
	"retries":     "one rank cannot run again without the others",
}

func readRequest(name string) (*rsl.Request, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := textfile.Read(file, rsl.MaxSize)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	variables := map[string]string{}
	for _, name := range []string{"HOME", "LOGNAME"} {
		if value, set := os.LookupEnv(name); set {
			variables[name] = value
		}
	}
	return rsl.Parse(string(text), variables)
}

// takeRequest completes the job with what --rsl has read.
func (o *Options) takeRequest(p *parser) (err error) {
	job, request := &o.Job, p.request
	p.Visit(func(f *flag.Flag) {
		if why := notWithRequest[f.Name]; why != "" {
			err = fmt.Errorf("%s does not go with --rsl: %s", cli.Dashed(f.Name), why)
		}
	})
	for _, sub := range request.Subjobs {
		job.Subjobs = append(job.Subjobs, subjobOf(sub, job.Dir))
	}
	tooShort := func(sub client.Subjob) bool { return job.Warnings[0].Lead >= cmp.Or(sub.TimeLimit, job.TimeLimit) }
	job.Queue, o.DryRun = cmp.Or(job.Queue, request.Queue), o.DryRun || request.DryRun
	switch {
	case len(job.Args) > 0:
		return fmt.Errorf("%s does not go with --rsl: the request names the programs and their arguments", names.Quote(job.Args[0]))
	case request.Queue != "" && job.Queue != request.Queue:
		return fmt.Errorf("--queue %s does not go with --rsl: the request names queue %s", names.Quote(job.Queue), names.Quote(request.Queue))
	case job.Warnings != nil && slices.ContainsFunc(job.Subjobs, tooShort):
		return errors.New("--warn needs a --time, or a maxWallTime in every subjob, that is longer")
	}
	return err
}

func subjobOf(sub rsl.Subjob, jobDir string) client.Subjob {
	program := sub.Executable
	// In RSL, a bare name is that of a file in the directory.
	if !strings.Contains(program, "/") {
		if _, err := exec.LookPath(inDir(inDir(jobDir, sub.Directory), "./"+program)); err == nil {
			program = "./" + program
		}
	}
	asTemplate := strings.NewReplacer("$", "$$").Replace
	subjob := client.Subjob{
		Label: sub.Label, Site: sub.Site, Args: append([]string{program}, sub.Arguments...), Ranks: sub.Count,
		Env: sub.Environment, Dir: sub.Directory, Memory: sub.Memory, TimeLimit: sub.TimeLimit,
		StdinFile: asTemplate(sub.Stdin), StdoutFile: asTemplate(sub.Stdout), StderrFile: asTemplate(sub.Stderr),
	}
	if sub.Hosts > 0 {
		subjob.RanksPerNode = sub.Count / sub.Hosts
	}
	return subjob
}
