package slurm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"gridfield/internal/lazy"
	"gridfield/internal/names"
)

func call(ctx context.Context, stdin, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Stdin, command.Stderr = strings.NewReader(stdin), &stderr
	out, err := command.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("there is no %s on the PATH; run this where Slurm's commands work", program)
	} else if err != nil {
		return "", errors.New(cmp.Or(strings.TrimSpace(stderr.String()), program+": "+err.Error()))
	}
	return strings.TrimSpace(string(out)), nil
}

var submitted = lazy.Regexp(`(?m)^([0-9]+)(;.*)?$`)

// Submit queues a script, and returns its job's ID. Slurm shows a script only to its owner and to admins.
func Submit(ctx context.Context, script string, options ...string) (job string, err error) {
	out, err := call(ctx, script, "sbatch", append([]string{"--parsable"}, options...)...)
	if match := submitted().FindStringSubmatch(out); match != nil {
		return match[1], err
	}
	return "", cmp.Or(err, errors.New("sbatch queued no job"))
}

// Alive reports whether a job waits or runs.
func Alive(ctx context.Context, job string) (bool, error) {
	// Asked for by its ID, a job that has been forgotten would be an error like any other.
	out, err := call(ctx, "", "squeue", "--me", "--all", "--noheader", "--format=,%A,")
	return strings.Contains(out, ","+job+","), err
}

// Forever is the time that is left to a job with no limit.
const Forever = 100 * 365 * 24 * time.Hour

var timeLeft = lazy.Regexp(`^(?:(?:([0-9]{1,4})-)?([0-9]{1,2}):)?([0-9]{1,2}):([0-9]{2})$`)

// TimeLeft asks how long the job may still run.
func (a *Allocation) TimeLeft(ctx context.Context) (time.Duration, error) {
	out, err := call(ctx, "", "squeue", "--noheader", "--jobs="+a.Job, "--format=%L")
	if err != nil {
		return 0, err
	}
	return parseTimeLeft(out)
}

func parseTimeLeft(text string) (left time.Duration, err error) {
	match := timeLeft().FindStringSubmatch(text)
	if text == "UNLIMITED" {
		return Forever, nil
	} else if match == nil {
		return 0, fmt.Errorf("squeue gives %s as the time that is left", names.Quote(text))
	}
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		count, _ := strconv.Atoi(match[i+1])
		left += time.Duration(count) * unit
	}
	return left, nil
}
