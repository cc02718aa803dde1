package client

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"gridfield/internal/wire"
)

// Subjob is a run of a job's ranks with a program of its own. Only Args is needed, and what it leaves unset is the job's.
type Subjob struct {
	Label string
	// With no Site here or in the job, any node will do.
	Site string
	// Args are as a job's, but for gfout:. A relative program is shipped from the subjob's directory.
	Args []string
	// Ranks is 1 if it is not set. No node gets more than RanksPerNode of them.
	Ranks, RanksPerNode int
	// Env is laid over the job's.
	Env []string
	// Dir starts from the job's. Unlike that, it must exist on the subjob's nodes. It does not go with Ship.
	Dir string
	// Memory and TimeLimit are for each rank.
	Memory    int64
	TimeLimit time.Duration

	StdinFile, StdoutFile, StderrFile string
}

// Subjob returns what is known here of the program of one of the job's Subjobs: its Args, Dir, Site and Ship.
func (job *Job) Subjob(index int) *Job {
	sub := job.Subjobs[index]
	alone := &Job{Args: sub.Args, Literal: job.Literal, Dir: job.Dir, Site: cmp.Or(sub.Site, job.Site), Ship: job.Ship}
	if sub.Dir != "" {
		alone.Dir = job.local(sub.Dir)
	}
	return alone
}

func (c *Client) addSubjobs(spec *wire.JobSpec, job *Job) error {
	if len(job.Subjobs) > 0 && (spec.Args != nil || job.Ranks+job.RanksPerNode > 0 || job.Beside != "") {
		return wire.Faultf(wire.Fault_INVALID, "a job with Subjobs has no Args, Script, Ranks, RanksPerNode or Beside of its own")
	}
	for i := range job.Subjobs {
		sub, err := c.subjobOf(job, i)
		if err != nil {
			return fmt.Errorf("subjob %d: %w", i, err)
		}
		spec.Subjobs, spec.Ranks = append(spec.Subjobs, sub), spec.Ranks+sub.Ranks
	}
	return nil
}

func (c *Client) subjobOf(job *Job, index int) (*wire.Subjob, error) {
	sub, alone := job.Subjobs[index], job.Subjob(index)
	switch {
	case sub.Dir != "" && job.Ship != nil:
		return nil, wire.Faultf(wire.Fault_INVALID, "it has a directory, and --ship gives each task a private one")
	case sub.Dir != "" && !filepath.IsAbs(alone.Dir):
		return nil, wire.Faultf(wire.Fault_INVALID, "its directory is relative, and the job has no absolute one")
	case sub.StdoutFile != "" && job.StdoutPath != "" || sub.StderrFile != "" && job.StderrPath != "":
		return nil, wire.Faultf(wire.Fault_INVALID, "it has a file for a stream that -o or -e stores")
	}
	program := &wire.JobSpec{Style: &wire.Style{}}
	err := c.addArgs(program, alone)
	spec := &wire.Subjob{
		Label: text(sub.Label), Site: text(sub.Site), Ranks: uint32(max(1, sub.Ranks)), RanksPerNode: uint32(sub.RanksPerNode),
		Args: program.Args, Env: lastValues(sub.Env), TimeLimitNanos: int64(sub.TimeLimit), Memory: sub.Memory,
		StdinFile: []byte(sub.StdinFile), StdoutFile: []byte(sub.StdoutFile), StderrFile: []byte(sub.StderrFile),
	}
	if sub.Dir != "" {
		spec.Dir = []byte(alone.Dir)
	}
	return spec, err
}

// SubjobState is where a subjob is in its life.
type SubjobState string

// The states of a subjob.
const (
	SubjobQueued SubjobState = "queued"
	// SubjobPreparing has its slots, and is fetching its files.
	SubjobPreparing SubjobState = "preparing"
	// SubjobReady waits for the others to be ready too.
	SubjobReady   SubjobState = "ready"
	SubjobRunning SubjobState = "running"
	SubjobDone    SubjobState = "done"
	SubjobFailed  SubjobState = "failed"
	// SubjobStopped did not finish, because its job was cancelled or failed through no program of its own.
	SubjobStopped SubjobState = "stopped"
)

// precedence decides among the states of a subjob's ranks: the first that any has is the subjob's.
var precedence = []SubjobState{SubjobFailed, SubjobQueued, SubjobPreparing, SubjobReady, SubjobRunning, SubjobStopped, SubjobDone}

// SubjobInfo is the cluster's record of a subjob.
type SubjobInfo struct {
	Index int    `json:"index"`
	Label string `json:"label"`
	// Site is empty if any would do.
	Site      string      `json:"site"`
	FirstRank int         `json:"first_rank"`
	Ranks     int         `json:"ranks"`
	Memory    int64       `json:"memory,omitempty"`
	TimeLimit float64     `json:"time_limit_seconds,omitempty"`
	State     SubjobState `json:"state"`
	// ExitCode is 0 once it is done, or that of its first rank to fail. Killed is set if that rank passed a limit.
	ExitCode *int  `json:"exit_code"`
	Killed   Limit `json:"killed,omitempty"`
}

// Subjobs returns the state of each of a job's subjobs, if it has any.
func (c *Client) Subjobs(ctx context.Context, id JobID) (subjobs []SubjobInfo, _ error) {
	job, err := c.meta.GetJob(ctx, &wire.JobID{Id: uint64(id)})
	if job.GetNeeds().GetSubjobs() == nil {
		return nil, c.meta.Explain(err)
	}
	tasks := map[int]Task{}
	for task, err := range c.Tasks(ctx, JobID(job.Id)) {
		if err != nil {
			return nil, err
		}
		tasks[task.Rank] = task
	}
	first := 0
	for i, sub := range job.Needs.Subjobs {
		info := SubjobInfo{
			Index: i, Label: sub.Label, Site: sub.Site, FirstRank: first, Ranks: int(sub.Ranks),
			Memory: sub.Memory, TimeLimit: seconds(sub.TimeLimitNanos),
		}
		info.sumUp(tasks, job.Over())
		subjobs, first = append(subjobs, info), first+info.Ranks
	}
	return subjobs, nil
}

func (s *SubjobInfo) sumUp(tasks map[int]Task, over bool) {
	var failure *Task
	s.State = SubjobDone
	for rank := s.FirstRank; rank < s.FirstRank+s.Ranks; rank++ {
		task := tasks[rank]
		state := task.state(over)
		if slices.Index(precedence, state) < slices.Index(precedence, s.State) {
			s.State = state
		}
		if state == SubjobFailed && (failure == nil || task.Ended.Before(failure.Ended)) {
			failure = &task
		}
	}
	if failure != nil {
		s.ExitCode, s.Killed = failure.ExitCode, failure.Killed
	} else if s.State == SubjobDone {
		s.ExitCode = new(0)
	}
}

// state is that of a subjob with only this rank.
func (t Task) state(jobOver bool) SubjobState {
	switch {
	case t.Stopped || t.ExitCode == nil && jobOver:
		return SubjobStopped
	case t.ExitCode != nil && *t.ExitCode == 0:
		return SubjobDone
	case t.ExitCode != nil:
		return SubjobFailed
	case !t.Running:
		return SubjobQueued
	case t.gate == wire.Task_PREPARING:
		return SubjobPreparing
	case t.gate == wire.Task_READY:
		return SubjobReady
	default:
		return SubjobRunning
	}
}
