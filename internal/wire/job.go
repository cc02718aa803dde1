package wire

import (
	"encoding/binary"
	"slices"
)

// MaxSlices is the most jobs that can take turns in one slot.
const MaxSlices = 16

// MaxCPUs is the most that one task can ask for.
const MaxCPUs = 1 << 16

// OutputMode is that of the files which the job makes.
func (s *JobSpec) OutputMode() uint32 { return 0o644 &^ s.Umask }

// Word returns the argument as a user writes it.
func (a *Arg) Word() string {
	prefixes := map[Arg_Kind]string{Arg_FILE: "gf:", Arg_PARTS: "gfparts:", Arg_OUT: "gfout:", Arg_SCRIPT: "SCRIPT"}
	return string(a.Text) + prefixes[a.Kind] + string(a.Path)
}

// Over reports whether the job has reached its final state.
func (j *Job) Over() bool { return j.GetState() > Job_RUNNING }

// Failed reports whether a task ended badly by itself, or was killed for passing a limit.
func (o *Outcome) Failed() bool { return o.GetExitCode() != 0 && !o.Stopped }

// OutputContent is derived from the lease, so that a new leader goes on staging the same content.
func OutputContent(lease []byte, output int) []byte {
	return binary.BigEndian.AppendUint64(slices.Clone(lease), uint64(output))
}

// LogContents returns the contents for the stdout and stderr of a job's tasks.
func LogContents(lease []byte) [][]byte {
	return [][]byte{OutputContent(lease, 1<<16), OutputContent(lease, 1<<16+1)}
}

// Plus returns the use of both.
func (u *Use) Plus(other *Use) *Use {
	return &Use{
		CpuNanos: u.GetCpuNanos() + other.GetCpuNanos(), SlotMillis: u.GetSlotMillis() + other.GetSlotMillis(),
		PeakMemory: max(u.GetPeakMemory(), other.GetPeakMemory()),
		LocalBytes: u.GetLocalBytes() + other.GetLocalBytes(), RemoteBytes: u.GetRemoteBytes() + other.GetRemoteBytes(),
	}
}

// Add counts another account in.
func (a *Account) Add(other *Account) {
	a.Jobs, a.FailedJobs, a.Tasks = a.Jobs+other.Jobs, a.FailedJobs+other.FailedJobs, a.Tasks+other.Tasks
	a.WaitMillis, a.Use = a.WaitMillis+other.WaitMillis, a.Use.Plus(other.Use)
}

// InRanges reports whether a number is in one of some ranges, which are in order and do not overlap.
func InRanges(ranges []*Range, number uint32) bool {
	i, _ := slices.BinarySearchFunc(ranges, number, func(r *Range, number uint32) int { return int(r.Last) - int(number) })
	return i < len(ranges) && ranges[i].First <= number
}

// ProgramFragments returns how many fragments a shipped program has: one for each build.
func (s *JobSpec) ProgramFragments() uint32 { return uint32(max(1, len(s.ProgramArchs))) }

// RootAccount is the only name by which a user's tasks can run with user ID 0.
const RootAccount = "root"
