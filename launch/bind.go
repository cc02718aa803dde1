package launch

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"gridfield/internal/wire"
	"gridfield/launch/layout"
	"gridfield/meta/state"
)

const pinsPerCommand = 256

var errInputChanged = wire.Faultf(wire.Fault_INVALID, "its input has changed since it first ran, so its results would not fit together; run it anew")

// bind looks up and pins the job's sources, and lays it out.
func (c *Coordinator) bind(r *Request, plan *wire.JobPlan) (*layout.Layout, error) {
	paths, err := state.Read(c.group.State, func(tx *state.Tx) ([][]byte, error) { return resolve(tx.As(r.User), plan) })
	if err != nil {
		return nil, err
	}
	var pinning []*wire.Pin
	for batch := range slices.Chunk(paths, pinsPerCommand) {
		pinning = append(pinning, &wire.Pin{Paths: batch})
	}
	pins, firstPin, err := c.pin(r, pinning)
	if err != nil {
		return nil, err
	}
	for _, source := range plan.Sources {
		source.FirstPin += firstPin
	}
	if err := stamp(plan, pins); err != nil {
		return nil, err
	}
	l, err := layout.New(plan, func(index uint32) *wire.Entry { return pins[index-firstPin] })
	if err != nil {
		return nil, err
	}
	return l, c.group.State.View(func(tx *state.Tx) error { return checkPairs(tx, l) })
}

// pin commits ops one by one, and returns what they pinned, numbered from first.
func (c *Coordinator) pin(r *Request, ops []*wire.Pin) (pins []*wire.Entry, first uint32, err error) {
	for _, op := range ops {
		op.Lease = r.Lease
		result, err := c.commitFor(r, &wire.Op{Op: &wire.Op_Pin{Pin: op}})
		if err != nil {
			return nil, 0, err
		}
		if len(pins) == 0 {
			first = result.FirstPin
		} else if result.FirstPin != first+uint32(len(pins)) {
			return nil, 0, wire.Faultf(wire.Fault_INVALID, "the job's lease is in use for something else")
		}
		pins = append(pins, result.Pins...)
	}
	return pins, first, nil
}

// stamp notes which versions a job reads, and refuses others than it read before.
func stamp(plan *wire.JobPlan, entries []*wire.Entry) error {
	sum := sha256.New()
	for _, entry := range entries {
		fmt.Fprintf(sum, "%q%x", entry.Path, entry.Inode.Content)
	}
	if plan.Pinned != nil && !bytes.Equal(plan.Pinned, sum.Sum(nil)) {
		return errInputChanged
	}
	plan.Pinned = sum.Sum(nil)
	return nil
}

func (c *Coordinator) bindLate(record *wire.Job, plan *wire.JobPlan) (*layout.Layout, *wire.Job, error) {
	l, err := c.bind(&Request{User: record.User, Lease: record.Lease}, plan)
	if err != nil {
		return nil, nil, err
	}
	plan.Unbound = false
	result, err := c.group.Commit(record.User, &wire.Op{Op: &wire.Op_Bind{Bind: &wire.Bind{Job: record.Id, Plan: plan, Tasks: uint32(l.Tasks()), Needs: l.Needs()}}})
	if err != nil || result.Jobs == nil {
		return l, nil, err
	}
	return l, result.Jobs[0], nil
}

// CheckRetry refuses now a retry that would fail as soon as it began.
func CheckRetry(a *state.Access, id uint64) error {
	job, err := a.CanRetry(id)
	if err != nil {
		return err
	}
	plan := a.Plan(job.Id)
	if plan.Account != a.Account(job.User).GetAccount() {
		return wire.Faultf(wire.Fault_DENIED, "job %d ran as a local account that is no longer yours; run it anew", job.Id)
	}
	plan.Spec.Terms = &wire.Terms{Queue: job.Terms.GetQueue()}
	if err := a.Admit(plan.Spec); err != nil {
		return err
	}
	paths, err := resolve(a, plan)
	entries := make([]*wire.Entry, len(paths))
	for i := 0; i < len(paths) && err == nil; i++ {
		entries[i], err = a.Stat(string(paths[i]), true)
	}
	if err == nil {
		err = stamp(plan, entries)
	}
	if err != nil {
		return fmt.Errorf("job %d cannot be retried: %w", job.Id, err)
	}
	return nil
}

// CouldRun refuses a job that the cluster no longer has the nodes or the resources for.
func (c *Coordinator) CouldRun(record *wire.Job) error {
	return c.ask(func() error { return c.sched.CouldFit(newJob(record).queue) })
}

// resolve sets the plan's sources, and returns the paths to pin for them.
func resolve(tx *state.Access, plan *wire.JobPlan) (paths [][]byte, err error) {
	plan.Sources = nil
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
	return tx.Tree(top, func(entry *wire.Entry) error {
		// As grep -r does, it passes over the special files that were not named.
		if entry != top && entry.Inode.GetSpecial() != wire.Inode_NONE {
			return nil
		}
		return add(entry)
	})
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
