package console

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/google/shlex"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/jobflags"
	"gridfield/internal/lazy"
)

// dryRunLines is how much of a dry run's table is shown.
const dryRunLines = 200

type submitForm struct {
	Queues    []client.Queue
	Dir, Help string
}

func (s *Server) submitForm(r *http.Request) (view, error) {
	queues, _, err := s.cluster.Queues(r.Context())
	dir, _ := os.Getwd()
	return view{template: "submit", data: submitForm{queues, dir, jobflags.Help + jobflags.SubmitHelp}, Title: "Submit a job"}, err
}

// submitArgs turns the form into the arguments of gf submit. Its fields are named after flags, and go before the command's own.
func submitArgs(form url.Values) (args []string, _ error) {
	for _, name := range []string{"name", "queue", "array", "n", "cpus", "mem", "time", "o", "after", "hold", "dry-run"} {
		if value := strings.TrimSpace(form.Get(name)); value != "" {
			args = append(args, "--"+name+"="+value)
		}
	}
	words, err := shellWords(form.Get("command"))
	if err != nil {
		return nil, errors.New("the command ends within quotes, or after a backslash")
	}
	return append(args, words...), nil
}

var (
	quoting = lazy.Regexp(`(?s)\\.|'[^']*'|"(?:[^"\\]|\\.)*"`)
	escape  = lazy.Regexp(`(?s)\\.`)
)

// shellWords splits as sh does. On its own, shlex drops every backslash within double quotes, and joins no lines.
func shellWords(command string) ([]string, error) {
	// A browser sends CRLF.
	return shlex.Split(quoting().ReplaceAllStringFunc(strings.ReplaceAll(command, "\r\n", "\n"), func(quoted string) string {
		if quoted[0] == '\'' {
			return quoted
		}
		return escape().ReplaceAllStringFunc(quoted, func(pair string) string {
			switch {
			case pair[1] == '\n':
				return ""
			case quoted[0] == '"' && !strings.ContainsAny(pair[1:], "$`\"\\"):
				return `\` + pair
			}
			return pair
		})
	}))
}

func parseSubmission(form url.Values) (*jobflags.Options, error) {
	args, err := submitArgs(form)
	if err != nil {
		return nil, err
	}
	options, err := jobflags.ParseSubmit(args)
	if errors.Is(err, flag.ErrHelp) {
		return nil, errors.New("the flags are listed below the form")
	} else if err != nil {
		return nil, err
	}
	return options, jobflags.CheckProgram(&options.Job)
}

func (s *Server) submit(r *http.Request) (outcome, error) {
	options, err := parseSubmission(r.PostForm)
	if err != nil {
		return outcome{}, cli.Usagef("%w", err)
	} else if err := options.ResolveLast(r.Context(), s.cluster); err != nil {
		return outcome{}, err
	}
	if options.DryRun {
		var placement strings.Builder
		err := options.ShowPlacement(r.Context(), &placement, s.cluster)
		lines := strings.Split(strings.TrimSpace(placement.String()), "\n")
		if more := len(lines) - dryRunLines; more > 0 {
			lines = append(lines[:dryRunLines], "and "+number(more)+" more")
		}
		return outcome{message: strings.Join(lines, "\n")}, err
	}
	j, err := s.cluster.Submit(r.Context(), options.Job)
	return outcome{fmt.Sprint(j.ID), fmt.Sprint(s.base(), "jobs/", j.ID)}, err
}
