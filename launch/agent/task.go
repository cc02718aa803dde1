package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gridfield/internal/wire"
	"gridfield/launch/proc"
	"gridfield/launch/spool"
)

// stopGrace is the time between SIGTERM and SIGKILL.
const stopGrace = 2 * time.Second

// The causes for which a task is ended that are no fault of the cluster.
var (
	errStopped   = errors.New("stopped")
	errTimeLimit = errors.New("time limit")
)

var ownAccount = sync.OnceValue(func() string {
	if account, err := user.Current(); err == nil {
		return account.Username
	}
	return strconv.Itoa(os.Getuid())
})

// task is one attempt.
type task struct {
	*wire.Start
	job *job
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
		for range t.spools {
			t.logs = append(t.logs, &taskLog{store: j.agent.Store, lease: launch.Lease, limit: maxLogSize})
		}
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
		StdoutLog: t.result.GetStdoutLog(), StderrLog: t.result.GetStderrLog(),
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
	r := &run{task: t, agent: t.job.agent, launch: t.job.launch.Load(), outcome: &wire.Outcome{}}
	err := r.execute()
	if cause := context.Cause(t.ctx); err != nil && cause != nil {
		err = cause
	}
	outcome := r.outcome
	refusal, refused := errors.AsType[*proc.StartError](err)
	switch {
	case refused:
		outcome.ExitCode, outcome.Reason = int32(refusal.ExitCode), wire.AsFault(refusal).Message
	case errors.Is(err, errStopped) || errors.Is(err, errTimeLimit):
		if outcome.Stopped = errors.Is(err, errStopped); !outcome.Stopped {
			outcome.Reason = fmt.Sprintf("it ran past its time limit of %v", time.Duration(r.launch.Spec.TimeLimitNanos))
		}
		if outcome.ExitCode == 0 {
			outcome.ExitCode = wire.ExitSignal + int32(syscall.SIGTERM)
		}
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

// run is what an attempt needs only while it runs.
type run struct {
	*task
	agent   *Agent
	launch  *wire.Launch
	outcome *wire.Outcome
	// cleanUp is done after the result is on its way.
	cleanUp []func()

	slot       *slot
	staged     *staged
	inputs     []*input
	privateDir bool
	// handed are the descriptors of the files on the node that the process gets.
	handed     []int
	started    bool
	inputSound bool
	outputs    []*output
	stored     []*wire.Fragment
	errorTail  *tail
}

func (r *run) later(undo func()) { r.cleanUp = append(r.cleanUp, undo) }

// execute returns an error only if the program's exit code is not the whole story.
func (r *run) execute() (err error) {
	if account := r.launch.Account; account != "" && account != ownAccount() {
		return &proc.StartError{ExitCode: wire.ExitFailure, Program: "account " + account, Cause: "this node runs tasks only as " + ownAccount()}
	}
	if r.slot, err = r.agent.slots.take(r.launch.User, r.Token); err != nil {
		return err
	}
	r.later(r.slot.release)
	if r.staged, err = r.job.stage(r.ctx, r.outcome); err != nil {
		return err
	}
	if err := r.openInputs(); err != nil {
		return err
	}
	command, err := r.command()
	if err != nil {
		return err
	}
	defer r.closeHanded()
	streams, err := r.connect(&command)
	if err == nil {
		err = context.Cause(r.ctx)
	}
	if err != nil {
		return err
	}
	process, err := r.agent.runner.Start(command)
	if err != nil {
		return err
	}
	r.started = true
	r.closeHanded()
	streams.started()
	if err := r.supervise(process, streams); err != nil || r.outcome.ExitCode != 0 {
		return err
	}
	return r.storeOutputs()
}

// supervise checks the input alongside the process, and waits for both.
func (r *run) supervise(process *proc.Process, streams *streams) error {
	if limit := r.launch.Spec.TimeLimitNanos; limit > 0 {
		defer time.AfterFunc(time.Duration(limit), func() {
			select {
			case <-process.Done():
			default:
				r.cancel(errTimeLimit)
			}
		}).Stop()
	}
	unstopped := context.AfterFunc(r.ctx, func() { process.Stop(stopGrace) })
	damage := r.checkInputs((*input).check)
	if damage != nil {
		r.cancel(damage)
	} else if !r.HoldOutput {
		r.showable.Store(true)
		if r.inputs != nil {
			r.grew(false)
		}
	}
	<-process.Done()
	stopped := !unstopped()
	broken := streams.drain()
	if damage == nil {
		damage = cmp.Or(r.checkInputs((*input).recheck), r.job.recheck(r.staged))
	}
	r.inputSound = damage == nil
	r.setStatus(process.Status())
	switch {
	case damage != nil || broken != nil:
		return errors.Join(damage, broken)
	case stopped:
		return context.Cause(r.ctx)
	default:
		return nil
	}
}

func (r *run) setStatus(status syscall.WaitStatus) {
	code := status.ExitStatus()
	if status.Signaled() {
		code = wire.ExitSignal + int(status.Signal())
	}
	if slices.Contains(r.launch.Spec.OkExits, uint32(code)) {
		return
	}
	if r.outcome.ExitCode = int32(code); status.Signaled() {
		r.outcome.Reason = "killed by " + unix.SignalName(status.Signal())
	}
}
