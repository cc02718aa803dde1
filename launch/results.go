package launch

import (
	"slices"

	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// report takes a node's news of an attempt.
func (c *Coordinator) report(a *attempt, report *wire.TaskReport) {
	j, t, outcome := a.job, a.task, report.Outcome
	if outcome == nil {
		if t.attempt == a {
			c.progress(a, report)
		}
		return
	}
	j.used = j.used.Plus(&wire.Use{CpuNanos: max(0, outcome.CpuNanos), PeakMemory: outcome.PeakMemory})
	switch current := c.detach(a); {
	case !current:
		c.forget(a.node, a.key)
	case outcome.Unstarted && t.setbacks < maxSetbacks && !j.over:
		// Nothing has run, so any job can try again. Its files' replicas may have moved since its launch named them.
		j.launch = nil
		t.setbacks++
		c.retry(j, t, outcome.Setback)
	case outcome.Setback != nil:
		c.setback(j, t, outcome.Setback)
	case !j.over && outcome.Failed() && t.record.Failures < j.plan.Spec.Retries && !j.coupled():
		t.record.Failures++
		c.rerun(j, t, 0)
	default:
		c.finish(j, t, report)
	}
}

func (c *Coordinator) progress(a *attempt, report *wire.TaskReport) {
	j := a.job
	if report.Ready {
		c.checkIn(a)
	}
	if report.Stalled {
		j.stalled[a], c.touched[j] = true, true
	}
	j.absorb(a.task, report)
	j.untold.add(a.task)
	c.change(j, 0)
}

func (j *job) absorb(t *task, report *wire.TaskReport) {
	for i, news := range []*wire.Stream{report.Stdout, report.Stderr} {
		s := &t.streams[i]
		s.size = max(s.size, news.GetSize())
		if j.headBytes < maxHeadBytes {
			j.headBytes -= len(s.head)
			s.head = news.Extend(s.head)
			j.headBytes += len(s.head)
		}
	}
}

// finish counts an attempt.
func (c *Coordinator) finish(j *job, t *task, report *wire.TaskReport) {
	if report.Outcome.ExitCode == 0 && !j.over {
		if err := c.stage(j, t, report.Outputs); err != nil {
			c.setback(j, t, wire.Blame(t.record.NodeName, err))
			return
		}
	}
	if j.record.Detached && !j.gone {
		t.record.HasStdoutLog, t.record.HasStderrLog = j.stageLog(t, 0, report.StdoutLog), j.stageLog(t, 1, report.StderrLog)
	}
	j.absorb(t, report)
	c.conclude(j, t, report.Outcome)
}

// giveUp ends a task that no attempt has ended.
func (c *Coordinator) giveUp(j *job, t *task, outcome *wire.Outcome) {
	t.record.EndedNanos = wallclock.Now().UnixNano()
	c.save(j, t, resultDelay)
	c.conclude(j, t, outcome)
}

func (c *Coordinator) conclude(j *job, t *task, outcome *wire.Outcome) {
	t.record.Outcome = outcome
	if j.count(t); j.record.Detached {
		// The node is told to forget it only after the commit.
		c.printed(j, t)
	}
	if j.failure != nil && (j.plan.Spec.FailFast || j.coupled()) {
		c.end(j, &wire.EndJob{State: wire.Job_FAILED, ExitCode: j.failure.Outcome.ExitCode})
	}
}

// count books a task that has its outcome.
func (j *job) count(t *task) {
	j.unfinished--
	outcome := t.record.Outcome
	t.streams[0].size, t.streams[1].size = outcome.StdoutBytes, outcome.StderrBytes
	if t.mustPull = int64(len(t.streams[0].head)+len(t.streams[1].head)) < outcome.StdoutBytes+outcome.StderrBytes; t.mustPull {
		j.toPull++
	}
	j.incomplete = j.incomplete || outcome.Stopped
	if outcome.Failed() && (j.failure == nil || t.record.EndedNanos < j.failure.EndedNanos) {
		j.failure = &wire.Task{Outcome: outcome, EndedNanos: t.record.EndedNanos}
	}
}

func (c *Coordinator) stage(j *job, t *task, fragments []*wire.Fragment) error {
	if j.flow != nil {
		return c.stageStep(j, t, fragments)
	}
	if err := j.checkOutputs(fragments, len(j.layout.Outputs)); err != nil {
		return err
	}
	for i := range fragments {
		j.stageOne(wire.OutputContent(j.record.Lease, i), t.record.Index, fragments[i])
	}
	return nil
}

func (j *job) checkOutputs(fragments []*wire.Fragment, expected int) error {
	malformed := func(f *wire.Fragment) bool { return !state.WellFormed(f, j.record.Lease) }
	if len(fragments) != expected || slices.ContainsFunc(fragments, malformed) {
		return wire.Faultf(wire.Fault_INVALID, "it reported malformed outputs")
	}
	return nil
}

func (j *job) stageLog(t *task, stream int, log *wire.Fragment) (kept bool) {
	if kept = log != nil && state.WellFormed(log, j.record.Lease); kept {
		j.stageOne(j.record.Logs[stream], t.record.Index, log)
	}
	return kept
}

func (j *job) stageOne(content []byte, index uint32, fragment *wire.Fragment) {
	stage := &wire.Stage{Content: content, First: index, Fragments: []*wire.Fragment{fragment}}
	j.staged = append(j.staged, &wire.Op{Op: &wire.Op_Stage{Stage: stage}})
}
