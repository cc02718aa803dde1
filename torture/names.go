package torture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"gridfield/client"
	"gridfield/torture/history"
)

// Workers contend for the few names of one directory, and move on to another before its history is costly to check.
const (
	namesDir           = "/names"
	maxOps, maxUnknown = 200, 6
	// keptArenas are left as they are until the end. Older ones are emptied, to bound the space that they take.
	keptArenas = 100
)

var nameOperations = []operation{
	{"put", (*worker).putName}, {"put", (*worker).putName}, {"put in a batch", (*worker).putNames},
	{"rename", (*worker).renameName}, {"remove", (*worker).removeName},
	{"read", (*worker).readName}, {"read", (*worker).readName}, {"list", (*worker).listNames}, {"list", (*worker).listNames},
}

// A client that only looks is never turned away by a failed change, so it would stay with a deposed leader that let it.
var watchOperations = []operation{{"list", (*worker).listNames}}

// arena is a directory with its history.
type arena struct {
	history.Log
	dir string
}

func (a *arena) path(name int) string { return a.dir + "/" + strconv.Itoa(name) }

type arenas struct {
	mu      sync.Mutex
	all     []*arena
	emptied int
}

func (a *arenas) current() *arena {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.all) > 0 {
		last := a.all[len(a.all)-1]
		if ops, unknown := last.Size(); ops < maxOps && unknown < maxUnknown {
			return last
		}
	}
	a.all = append(a.all, &arena{dir: fmt.Sprintf("%s/%d", namesDir, len(a.all))})
	return a.all[len(a.all)-1]
}

// takeOld returns an arena that is due to be emptied, or nil.
func (a *arenas) takeOld() *arena {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.all)-a.emptied <= keptArenas {
		return nil
	}
	a.emptied++
	return a.all[a.emptied-1]
}

// record adds an operation to a history. The refusal, which the model must explain, counts as an answer.
func (w *worker) record(a *arena, began time.Time, op history.Op, err, refusal error) error {
	switch {
	case err == nil:
		op.Outcome = history.Done
	case errors.Is(err, refusal):
		op.Outcome, err = history.Refused, nil
	default:
		op.Outcome = history.Unknown
	}
	a.Add(w.id, began, op)
	return err
}

func (w *worker) putName(ctx context.Context) error {
	a, v := w.arenas.current(), w.newVersion(0, 0, 30_000)
	op := history.Op{Verb: history.Put, Name: w.random.IntN(history.Names), Version: int64(v)}
	options := client.PutOptions{Fragments: between(w.random, 0, 3), Exclusive: w.random.IntN(4) == 0}
	if options.Exclusive {
		op.Verb = history.Create
	}
	began := time.Now()
	return w.record(a, began, op, v.put(ctx, w.client, a.path(op.Name), options), fs.ErrExist)
}

func (w *worker) putNames(ctx context.Context) error {
	a, files, names := w.arenas.current(), map[string]version{}, w.random.Perm(history.Names)[:2]
	for _, name := range names {
		files[a.path(name)] = w.newVersion(name, 1, 5_000)
	}
	began := time.Now()
	stored, err := w.putBatch(ctx, files, client.PutOptions{})
	for _, name := range names {
		op := history.Op{Verb: history.Put, Name: name, Version: int64(files[a.path(name)]), Outcome: history.Unknown}
		if stored[a.path(name)] {
			op.Outcome = history.Done
		}
		a.Add(w.id, began, op)
	}
	return err
}

func (w *worker) renameName(ctx context.Context) error {
	a, names, began := w.arenas.current(), w.random.Perm(history.Names), time.Now()
	op := history.Op{Verb: history.Rename, Name: names[0], To: names[1]}
	return w.record(a, began, op, w.client.Rename(ctx, a.path(op.Name), a.path(op.To), client.Replace), fs.ErrNotExist)
}

func (w *worker) removeName(ctx context.Context) error {
	err := w.remove(ctx, w.arenas.current(), w.random.IntN(history.Names))
	if err != nil {
		return err
	}
	if old := w.arenas.takeOld(); old != nil {
		for name := 0; err == nil && name < history.Names; name++ {
			err = cmp.Or(w.read(ctx, old, name, 0), w.remove(ctx, old, name))
		}
	}
	return err
}

func (w *worker) remove(ctx context.Context, a *arena, name int) error {
	began := time.Now()
	return w.record(a, began, history.Op{Verb: history.Remove, Name: name}, w.client.Remove(ctx, a.path(name)), fs.ErrNotExist)
}

func (w *worker) readName(ctx context.Context) error {
	return w.read(ctx, w.arenas.current(), w.random.IntN(history.Names), between(w.random, 0, thinking))
}

// read dawdles between opening and reading, so that others replace the file meanwhile.
func (w *worker) read(ctx context.Context, a *arena, name int, dawdle time.Duration) error {
	op, began := history.Op{Verb: history.Read, Name: name}, time.Now()
	f, err := w.client.Open(ctx, a.path(name))
	if err != nil {
		return w.record(a, began, op, err, fs.ErrNotExist)
	}
	defer f.Close()
	op.Version, op.Outcome = int64(versionOf(f.Entry)), history.Done
	a.Add(w.id, began, op)
	w.pause(dawdle)
	return readChecked(ctx, f, versionOf(f.Entry).content())
}

func (w *worker) listNames(ctx context.Context) error {
	a, op, began := w.arenas.current(), history.Op{Verb: history.List, Outcome: history.Done}, time.Now()
	for entry, err := range w.client.List(ctx, a.dir) {
		// The first put makes the directory.
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		name, err := strconv.Atoi(filepath.Base(entry.Path))
		if err != nil || name >= history.Names || entry.Size != int64(versionOf(entry).size()) {
			return broken(allOrNothing, "nobody wrote %+v", entry)
		}
		op.Listed[name] = int64(versionOf(entry))
	}
	a.Add(w.id, began, op)
	return nil
}

func (r *run) checkHistories() {
	for i, a := range r.arenas.all {
		if err := a.Check(filepath.Join(r.cluster.Logs, fmt.Sprintf("history-%d.html", i))); err != nil {
			r.report.violate(linearizable, "%s: %v", a.dir, err)
		}
	}
}
