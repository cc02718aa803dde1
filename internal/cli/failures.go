package cli

import (
	"cmp"
	"fmt"

	"gridfield/client"
	"gridfield/internal/names"
)

// maxNamed is how many failed tasks get a line each.
const maxNamed = 20

// Failures names a job's failed tasks, in a bounded number of lines.
type Failures struct {
	// Say prints one line.
	Say    func(format string, args ...any)
	failed int
	// unstartable tasks are named at the end, one line per reason, since a missing program fails them all alike.
	unstartable []*failure
}

type failure struct {
	first  client.Task
	others int
}

// Note names a task, if it failed by itself.
func (f *Failures) Note(task client.Task) {
	if task.ExitCode == nil || *task.ExitCode == 0 || task.Stopped {
		return
	}
	if code := *task.ExitCode; task.Reason != "" && (code == 126 || code == 127) {
		for _, alike := range f.unstartable {
			if alike.first.Reason == task.Reason {
				alike.others++
				return
			}
		}
		if len(f.unstartable) < maxNamed {
			f.unstartable = append(f.unstartable, &failure{first: task})
			return
		}
	}
	if f.failed++; f.failed <= maxNamed {
		f.Say("%s", failure{first: task})
	}
}

// Close says what was held back.
func (f *Failures) Close(job client.JobID) {
	for _, alike := range f.unstartable {
		f.Say("%s", *alike)
	}
	if f.failed > maxNamed {
		f.Say("%d more failed; see: gf job %d", f.failed-maxNamed, job)
	}
}

func (f failure) String() string {
	t := f.first
	who := t.Name() + " on " + t.Node
	if f.others > 0 {
		who += " and " + names.Count(f.others, "other")
	}
	if t.Killed != "" {
		return who + " was killed: " + cmp.Or(t.Reason, "it passed its "+string(t.Killed)+" limit")
	}
	return who + " failed: " + cmp.Or(t.Reason, fmt.Sprint("exit code ", *t.ExitCode))
}
