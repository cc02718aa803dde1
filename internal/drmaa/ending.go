package drmaa

import (
	"cmp"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gridfield/client"
)

// Status is how a job ended, packed in the int that drmaa_wait gives: one kind, and an exit code or a signal.
type Status int

const (
	numberBits Status = 0xff
	exited     Status = 1 << 8
	signaled   Status = 1 << 9
	aborted    Status = 1 << 10
)

// Exited reports whether the program ended by itself.
func (s Status) Exited() bool { return s&exited != 0 }

// Signaled reports whether a signal ended it.
func (s Status) Signaled() bool { return s&signaled != 0 }

// Aborted reports whether it never ran.
func (s Status) Aborted() bool { return s&aborted != 0 }

// ExitCode is as a shell would give it, for clients that do not ask first whether the program exited.
func (s Status) ExitCode() int {
	switch {
	case s.Signaled():
		return 128 + int(s&numberBits)
	case s.Aborted():
		return 1
	}
	return int(s & numberBits)
}

// Signal returns a name such as SIGTERM, or nothing if no signal ended the program.
func (s Status) Signal() string {
	if !s.Signaled() {
		return ""
	}
	return cmp.Or(unix.SignalName(syscall.Signal(s&numberBits)), fmt.Sprintf("SIG%d", s&numberBits))
}

func statusOf(task *client.Task) Status {
	switch {
	case task == nil:
		return aborted
	case task.Signal != 0:
		return signaled | Status(task.Signal)&numberBits
	case task.Stopped || task.ExitCode == nil:
		// Whatever it did with the signal, it did not run to its end.
		return signaled | Status(syscall.SIGTERM)
	}
	return exited | Status(*task.ExitCode)&numberBits
}

// Ending is what a wait returns.
type Ending struct {
	ID     string
	Status Status
	// Usage has NAME=NUMBER, under Grid Engine's names.
	Usage []string
}

func (m *member) ending() (Ending, error) {
	if m.end.lost != nil {
		return Ending{}, fmt.Errorf("job %s: %w", m.id(), m.end.lost)
	}
	status, task := statusOf(m.end.task), cmp.Or(m.end.task, &client.Task{})
	var wall float64
	if !task.Ended.IsZero() {
		wall = task.Ended.Sub(task.Started).Seconds()
	}
	epoch := func(t time.Time) int64 { return max(0, t.Unix()) }
	return Ending{m.id().String(), status, []string{
		fmt.Sprint("submission_time=", epoch(m.job.info.Submitted)),
		fmt.Sprint("start_time=", epoch(task.Started)),
		fmt.Sprint("end_time=", epoch(task.Ended)),
		fmt.Sprintf("ru_wallclock=%.3f", wall),
		fmt.Sprintf("cpu=%.3f", task.CPUSeconds),
		fmt.Sprint("maxvmem=", task.PeakMemory),
		fmt.Sprint("ru_maxrss=", task.PeakMemory>>10),
		fmt.Sprint("exit_status=", status.ExitCode()),
	}}, nil
}
