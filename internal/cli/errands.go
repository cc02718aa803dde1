package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"syscall"

	"gridfield/client"
	"gridfield/internal/names"
)

// Errands takes a command through its operands. One that fails is reported, and the others still have their turn.
type Errands struct {
	Ctx     context.Context
	Cluster *client.Client
	Report  func(error)
	// Output, if set, returns the error that the command's output has met.
	Output func() error

	batch   *client.Batch
	opening opening
}

// Tolerate reports an error that concerns one operand, and returns one that would only come again.
func (e *Errands) Tolerate(err error) error {
	if e.Output != nil && e.Output() != nil {
		return e.Output()
	}
	if _, interrupted := Interruption(e.Ctx, err); err == nil || interrupted || errors.Is(err, syscall.ENOSPC) || errors.Is(err, client.ErrNoServer) {
		return err
	}
	// The files that came before have their turn first.
	if err := e.useFiles(); err != nil {
		return err
	}
	e.Report(err)
	return nil
}

// EachOperand visits each in turn.
func (e *Errands) EachOperand(operands []string, visit func(string) error) error {
	for _, operand := range operands {
		if err := e.Tolerate(visit(operand)); err != nil {
			return err
		}
	}
	return nil
}

// Each visits the entries of a listing.
func (e *Errands) Each(entries iter.Seq2[client.Entry, error], visit func(client.Entry) error) error {
	for entry, err := range entries {
		if err == nil {
			err = visit(entry)
		}
		if err := e.Tolerate(err); err != nil {
			return err
		}
	}
	return nil
}

// WhoAmI returns the profile's user, once the cluster has shown that the profile still counts.
func (e *Errands) WhoAmI() (string, error) {
	_, err := e.Cluster.Stat(e.Ctx, "/")
	return e.Cluster.User(), err
}

// Destinations remembers which source went where, so that no source of a command replaces an earlier one.
type Destinations map[string]string

// Claim gives a destination to a source, unless another has it.
func (d Destinations) Claim(from, to string) error {
	if earlier, clash := d[to]; clash {
		return fmt.Errorf("%s: left alone, since it would replace %s as %s", names.Quote(from), names.Quote(earlier), names.Quote(to))
	}
	d[to] = from
	return nil
}

// Batch runs edit with a batch, whose refusals are reported.
func (e *Errands) Batch(edit func(*client.Batch) error) error { return e.batchWith(e.Report, edit) }

func (e *Errands) batchWith(refused func(error), edit func(*client.Batch) error) error {
	b := e.Cluster.NewBatch(refused)
	e.batch = b
	return cmp.Or(edit(b), b.CloseDirs(e.Ctx))
}

// Walk visits a directory and all beneath it. One that cannot be listed is tried again
// after the batch so far, which may open it, as chmod -R u+rx does.
func (e *Errands) Walk(top string, visit func(client.Entry) error) error {
	return e.walk(top, false, visit)
}

func (e *Errands) walk(top string, again bool, visit func(client.Entry) error) error {
	for entry, err := range e.Cluster.Walk(e.Ctx, top) {
		repeated := again && entry.Path == top
		if err == nil && !repeated {
			err = visit(entry)
		} else if errors.Is(err, fs.ErrPermission) && e.batch != nil && entry.Path != "" && !repeated {
			err = cmp.Or(e.batch.Flush(e.Ctx), e.walk(entry.Path, true, visit))
		}
		if err := e.Tolerate(err); err != nil {
			return err
		}
	}
	return nil
}

// Chmod runs walk, which gives entries their modes from the top down. A directory that its
// owner may no longer search gets its mode last, after what it holds.
func (e *Errands) Chmod(walk func(set func(client.Entry, fs.FileMode) error) error) error {
	return e.Batch(func(b *client.Batch) error {
		var closing []client.Entry
		err := walk(func(entry client.Entry, mode fs.FileMode) error {
			if !entry.IsDir() || mode&0o100 != 0 {
				return b.Chmod(e.Ctx, entry.Path, mode)
			}
			closing = append(closing, client.Entry{Path: entry.Path, Mode: mode})
			return nil
		})
		// A directory's path is longer than those of all above it.
		slices.SortStableFunc(closing, func(a, b client.Entry) int { return cmp.Compare(len(b.Path), len(a.Path)) })
		for _, dir := range closing {
			err = cmp.Or(err, b.Chmod(e.Ctx, dir.Path, dir.Mode))
		}
		return err
	})
}

// SetRules changes the rule of a file, or of a directory and all beneath it but links and special files. It stops at once if the top is refused.
func (e *Errands) SetRules(top client.Entry, set func(editor client.Editor, path string) error) error {
	if err := set(e.Cluster.Editor, top.Path); err != nil || !top.IsDir() {
		return err
	}
	// A tree that is in use loses files between the listing and the change, and those need no rule.
	unlessGone := func(err error) {
		if !errors.Is(err, fs.ErrNotExist) {
			e.Report(err)
		}
	}
	return e.batchWith(unlessGone, func(b *client.Batch) error {
		return e.Walk(top.Path, func(entry client.Entry) error {
			if entry.IsSymlink() || entry.IsSpecial() || entry.Path == top.Path {
				return nil
			}
			return set(b.Editor, entry.Path)
		})
	})
}
