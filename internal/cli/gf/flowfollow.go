package gf

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/launch/workflow/dag"
)

const (
	// longWait is how long a job has no task running before the user is told why.
	longWait = 3 * time.Second
	// cancelPatience bounds the wait to hear that an interrupted job is gone.
	cancelPatience = 10 * time.Second
)

// runFlow previews a workflow, or submits it and follows it, as the flowFlags say. It returns the job if it has
// seen its end. The error of one that did not succeed is its cli.ExitCode.
func (c *call) runFlow(graph *dag.Graph, options client.FlowOptions) (client.JobInfo, error) {
	if c.Bool("dry-run") {
		return client.JobInfo{}, c.previewFlow(graph, options)
	}
	r := newFlowReport(c)
	defer r.status.Close()
	id, err := c.Cluster.SubmitFlow(c.Ctx, graph, options)
	if err != nil {
		return client.JobInfo{}, err
	} else if c.Bool("detach") {
		r.status.Close()
		return client.JobInfo{}, c.printSubmitted(id)
	}
	info, err := r.follow(id)
	if signal, interrupted := cli.Interruption(c.Ctx, err); interrupted {
		r.leave(id, syscall.Signal(signal))
		return info, err
	} else if err != nil && info.ExitCode == nil {
		r.say("%v; job %d is not cancelled; see: gf logs -f %d", err, id, id)
		return info, cli.ExitCode(wire.ExitFailure)
	}
	if r.close(info); err == nil && *info.ExitCode != 0 {
		err = cli.ExitCode(*info.ExitCode)
	}
	return info, err
}

func (c *call) printSubmitted(id client.JobID) error {
	if !c.Bool("json") {
		_, err := fmt.Println(id)
		return err
	}
	info, err := c.Cluster.Job(c.Ctx, id)
	if err != nil {
		return err
	}
	return printJSON(newJobRow(info))
}

// flowReport is all that gf itself says of a workflow that it follows.
type flowReport struct {
	*call
	status   *cli.StatusLine
	failures cli.Failures
	began    time.Time
	latest   atomic.Pointer[client.JobInfo]
	// idleSince is when the job last moved, and explained is set once that wait has been explained.
	idleSince time.Time
	explained bool
}

func newFlowReport(c *call) *flowReport {
	r := &flowReport{call: c, began: time.Now()}
	r.failures.Say, r.status = r.say, cli.NewStatusLine(r.progress)
	return r
}

func (r *flowReport) say(format string, args ...any) {
	r.status.Above(func() { say(format, args...) })
}

func (r *flowReport) progress() string {
	j := r.latest.Load()
	if j == nil {
		return name + ": submitting"
	}
	return fmt.Sprintf("%s: job %d: %d of %s finished (%d up to date, %d failed), %d running, %v", name, j.ID,
		j.TasksFinished, names.Count(j.TaskCount, "task"), j.TasksUpToDate, j.TasksFailed, j.TasksRunning, time.Since(r.began).Round(time.Second))
}

// follow returns when it is interrupted, even if a write to stdout is stuck.
func (r *flowReport) follow(id client.JobID) (client.JobInfo, error) {
	cli.WidenPipe(os.Stdout)
	stdout := os.Stdout
	if r.Bool("json") {
		stdout = os.Stderr
	}
	var info client.JobInfo
	followed := make(chan error, 1)
	go func() {
		var err error
		info, err = r.Cluster.Logs(r.Ctx, id, client.LogOptions{
			Stdout: r.status.Share(stdout), Stderr: r.status.Share(os.Stderr), Follow: true, Finished: r.failures.Note, Progress: r.note,
		})
		followed <- err
	}()
	select {
	case err := <-followed:
		return info, err
	case <-r.Ctx.Done():
		return client.JobInfo{}, r.Ctx.Err()
	}
}

func (r *flowReport) note(info client.JobInfo) {
	if before := r.latest.Swap(&info); before == nil || info.TasksRunning > 0 || info.TasksFinished != before.TasksFinished {
		r.idleSince, r.explained = time.Now(), false
	}
	if r.explained || time.Since(r.idleSince) < longWait {
		return
	}
	// If this fails, so does the next look at the job, which says why.
	if lines, err := r.Cluster.Why(r.Ctx, info.ID); err == nil {
		r.say("%s", strings.Join(lines, " "))
	}
	r.explained = true
}

// leave cancels the job after a Ctrl-C. A lost terminal or a closed pipe is no reason to throw its work away.
func (r *flowReport) leave(id client.JobID, signal syscall.Signal) {
	if signal != syscall.SIGINT {
		r.say("job %d is not cancelled; see: gf logs -f %d", id, id)
		return
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(r.Ctx), cancelPatience)
	defer stop()
	if _, err := r.Cluster.Cancel(ctx, id); err != nil {
		r.say("job %d may still run: %v; see: gf cancel %d", id, err, id)
	}
}

func (r *flowReport) close(j client.JobInfo) {
	r.failures.Close(j.ID)
	summary := show.FlowTasks(j)
	if j.Reason != "" && j.State == client.JobFailed {
		summary = j.Reason + "; " + summary
	}
	r.say("job %d %s: %s, %v", j.ID, j.State, summary, time.Since(r.began).Round(time.Millisecond))
}
