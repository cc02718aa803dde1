package launch

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/meta/state"
)

const (
	maxJobs        = 200_000
	maxUsersJobs   = 100_000
	maxCommandText = 4 << 10
)

// Request is a job that a user wants to run.
type Request struct {
	// ID is the same for a request and its retries.
	ID   []byte
	User string
	// Account is the local one that the tasks must run as, or empty for the daemons' own.
	Account string
	Holder  session.Identity
	// Parent is the task that asks, if one does.
	Parent         *wire.AttemptID
	Spec           *wire.JobSpec
	Detached, Hold bool
	Lease          []byte
	// Opening goes before the first thing that is committed: the lease's opening, if it is new.
	Opening []*wire.Op
}

func (c *Coordinator) commitFor(r *Request, op *wire.Op) (*state.Result, error) {
	ops := slices.Concat(r.Opening, []*wire.Op{op})
	r.Opening = nil
	if op.GetSubmit() == nil {
		return c.group.Commit(r.User, ops...)
	}
	result, err := c.group.CommitOnce(r.ID, r.User, ops...)
	if err == nil && result.Repeats != nil {
		// An earlier try got in first. The next will find its receipt, and resume its job.
		return nil, session.ErrNotServed
	}
	return result, err
}

// Submit checks a job, pins its inputs, commits it and starts it. A detached one has no watch.
func (c *Coordinator) Submit(r *Request) (*wire.Job, *Watch, error) {
	probe, err := c.prepare(r)
	if err == nil {
		err = c.read(func(tx *state.Tx) error { return c.canTake(tx, probe) })
	}
	if err != nil {
		return nil, nil, err
	}
	submit := &wire.Submit{Job: probe.record, Plan: probe.plan}
	if probe.flow != nil {
		submit.Outline = probe.flow.Outline()
	}
	result, err := c.commitFor(r, &wire.Op{Op: &wire.Op_Submit{Submit: submit}})
	if err != nil {
		return nil, nil, err
	}
	record := result.Jobs[0]
	if r.Detached {
		return record, nil, c.read(func(tx *state.Tx) error {
			c.refresh(tx, record.Id)
			if j := c.jobs[record.Id]; j != nil && j.inLine && probe.flow != nil {
				j.submitted = probe.flow.Run
			}
			return nil
		})
	}
	var w *Watch
	if err := c.read(func(tx *state.Tx) error {
		j := newJob(tx.Job(record.Id))
		c.admit(tx, j)
		c.activate(tx, j, probe.plan, probe.layout, nil)
		c.adopt(j)
		if err := c.sched.FitsBeside(j.queue, c.waitingParents(j)); err != nil {
			c.abort(j, err)
		}
		w = c.watch(j, r.Holder)
		return nil
	}); err != nil {
		return nil, nil, err
	}
	return record, w, nil
}

func (c *Coordinator) canTake(tx *state.Tx, j *job) error {
	switch {
	case !j.record.Detached:
		return c.sched.Fits(j.queue)
	case c.live[j.record.User] >= maxUsersJobs || len(c.jobs) >= maxJobs:
		return wire.Faultf(wire.Fault_LIMIT, "a user can have %d jobs waiting, and the cluster %d; submit arrays, which count as one", maxUsersJobs, maxJobs)
	case j.flow != nil:
		return c.flowCouldFit(j, tx.Queues())
	default:
		return c.sched.CouldFit(j.queue)
	}
}

