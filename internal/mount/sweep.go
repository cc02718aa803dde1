package mount

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"gridfield/client"
)

const (
	// sweepRun is how many lookups in name order make a sweep. Each then earns sweepReach entries of the next page.
	sweepRun   = 8
	sweepReach = 8
)

// sweep fetches entries ahead of a program that looks up a directory's names in order, as git status and find do.
// A page serves one pass, so the next sees what has changed.
type sweep struct {
	mu sync.Mutex
	// run counts the lookups since began, up to that of last.
	last  string
	run   int
	began time.Time
	page  []client.Entry
}

// fetch returns the entry at a name, and when that was asked for. ahead is set if that was before now.
func (f *filesystem) fetch(ctx context.Context, dir *node, name string) (entry client.Entry, asked time.Time, ahead bool, err error) {
	s := &dir.sweep
	if entry, asked, ahead = f.take(dir, name); ahead {
		return entry, asked, true, nil
	}
	asked = time.Now()
	// Lookups that overlap are not one program's sweep.
	if entry, err = f.cluster.Lstat(ctx, dir.handle.At(name)); err != nil || !s.mu.TryLock() {
		return entry, asked, false, err
	}
	defer s.mu.Unlock()
	if s.run >= sweepRun && s.page == nil {
		query := client.DirQuery{After: name, Count: min(pageSize, s.run*sweepReach)}
		s.run, s.began = 0, time.Now()
		// Without a page, each name is asked for.
		page, _ := f.cluster.ListPage(ctx, dir.path(), query)
		s.page = page.Entries
	}
	return entry, asked, false, nil
}

// take counts a lookup, and answers it if the page can.
func (f *filesystem) take(dir *node, name string) (entry client.Entry, asked time.Time, found bool) {
	s := &dir.sweep
	if !s.mu.TryLock() {
		return entry, asked, false
	}
	defer s.mu.Unlock()
	// Half of its life is left for the kernel to use.
	if name <= s.last || time.Since(s.began) >= min(f.options.NameLife, f.options.AttributeLife)/2 || f.nodes.changedSince(dir.inode, s.began) {
		s.run, s.began, s.page = 0, time.Now(), nil
	}
	s.run, s.last = s.run+1, name
	i, found := slices.BinarySearchFunc(s.page, name, func(e client.Entry, name string) int { return strings.Compare(path.Base(e.Path), name) })
	if found {
		entry = s.page[i]
		i++
	}
	if s.page = s.page[i:]; len(s.page) == 0 {
		s.page = nil
	}
	// An open confirms only the name by which a file was last seen.
	return entry, s.began, found && (entry.IsDir() || entry.Links == 1) && !f.nodes.changedSince(entry.Inode, s.began)
}
