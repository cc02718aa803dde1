package agent

import (
	"fmt"
	"io"
	"os"
	"path"
	"syscall"
	"time"

	"gridfield/fsnode/store"
	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

// input is a task's fragment, as a file of its own name.
type input struct {
	path string
	file *os.File
	// replica is set when the file is shared: it is the stored replica itself, which has yet to be checked,
	// or a checked one of the cache's, which has no store.
	replica *wire.Fragment
	store   *store.Store
	checked bool
	before  os.FileInfo
	opened  time.Time
}

func (r *run) openInputs() error {
	r.outcome.Local = r.Inputs != nil || r.outcome.RemoteBytes == 0
	for i, input := range r.Inputs {
		if err := r.openInput(i, input); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) openInput(number int, wanted *wire.Input) error {
	a, fragment := r.agent, wanted.Page.Fragments[0]
	remote := wanted.Page.Grant != nil || fragment.Absent()
	view, linkable := r.view, false
	if !remote && r.mayLink(fragment) {
		view, linkable = a.disks.near(r.view, fragment.Id)
	}
	dir := fmt.Sprintf("%d.%d.%d.%d", r.Id.Job, r.Rank, r.Id.Attempt, number)
	name := path.Join(dir, path.Base(string(wanted.Source)))
	if err := os.Mkdir(view.made(dir), 0o700); err != nil {
		return err
	}
	r.later(func() { _ = removeAll(view.made(dir)) })

	in := &input{path: view.seen(name), store: a.Store, opened: time.Now()}
	var err error
	switch {
	case remote:
		r.outcome.Local = r.outcome.Local && fragment.Absent()
		r.outcome.RemoteBytes += fragment.Size
		_, err = a.writeFile(view.made(name), readOnly, fragment.Size, func(w io.Writer) error {
			return a.Peers.Read(r.ctx, wanted.Page, fragment, blocks.To(w))
		})
	case linkable:
		r.outcome.LocalBytes += fragment.Size
		in.replica = fragment
		err = a.Store.Suspect(fragment, os.Link(a.Store.Path(fragment.Id), view.made(name)))
	default:
		r.outcome.LocalBytes += fragment.Size
		_, err = a.writeFile(view.made(name), readOnly, fragment.Size, func(w io.Writer) error {
			return a.Store.Read(fragment, 0, blocks.To(w))
		})
	}
	if err == nil {
		err = view.show(dir)
	}
	if err != nil {
		return err
	}
	if in.file, err = os.Open(in.path); err != nil {
		return err
	}
	r.later(func() { in.file.Close() })
	r.inputs = append(r.inputs, in)
	in.before, err = in.file.Stat()
	return err
}

// mayLink reports whether the task can be given the replica itself, with no way to harm it.
func (r *run) mayLink(fragment *wire.Fragment) bool {
	if r.CopyInput || r.view.mounted {
		return !r.CopyInput
	}
	release, err := r.agent.guard.hold(fragment)
	if err == nil {
		r.later(release)
	}
	return err == nil
}

// checkInputs returns the first failure of a check.
func (r *run) checkInputs(check func(*input) error) error {
	for _, in := range r.inputs {
		if err := check(in); err != nil {
			return err
		}
	}
	return nil
}

// check reads the replica through. A copy was checked as it was made.
func (in *input) check() error {
	if in.replica == nil || in.checked {
		return nil
	}
	err := store.Check(in.file, in.replica)
	if err != nil && in.store != nil && in.store.Holds(in.replica.Id, in.file) {
		return in.store.Suspect(in.replica, err)
	}
	return err
}

// cachedFor is how long the pages that a check has read are trusted to be those that the task reads.
const cachedFor = 5 * time.Second

// recheck checks again if the replica was touched while the task ran, or may have been read from the disk anew.
func (in *input) recheck() error {
	if in.replica == nil {
		return nil
	}
	after, err := in.file.Stat()
	if err != nil {
		return err
	}
	if after.Mode() != readOnly && after.Mode() != sharedReplica && in.store != nil {
		_ = os.Chmod(in.store.Path(in.replica.Id), readOnly)
	}
	// Unlike the time of the last write, that of the last change cannot be set back.
	if changeTime(in.before) == changeTime(after) && untouched(in.before, after) && time.Since(in.opened) < cachedFor {
		return nil
	}
	in.checked = false
	return in.check()
}

func changeTime(info os.FileInfo) syscall.Timespec { return info.Sys().(*syscall.Stat_t).Ctim }

func untouched(before, after os.FileInfo) bool {
	return os.SameFile(before, after) && after.Size() == before.Size() && after.ModTime().Equal(before.ModTime())
}