// prepare returns a job that has no ID yet. It has no layout if its inputs are yet to be made.
func (c *Coordinator) prepare(r *Request) (*job, error) {
	spec := r.Spec
	for _, sub := range spec.GetSubjobs() {
		sub.Site = c.spellSite(sub.Site)
	}
	if err := cmp.Or(layout.Check(spec), c.checkSite(spec)); err != nil {
		return nil, err
	}
	spec.Terms = cmp.Or(spec.Terms, &wire.Terms{})
	terms, follows := spec.Terms, spec.Terms.After != nil || spec.Terms.AfterAny != nil
	terms.Name = cmp.Or(terms.Name, defaultName(spec))
	if !r.Detached && (follows || r.Hold || terms.BeginNanos != 0) {
		return nil, wire.Faultf(wire.Fault_INVALID, "only a job that is submitted can be held, begin later or follow another")
	}
	plan := &wire.JobPlan{Spec: spec, Account: r.Account, Detached: r.Detached, Unbound: follows && layout.Sources(spec) != nil}
	if !r.Detached {
		plan.Parent = r.Parent
	}
	err := c.group.State.View(func(tx *state.Tx) error {
		return cmp.Or(tx.As(r.User).Admit(spec), checkDeadline(spec), c.checkWrites(tx, r, plan))
	})
	record := &wire.Job{User: r.User, Command: commandText(spec), Lease: r.Lease, Detached: r.Detached, Held: r.Hold, Terms: terms, Style: spec.Style}
	record.Needs = layout.Needs(spec)
	var l *layout.Layout
	if err == nil && spec.Flow != nil {
		return c.prepareFlow(r, record, plan)
	}
	if err == nil && !plan.Unbound {
		if l, err = c.bind(r, plan); err == nil {
			record.Tasks, record.Needs = uint32(l.Tasks()), l.Needs()
		}
	} else if err == nil {
		var tasks int
		tasks, err = layout.Count(spec)
		record.Tasks = uint32(tasks)
	}
	if err != nil {
		return nil, err
	}
	j := newJob(record)
	if j.lay(plan, l); spec.Gang {
		return c.prepareSliced(j)
	}
	return j, c.gang(j)
}

func defaultName(spec *wire.JobSpec) string {
	name := path.Base(spec.Subspecs()[0].Args[0].Word())
	return strings.ToValidUTF8(name[:min(len(name), layout.MaxName)], "")
}

func checkDeadline(spec *wire.JobSpec) error {
	start := max(wallclock.Now().UnixNano(), spec.Terms.BeginNanos)
	if deadline := spec.Terms.DeadlineNanos; deadline != 0 && deadline-start <= spec.TimeLimitNanos {
		return wire.Faultf(wire.Fault_INVALID, "the deadline has passed, or leaves no room for the job's begin time and time limit")
	}
	return nil
}

// checkWrites refuses now what would fail only after the work was done.
func (c *Coordinator) checkWrites(tx *state.Tx, r *Request, plan *wire.JobPlan) error {
	for _, whole := range shippedWholes(r.Spec) {
		if err := checkShipped(tx, r.Lease, whole.Entry.Inode.Content, whole.Count); err != nil {
			return err
		}
	}
	outputs := layout.Outputs(r.Spec)
	if outputs == nil {
		return nil
	}
	for _, output := range outputs {
		if _, err := tx.As(r.User).CanPublish(string(output.Path), r.Spec.Only != nil); wire.IsKind(err, wire.Fault_EXISTS) {
			return wire.Faultf(wire.Fault_EXISTS, "%v, and -I never replaces an output", err)
		} else if err != nil {
			return err
		}
		plan.Rule = plan.Rule.And(tx.As(r.User).RuleFor(string(output.Path), 0))
	}
	if !plan.Rule.Valid() {
		return wire.ErrTooManyCopies
	}
	if r.Detached {
		return nil
	}
	_, err := c.roster.Place(session.AnyNode, r.Lease, plan.Rule, nil)
	return err
}

func checkShipped(tx *state.Tx, lease, id []byte, fragments uint32) error {
	if content, err := tx.Staged(id); err != nil || content.Fragments != fragments || !wire.UnderLease(id, lease) {
		return wire.Faultf(wire.Fault_INVALID, "a shipped file was not written whole under the job's lease")
	}
	return nil
}

// commandText is the command for listings.
func commandText(spec *wire.JobSpec) string {
	var text strings.Builder
	for i, sub := range spec.Subspecs() {
		if i > 0 {
			text.WriteString(" :")
		}
		for _, arg := range sub.Args {
			text.WriteString(" " + names.Word(arg.Word()))
			if text.Len() > maxCommandText {
				return strings.ToValidUTF8(text.String()[1:maxCommandText], "") + "..."
			}
		}
	}
	return text.String()[1:]
}
