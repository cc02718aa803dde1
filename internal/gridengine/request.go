// Package gridengine is what Grid Engine's front ends share: qsub's options, the job that they come to,
// and jobs and array tasks by Grid Engine's IDs.
package gridengine

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"gridfield/client"
)

// Request is a job as qsub's options describe it. Only Command is needed.
type Request struct {
	// Command is the script's path, or with Binary the program. Script is its text; see Load.
	Command string
	Args    []string
	Script  []byte
	// Binary runs Command as it is on the node. A shell splits and expands it and Args again, unless NoShell is set.
	Binary, NoShell bool
	Shell           string

	Name, Account string
	// Queues are names or patterns, each of which may end in @HOST. The first that the user may use is taken.
	Queues []string
	// Dir is the home directory if it is empty. A relative one starts at the current directory.
	Dir string
	// Stdin, Stdout and Stderr are [[HOST]:]PATH,... They may hold $HOME, $USER, $JOB_ID, $JOB_NAME, $HOSTNAME and $TASK_ID.
	Stdin, Stdout, Stderr string
	Join                  bool
	// Env has NAME=VALUE. With ExportAll it comes after this process's environment.
	Env       []string
	ExportAll bool

	// Tasks is zero unless the job is an array.
	Tasks      Span
	MaxRunning int
	// After has the numbers, names or patterns of the jobs that must be over first.
	After           []string
	Hold            bool
	Priority        int
	Begin, Deadline time.Time
	// Rerun is nil for the default: only array tasks start again when their node is lost.
	Rerun  *bool
	Notify bool

	// Parallel names the parallel environment. Slots has the counts that will do.
	Parallel string
	Slots    []client.Range
	// Resources are the hard requests of -l, by their long names.
	Resources map[string]string

	// The rest is for qsub itself. Describe is -verify, and CheckOnly is -w v.
	Terse, Sync, Describe, CheckOnly, Help bool

	prefix *string
	soft   bool
}

// StdinName names a script that came on stdin.
const StdinName = "STDIN"

// JobName returns the name that the job gets.
func (r *Request) JobName() string {
	program := r.Command
	if words := strings.Fields(program); r.Binary && !r.NoShell && len(words) > 0 {
		program = words[0]
	}
	return cmp.Or(r.Name, filepath.Base(program))
}
