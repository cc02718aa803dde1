package gfarm

import (
	"cmp"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"gridfield/client"
)

var (
	errNoSpace     = errors.New("no space")
	errLastReplica = errors.New("cannot remove the last replica")
	errBelowCount  = errors.New("insufficient number of file replicas")
)

const (
	defaultParallel = 16
	// filesPerRound are planned, and then changed side by side.
	filesPerRound = 256
)

// layout is where a command wants a file's replicas.
type layout struct {
	// copies is the count that the file is to have.
	copies int
	// steps are for the server. One with neither an index nor hosts lets it choose.
	steps []client.MendOptions
	// short is set if there were too few hosts for all that was asked.
	short bool
}

// place asks for a fragment to be on all of some hosts, and on none of others. A file has one count, so that is
// the highest that any fragment needs, and the server finds hosts for what the others then lack.
func (l *layout) place(f client.Fragment, onto, off []string) {
	l.copies = max(l.copies, len(onto))
	l.steps = append(l.steps, client.MendOptions{Index: &f.Index, Onto: onto, Off: off})
}

// planner lays out the fragments that have bytes. A layout without steps leaves the file alone.
type planner func(file *client.File, fragments []client.Fragment) (layout, error)

// rearrangement is a layout on its way to one file.
type rearrangement struct {
	match
	layout
	err error
}

// arranger gives files the layouts that a planner wants.
type arranger struct {
	*call
	plan     planner
	parallel int
	// announce has each file that changes printed.
	announce bool

	round []*rearrangement
}

func (a *arranger) arrange(recursive bool) error {
	matches, err := a.expand(a.operands)
	if err != nil {
		return err
	}
	linked := map[uint64]bool{}
	err = a.eachFile(matches, recursive, func(shown string, file *client.File) error {
		// Two plans for one file would undo each other.
		if linked[file.Inode] {
			return nil
		} else if file.Links > 1 {
			linked[file.Inode] = true
		}
		r := &rearrangement{match: match{file.Entry, shown}}
		r.layout, r.err = a.layOut(shown, file)
		if a.round = append(a.round, r); len(a.round) < filesPerRound {
			return nil
		}
		return a.finishRound()
	})
	if err != nil {
		return err
	}
	return a.finishRound()
}

func (a *arranger) layOut(shown string, file *client.File) (layout, error) {
	all, err := a.fragments(file)
	if err != nil {
		return layout{}, err
	}
	if slices.ContainsFunc(all, isLost) {
		return layout{}, about(shown, errNoObject)
	}
	l, err := a.plan(file, slices.DeleteFunc(all, isEmpty))
	if err == nil && l.steps != nil && l.copies < file.Rule.Asked {
		err = errBelowCount
	}
	if err != nil {
		return layout{}, about(shown, err)
	}
	return l, nil
}

func (a *arranger) finishRound() error {
	round := a.round
	a.round = nil
	var files errgroup.Group
	files.SetLimit(a.parallel)
	for _, r := range round {
		if r.steps != nil && !a.has("n") {
			files.Go(func() error {
				r.err = a.apply(r)
				return nil
			})
		}
	}
	_ = files.Wait()
	for _, r := range round {
		if r.steps != nil && r.err == nil && (a.announce || a.has("n")) {
			a.printf("%s\n", r.shown)
		}
		if r.short {
			r.err = cmp.Or(r.err, about(r.shown, errNoSpace))
		}
		if err := a.Tolerate(r.err); err != nil {
			return err
		}
	}
	return nil
}

// apply changes the count first, or the server would undo the steps. It is the server that
// drops a replica, and only once it has seen that those which remain are good.
func (a *arranger) apply(r *rearrangement) error {
	if r.copies != r.Rule.Copies {
		if err := a.Cluster.SetCopies(a.Ctx, r.Path, r.copies); err != nil {
			return err
		}
	}
	var steps errgroup.Group
	steps.SetLimit(a.parallel)
	for _, step := range r.steps {
		steps.Go(func() error {
			_, err := a.Cluster.Mend(a.Ctx, r.Path, step)
			return err
		})
	}
	err := steps.Wait()
	if err != nil && r.copies < r.Rule.Copies {
		// The server would go on to trim replicas of its own choice.
		return errors.Join(err, a.Cluster.SetCopies(a.Ctx, r.Path, r.Rule.Copies))
	}
	return err
}
