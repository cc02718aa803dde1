package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"syscall"

	"gridfield/internal/mailbox"
	"gridfield/internal/wire"
	"gridfield/launch/proc"
	"gridfield/launch/spool"
)

// errStopped is the one cause for which a task is cancelled that is no fault of the cluster.
var errStopped = errors.New("stopped")

// task is one attempt.
type task struct {
	*wire.Start
	job *job
	// member is set if it is offered PMI.
	member *member
	// ctx ends, with a cause, when the attempt must.
	ctx    context.Context
	cancel context.CancelCauseFunc
	spools [2]*spool.Spool
	// logs, in a logged job, take what the spools would.
	logs []*taskLog
	// stdin hands the pipe to the one client that feeds it.
	stdin chan *proc.Pipe
	// showable is set once the output can no longer turn out to come from bad input, or from an attempt to be retried.
	showable atomic.Bool
	gate     gate

	// Guarded by the agent's mu.
	result    *wire.TaskReport
	forgotten bool
}

func newTask(j *job, start *wire.Start) *task {
	t := &task{Start: start, job: j}
	t.ctx, t.cancel = context.WithCancelCause(context.Background())
	overflow := spool.Wait
	if start.HoldOutput {
		overflow = spool.SpillOrFail
	} else if j.launch.Load().Ordered {
		overflow = spool.SpillOrWait
	}
	for i := range t.spools {
		t.spools[i] = j.agent.spools.New(overflow, t.grew)
	}
	if launch := j.launch.Load(); launch.Logged {
		j.smalls.expect()
		for range t.spools {
			t.logs = append(t.logs, &taskLog{store: j.agent.Store, lease: launch.Lease, limit: maxLogSize})
		}
	}
	if start.Gated {
		t.gate.admitted = mailbox.NewBell()
	}
	if start.Stdin {
		t.stdin = make(chan *proc.Pipe, 1)
	}
	return t
}

// sink returns what takes stdout or stderr when no output or file does.
func (t *task) sink(fd int) io.Writer {
	if t.logs != nil {
		return t.logs[fd-1]
	}
	return t.spools[fd-1]
}

func (t *task) closeLogs() {
	for _, log := range t.logs {
		log.close()
	}
}

func (t *task) grew(urgent bool) {
	if t.logs == nil && t.showable.Load() {
		t.job.agent.notice(t, urgent)
	}
}

func (t *task) report() *wire.TaskReport {
	report := &wire.TaskReport{
		Id: t.Id, Outcome: t.result.GetOutcome(), Outputs: t.result.GetOutputs(),
		Ready: t.gate.waiting.Load(), StdoutLog: t.result.GetStdoutLog(), StderrLog: t.result.GetStderrLog(),
	}
	if t.showable.Load() {
		var stalled [2]bool
		report.Stdout, stalled[0] = t.spools[0].News()
		report.Stderr, stalled[1] = t.spools[1].News()
		report.Stalled = stalled[0] || stalled[1]
	}
	return report
}

func (t *task) run() {
	r := &run{task: t, agent: t.job.agent, outcome: &wire.Outcome{}}
	if r.subjob, r.launch = t.job.launch.Load().SubjobOf(t.Rank); t.Step != nil {
		r.launch = launchOfStep(r.launch, t.Step)
	}
	err := r.execute()
	if cause := context.Cause(t.ctx); err != nil && cause != nil {
		err = cause
	}
	outcome := r.outcome
	refusal, refused := errors.AsType[*proc.StartError](err)
	switch {
	case refused:
		outcome.ExitCode, outcome.Reason = int32(refusal.ExitCode), wire.AsFault(refusal).Message
	case errors.Is(err, errStopped):
		outcome.Stopped, outcome.ExitCode = true, cmp.Or(outcome.ExitCode, wire.ExitSignal+int32(syscall.SIGTERM))
	case err != nil:
		outcome.Setback, outcome.Unstarted = wire.Blame(r.agent.Name, err), !r.started
	}
	if outcome.ExitCode != 0 && r.errorTail != nil {
		_, _ = t.sink(2).Write(r.errorTail.bytes)
	}
	stdout, stderr := t.spools[0].Close(), t.spools[1].Close()
	// A task that was stopped before its input was checked has nothing that may be shown.
	if t.showable.Store(r.inputSound && outcome.Setback == nil); t.showable.Load() {
		outcome.StdoutBytes, outcome.StderrBytes = stdout, stderr
	}
	t.cancel(errStopped)
	result := &wire.TaskReport{Outcome: outcome, Outputs: r.stored}
	r.keepLogs(result)
	r.agent.finish(t, result)
	for _, undo := range slices.Backward(r.cleanUp) {
		undo()
	}
}
