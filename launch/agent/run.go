package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"gridfield/internal/wire"
	"gridfield/launch/limit"
	"gridfield/launch/proc"
)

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

	// account is nil for the daemon's own. Every path that the task or its user controls is followed with its rights.
	account    *proc.Account
	view       View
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
	if err := r.takeSlot(); err != nil {
		return err
	}
	if r.staged, err = r.job.stage(r); err != nil {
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

func (r *run) takeSlot() (err error) {
	if r.account, err = r.agent.accounts.of(r.launch); err != nil {
		return err
	}
	tenant, err := r.agent.tenants.of(r.launch.User, r.account)
	if err != nil {
		return refuseAccount(r.launch.Account, err)
	}
	r.view = tenant.view
	if r.slot, err = tenant.slots.take(r.account, r.launch.User, r.Token); err == nil {
		r.later(r.slot.release)
	}
	return err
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
