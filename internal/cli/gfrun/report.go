package gfrun

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

// report is all that gfrun itself says of a job.
type report struct {
	status          *cli.StatusLine
	began           time.Time
	finished, total atomic.Int64

	mu       sync.Mutex
	nodes    map[string]bool
	failures cli.Failures
}

func newReport(job *client.Job) *report {
	r := &report{began: time.Now(), nodes: map[string]bool{}}
	r.failures.Say = r.say
	r.status = cli.NewStatusLine(func() string {
		if r.total.Load() == 0 {
			return name + ": starting"
		}
		return fmt.Sprintf("%s: %d of %s finished, %v",
			name, r.finished.Load(), names.Count(int(r.total.Load()), "task"), time.Since(r.began).Round(time.Second))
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
	r.nodes[task.Node] = true
	r.failures.Note(task)
}

func (r *report) close(info client.JobInfo, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.status.Close()
	r.failures.Close(info.ID)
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
			names.Count(info.TaskCount, "task"), names.Count(len(r.nodes), "node"), local, time.Since(r.began).Round(time.Millisecond))
	}
}
