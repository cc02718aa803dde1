package torture

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"gridfield/client"
)

// Kept files are written once, each under a name of its own, and stay until there are too many.
const (
	keptDir = "/kept"
	maxKept = 150
	// fewestCopies is what a write may settle for while nodes are down.
	fewestCopies = 2
	// ruledDir is the shelf whose copy rule keeps changing.
	ruledDir = keptDir + "/ruled"
)

// shelf is a directory of kept files, and the copies that are asked for there. 0 leaves that to its rule.
type shelf struct {
	dir    string
	copies int
}

var shelves = []shelf{{keptDir + "/two", 2}, {keptDir + "/three", 3}, {ruledDir, 0}}

var keptOperations = []operation{
	{"put in fragments", (*worker).putKept}, {"put in a batch", (*worker).putKeptBatch},
	{"read", (*worker).readKept}, {"read", (*worker).readKept}, {"read", (*worker).readInput},
	{"remove", (*worker).removeKept}, {"remove", (*worker).removeKept},
}

// keptFile is a file that a write, acknowledged or not, may have made.
type keptFile struct {
	path    string
	version version
	// certain is set if it must be there: its write was acknowledged, and nobody has tried to remove it.
	certain bool
}

// ledger has the kept files. Whoever takes one out has it alone.
type ledger struct {
	mu    sync.Mutex
	files []keptFile
	// removed are the paths whose removal was acknowledged.
	removed []string
}

func (l *ledger) add(f keptFile) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.files = append(l.files, f)
}

// take removes any file, if there are more than floor.
func (l *ledger) take(die, floor int) (f keptFile, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.files) <= floor {
		return f, false
	}
	i := die % len(l.files)
	f = l.files[i]
	l.files = slices.Delete(l.files, i, i+1)
	return f, true
}

func (l *ledger) noteRemoved(path string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removed = append(l.removed, path)
}

func (s shelf) path(v version) string { return fmt.Sprintf("%s/%x", s.dir, int64(v)) }

func (w *worker) putKept(ctx context.Context) error {
	s, v := pick(shelves, w.random.Int()), w.newVersion(0, 1_000, 900_000)
	err := v.put(ctx, w.client, s.path(v), client.PutOptions{Fragments: between(w.random, 2, 4), Copies: s.copies})
	return errors.Join(err, w.keep(ctx, keptFile{s.path(v), v, err == nil}))
}

func (w *worker) putKeptBatch(ctx context.Context) error {
	s, files := pick(shelves, w.random.Int()), map[string]version{}
	for place := range between(w.random, 2, 4) {
		v := w.newVersion(place, 1, 20_000)
		files[s.path(v)] = v
	}
	stored, err := w.putBatch(ctx, files, client.PutOptions{Copies: s.copies})
	for path, v := range files {
		err = errors.Join(err, w.keep(ctx, keptFile{path, v, stored[path]}))
	}
	return err
}

// keep enters a file in the ledger. If it was acknowledged, the disks must show its copies at once.
func (w *worker) keep(ctx context.Context, kept keptFile) error {
	defer w.ledger.add(kept)
	if !kept.certain {
		return nil
	}
	f, err := w.client.Open(ctx, kept.path)
	if err != nil {
		return kept.lost(err)
	}
	defer f.Close()
	for fragment, err := range f.Locations(ctx) {
		if err != nil {
			break
		}
		// A second look finds a replica that moved during the first.
		holders := slices.Concat(w.cluster.Holders(fragment), w.cluster.Holders(fragment))
		holders = slices.Compact(slices.Sorted(slices.Values(holders)))
		if _, damaged := w.damaged.Load(fragment.ID); len(holders) < fewestCopies && fragment.Size > 0 && !damaged {
			return broken(durable, "%s was acknowledged, and fragment %s is on %v alone", kept.path, fragment.ID, holders)
		}
	}
	return nil
}

// lost returns a violation if err says that a file which must be there is not.
func (k keptFile) lost(err error) error {
	if k.certain && errors.Is(err, fs.ErrNotExist) {
		return broken(durable, "%s was acknowledged, and is gone", k.path)
	}
	return nil
}

// verify reads the file, if it is there.
func (k keptFile) verify(ctx context.Context, c *client.Client) error {
	f, err := c.Open(ctx, k.path)
	if errors.Is(err, fs.ErrNotExist) {
		return k.lost(err)
	} else if err != nil {
		return err
	}
	defer f.Close()
	return readChecked(ctx, f, k.version.content())
}

func (w *worker) readKept(ctx context.Context) error {
	kept, ok := w.ledger.take(w.random.Int(), 0)
	if !ok {
		return w.putKept(ctx)
	}
	defer w.ledger.add(kept)
	return kept.verify(ctx, w.client)
}

// removeKept brings the ledger down to its size. It removes only what it has just read, so that it hides no loss.
func (w *worker) removeKept(ctx context.Context) error {
	for floor := 0; ; floor = maxKept {
		kept, ok := w.ledger.take(w.random.Int(), floor)
		if !ok {
			return nil
		}
		if err := kept.verify(ctx, w.client); err != nil {
			w.ledger.add(kept)
			return err
		}
		switch err := w.client.Remove(ctx, kept.path); {
		case err == nil:
			w.ledger.noteRemoved(kept.path)
		case errors.Is(err, fs.ErrNotExist) && kept.certain:
			return broken(linearizable, "%s was read, and then its only removal found nothing", kept.path)
		case !errors.Is(err, fs.ErrNotExist):
			kept.certain = false
			w.ledger.add(kept)
			return err
		}
	}
}
