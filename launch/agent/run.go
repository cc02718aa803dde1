package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"gridfield/internal/wire"
	"gridfield/launch/limit"
	"gridfield/launch/proc"
)

var ownAccount = sync.OnceValue(func() string {
	if account, err := user.Current(); err == nil {
		return account.Username
	}
	return strconv.Itoa(os.Getuid())
})

// run is what an attempt needs only while it runs.
type run struct {
	*task
	agent *Agent
	// launch is that of its subjob, if the job has any.
	launch  *wire.Launch
	subjob  int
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
	// smallOutputs are among those, but are stored along with the logs.
	smallOutputs []*small
	errorTail    *tail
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
	if r.staged, err = r.job.stage(r.ctx, r.Rank, r.outcome); err != nil {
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
		err = cmp.Or(r.passGate(command), context.Cause(r.ctx))
	}
	if err != nil {
		return err
	}
	process, err := r.start(command)
	if err != nil {
		return err
	}
	r.later(process.Release)
	r.started = true
	r.closeHanded()
	streams.started()
	if err := r.leaveWorld(r.supervise(process, streams)); err != nil || r.outcome.ExitCode != 0 {
		return err
	}
	return r.storeOutputs()
}

func (r *run) start(command proc.Command) (*limit.Task, error) {
	limits := limit.Of(r.launch.Spec)
	limits.TakesTurns = r.job.launch.Load().Spec.GetGang()
	process, err := r.agent.limits.Start(command, limits)
	if err == nil && limits.TakesTurns {
		r.agent.switcher.Add(r.Id.Job, process)
		r.later(func() { r.agent.switcher.Remove(process) })
	}
	return process, err
}

// supervise checks the input alongside the process, and waits for both.
func (r *run) supervise(process *limit.Task, streams *streams) error {
	unstopped := context.AfterFunc(r.ctx, process.Stop)
	damage := r.checkInputs((*input).check)
	if damage != nil {
		r.cancel(damage)
	} else if !r.HoldOutput {
		r.showable.Store(true)
		if r.inputs != nil {
			r.grew(false)
		}
	}
	result := process.Wait()
	stopped := !unstopped()
	broken := streams.drain()
	if damage == nil {
		damage = cmp.Or(r.checkInputs((*input).recheck), r.job.recheck(r.staged))
	}
	r.inputSound = damage == nil
	r.outcome.CpuNanos, r.outcome.PeakMemory = int64(result.CPU), result.Peak
	r.setStatus(process.Status(), result.Killed)
	switch {
	case damage != nil || broken != nil:
		return errors.Join(damage, broken)
	case stopped && result.Killed == wire.Outcome_NONE:
		return context.Cause(r.ctx)
	default:
		return nil
	}
}

func (r *run) setStatus(status syscall.WaitStatus, killed wire.Outcome_Limit) {
	outcome, spec := r.outcome, r.launch.Spec
	code, reason := int32(status.ExitStatus()), ""
	if status.Signaled() {
		outcome.Signal = uint32(status.Signal())
		code, reason = wire.ExitSignal+int32(status.Signal()), "killed by "+unix.SignalName(status.Signal())
	}
	switch {
	case killed == wire.Outcome_TIME:
		code = cmp.Or(code, wire.ExitSignal+int32(syscall.SIGTERM))
		reason = fmt.Sprintf("it ran past its time limit of %v", time.Duration(spec.TimeLimitNanos))
	case killed == wire.Outcome_MEMORY:
		code = wire.ExitSignal + int32(syscall.SIGKILL)
		reason = "it went over its memory limit of " + units.BytesSize(float64(spec.Memory))
	case slices.Contains(spec.OkExits, uint32(code)):
		return
	}
	outcome.ExitCode, outcome.Reason, outcome.Killed = code, reason, killed
}
