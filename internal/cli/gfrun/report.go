package gfrun

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

// maxNamed is how many failed tasks get a line each.
const maxNamed = 20

// report is all that gfrun itself says of a job.
type report struct {
	status          *cli.StatusLine
	began           time.Time
	finished, total atomic.Int64

	mu     sync.Mutex
	nodes  map[string]bool
	failed int
	// unstartable tasks are named at the end, one line per reason, since a missing program fails them all alike.
	unstartable []*failure
}

type failure struct {
	first  client.Task
	others int
}

func newReport(job *client.Job) *report {
	r := &report{began: time.Now(), nodes: map[string]bool{}}
	r.status = cli.NewStatusLine(func() string {
		if r.total.Load() == 0 {
			return name + ": starting"
		}
		return fmt.Sprintf("%s: %d of %s finished, %v",
			name, r.finished.Load(), cli.Count(int(r.total.Load()), "task"), time.Since(r.began).Round(time.Second))
	})
	job.Stdout, job.Stderr, job.Finished = r.status.Share(os.Stdout), r.status.Share(os.Stderr), r.note
	job.Progress = func(finished, total int) {
		r.finished.Store(int64(finished))
		r.total.Store(int64(total))
	}
	return r
}

func (r *report) say(format string, args ...any) {
	r.status.Above(func() { fmt.Fprintf(os.Stderr, name+": "+format+"\n", args...) })
}

func (r *report) note(task client.Task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.nodes[task.Node] = true; *task.ExitCode == 0 || task.Stopped {
		return
	}
	if code := *task.ExitCode; task.Reason != "" && (code == 126 || code == 127) {
		for _, f := range r.unstartable {
			if f.first.Reason == task.Reason {
				f.others++
				return
			}
		}
		if len(r.unstartable) < maxNamed {
			r.unstartable = append(r.unstartable, &failure{first: task})
			return
		}
	}
	if r.failed++; r.failed <= maxNamed {
		r.say("%s", failure{first: task})
	}
}

func (f failure) String() string {
	t := f.first
	who := names.Task(t.Rank, t.Source, t.Fragment) + " on " + t.Node
	if f.others > 0 {
		who += " and " + cli.Count(f.others, "other")
	}
	return who + " failed: " + cmp.Or(t.Reason, fmt.Sprint("exit code ", *t.ExitCode))
}

func (r *report) close(info client.JobInfo, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.status.Close()
	for _, f := range r.unstartable {
		r.say("%s", *f)
	}
	if r.failed > maxNamed {
		r.say("%d more failed; see: gf job %d", r.failed-maxNamed, info.ID)
	}
	switch {
	case err != nil:
	case info.State == client.JobCancelled:
		r.say("job %d was cancelled", info.ID)
	case cli.IsTerminal(os.Stderr):
		local := ""
		if read := info.LocalBytes + info.RemoteBytes; read > 0 {
			local = fmt.Sprintf(", %d%% of %s read locally", 100*info.LocalBytes/read, cli.FormatSize(read))
		}
		r.say("job %d %s: %s on %s%s, %v", info.ID, info.State,
			cli.Count(info.TaskCount, "task"), cli.Count(len(r.nodes), "node"), local, time.Since(r.began).Round(time.Millisecond))
	}
}
