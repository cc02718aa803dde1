package agent

import (
	"log/slog"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"

	"gridfield/fsnode/store"
	"gridfield/internal/wire"
)

// guard protects replicas from tasks that own them, and so could make them writable. It holds a lease on each
// that is in use. The kernel then makes a writer wait, while the store is given a copy that no task can reach.
type guard struct {
	store *store.Store
	mu    sync.Mutex
	held  map[*os.File]*wire.Fragment
}

func newGuard(s *store.Store) *guard {
	g := &guard{store: s, held: map[*os.File]*wire.Fragment{}}
	breaks := make(chan os.Signal, 1)
	signal.Notify(breaks, unix.SIGIO)
	go func() {
		for range breaks {
			g.rescue()
		}
	}()
	return g
}

// hold fails where the filesystem has no leases.
func (g *guard) hold(fragment *wire.Fragment) (release func(), err error) {
	file, err := os.Open(g.store.Path(fragment.Id))
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		file.Close()
		return nil, err
	}
	g.held[file] = fragment
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.held, file)
		file.Close()
	}, nil
}

func (g *guard) rescue() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for file, fragment := range g.held {
		if lease, _ := unix.FcntlInt(file.Fd(), unix.F_GETLEASE, 0); lease == unix.F_RDLCK {
			continue
		}
		if g.store.Holds(fragment.Id, file) {
			if err := g.store.Renew(fragment); err != nil {
				slog.Error("cannot save a replica from a task that writes to it", "error", err)
			}
		}
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
		delete(g.held, file)
	}
}
