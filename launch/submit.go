package launch

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/meta/state"
)

const (
	pinsPerCommand = 256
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
	Parent *wire.AttemptID
	Spec   *wire.JobSpec
	Lease  []byte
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

// Submit checks a job, pins its inputs, commits it and starts it.
func (c *Coordinator) Submit(r *Request) (*Watch, error) {
	j, err := c.prepare(r)
	if err != nil {
		return nil, err
	}
	if err := c.ask(func() error { return c.sched.Fits(j.queue) }); err != nil {
		return nil, err
	}
	result, err := c.commitFor(r, &wire.Op{Op: &wire.Op_Submit{Submit: &wire.Submit{Job: j.record, Plan: j.plan}}})
	if err != nil {
		return nil, err
	}
	j.record = result.Jobs[0]
	j.queue.ID = j.record.Id
	var w *Watch
	err = c.ask(func() error {
		c.admit(j)
		if err := c.sched.Fits(j.queue); err != nil {
			c.abort(j, err)
		}
		w = c.watch(j, r.Holder)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

// prepare returns a job that has no ID yet.
func (c *Coordinator) prepare(r *Request) (*job, error) {
	if err := layout.Check(r.Spec); err != nil {
		return nil, err
	}
	plan := &wire.JobPlan{Spec: r.Spec, Parent: r.Parent, Account: r.Account}
	var paths [][]byte
	err := c.group.State.View(func(tx *state.Tx) (err error) {
		if paths, err = resolve(tx.As(r.User), plan); err != nil {
			return err
		}
		return c.checkWrites(tx, r, plan)
	})
	if err != nil {
		return nil, err
	}
	pins := map[uint32]*wire.Entry{}
	var firstPin uint32
	for batch := range slices.Chunk(paths, pinsPerCommand) {
		result, err := c.commitFor(r, &wire.Op{Op: &wire.Op_Pin{Pin: &wire.Pin{Lease: r.Lease, Paths: batch}}})
		if err != nil {
			return nil, err
		}
		if len(pins) == 0 {
			firstPin = result.FirstPin
		} else if result.FirstPin != firstPin+uint32(len(pins)) {
			return nil, wire.Faultf(wire.Fault_INVALID, "the job's lease is in use for something else")
		}
		for i, entry := range result.Pins {
			pins[result.FirstPin+uint32(i)] = entry
		}
	}
	for _, source := range plan.Sources {
		source.FirstPin += firstPin
	}
	l, err := layout.New(plan, func(index uint32) *wire.Entry { return pins[index] })
	if err != nil {
		return nil, err
	}
	j := newJob(&wire.Job{Command: commandText(r.Spec), Tasks: uint32(l.Tasks()), Lease: r.Lease}, plan, l)
	if err := c.group.State.View(func(tx *state.Tx) error { return checkPairs(tx, l) }); err != nil {
		return nil, err
	}
	return j, c.gang(j)
}

// resolve adds the plan's sources, and returns the paths to pin for them.
func resolve(tx *state.Access, plan *wire.JobPlan) (paths [][]byte, err error) {
	for _, p := range layout.Sources(plan.Spec) {
		source := &wire.Source{Path: []byte(p), FirstPin: uint32(len(paths))}
		add := func(entry *wire.Entry) error {
			if entry.Fault != nil {
				return entry.Fault
			}
			if paths = append(paths, entry.Path); len(paths) > wire.MaxFragments {
				return wire.Faultf(wire.Fault_LIMIT, "a job can read at most %d files", wire.MaxFragments)
			}
			return nil
		}
		// A pattern that ends with a slash matches only directories.
		pattern := cmp.Or(strings.TrimSuffix(p, "/"), "/")
		err := tx.Glob(pattern, func(entry *wire.Entry) error {
			if string(entry.Path) != p {
				source.Shape = wire.Source_GLOB
			}
			if target, _ := tx.Stat(string(entry.Path), true); pattern != p && !target.GetInode().GetDir() {
				return nil
			}
			return addTree(tx, entry, add)
		})
		if wire.IsKind(err, wire.Fault_NOT_FOUND) {
			err = resolveIndex(tx, source, add, err)
		}
		if err != nil {
			return nil, err
		}
		source.Pins = uint32(len(paths)) - source.FirstPin
		plan.Sources = append(plan.Sources, source)
	}
	return paths, nil
}

// addTree goes through a link that was named, as a shell's commands do, but not through links to directories beneath it.
func addTree(tx *state.Access, named *wire.Entry, add state.Visitor) error {
	top, err := tx.Stat(string(named.Path), true)
	if err != nil {
		return err
	}
	return tx.Tree(top, add)
}

// resolveIndex adds the files PATH.*, or returns missing if there are none.
func resolveIndex(tx *state.Access, source *wire.Source, add state.Visitor, missing error) error {
	p := string(source.Path)
	siblings, err := tx.List(path.Dir(p), path.Base(p)+".")
	if err != nil {
		return missing
	}
	for entry := range siblings {
		source.Shape, missing = wire.Source_INDEX, nil
		if err := addTree(tx, entry, add); err != nil {
			return err
		}
	}
	return missing
}

// checkWrites refuses now what would fail only after the work was done.
func (c *Coordinator) checkWrites(tx *state.Tx, r *Request, plan *wire.JobPlan) error {
	for _, id := range [][]byte{r.Spec.Shipped, r.Spec.Program} {
		if id == nil {
			continue
		}
		if content, err := tx.Staged(id); err != nil || content.Fragments != 1 || !wire.UnderLease(id, r.Lease) {
			return wire.Faultf(wire.Fault_INVALID, "a shipped file was not written whole under the job's lease")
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
	_, err := c.roster.Place(session.AnyNode, r.Lease, plan.Rule, nil)
	return err
}

// commandText is the command for listings.
func commandText(spec *wire.JobSpec) string {
	var text strings.Builder
	for _, arg := range spec.Args {
		text.WriteString(" " + names.Word(arg.Word()))
		if text.Len() > maxCommandText {
			return strings.ToValidUTF8(text.String()[1:maxCommandText], "") + "..."
		}
	}
	return text.String()[1:]
}
