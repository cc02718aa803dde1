package limit

import (
	"syscall"
	"testing"
	"time"

	"gridfield/internal/wire"
)

func TestTurnsAndThrottleDoNotUndoEachOther(t *testing.T) {
	task := newRig(t, false).start(Limits{CPUs: 1, TakesTurns: true}, `setsid sh -c 'echo; exec sleep 100' & wait`)
	task.line()
	stopped := func(count int) func() bool { return func() bool { return countStopped(task.Task) == count } }
	task.Pause()
	await(t, "both stopped", stopped(2))
	// SIGCONT takes effect before kill returns.
	if task.throttle.forgive(); !stopped(2)() {
		t.Fatal("the throttle continued it out of turn")
	}
	task.throttle.adjust(time.Now(), time.Hour, nil)
	if task.Resume(); !stopped(2)() {
		t.Fatal("its turn continued it while it was ahead of its CPUs")
	}
	task.throttle.forgive()
	await(t, "both continued", stopped(0))
}

func TestPausedTaskHearsThatItsTimeIsUp(t *testing.T) {
	task := newRig(t, false).start(Limits{TakesTurns: true}, `trap 'exit 7' TERM; sleep 100 & echo; wait`)
	task.line()
	task.Pause()
	await(t, "both stopped", func() bool { return countStopped(task.Task) == 2 })
	task.limits.Time = time.Millisecond
	task.keepTime()
	if result := task.Wait(); result.Killed != wire.Outcome_TIME || task.Status() != syscall.WaitStatus(7<<8) {
		t.Errorf("%+v, status %x", result, task.Status())
	}
}
