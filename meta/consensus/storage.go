package consensus

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"gridfield/meta/state"
)

const keptSnapshots = 2

// Storage is a member's directory, and the file of its log.
// The log and the snapshots are the truth, and the state can be made again from them.
type Storage struct{ Dir, Log string }

func (s Storage) path(name string) string { return filepath.Join(s.Dir, name) }

// suspect names a file that says that the state may be what killed the last process.
func (s Storage) suspect() string { return s.path("state.suspect") }

func (s Storage) markSuspect() error { return os.WriteFile(s.suspect(), nil, 0o600) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// openState starts from an empty state if the stored one is damaged.
func (s Storage) openState() (*state.Store, error) {
	dir := s.path("state")
	var store *state.Store
	err := state.Inspect(dir)
	if exists(s.suspect()) {
		err = errors.New("the last process could not write to it")
	} else if err == nil {
		store, err = state.Open(dir)
	}
	if err == nil || errors.Is(err, state.ErrOtherFormat) {
		return store, err
	}
	slog.Warn("the state is set aside, and made again from the log", "cause", err)
	if err = os.RemoveAll(dir + ".damaged"); err == nil && exists(dir) {
		err = os.Rename(dir, dir+".damaged")
	}
	if err := errors.Join(err, os.RemoveAll(s.suspect())); err != nil {
		return nil, err
	}
	return state.Open(dir)
}

func (s Storage) openLog() (*raftboltdb.BoltStore, error) {
	return raftboltdb.New(raftboltdb.Options{
		Path:        s.Log,
		BoltOptions: &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
}

func (s Storage) openSnapshots() (raft.SnapshotStore, error) {
	return raft.NewFileSnapshotStoreWithLogger(s.Dir, keptSnapshots, raftLogger())
}

// Found makes empty storage that of the one member of a new group, whose state fill puts in the store.
func (s Storage) Found(name, address string, fill func(*state.Store) error) (err error) {
	store, err := s.openState()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	if err := fill(store); err != nil {
		return err
	}
	if err := s.saveFirstSnapshot(store, raft.Server{ID: raft.ServerID(name), Address: raft.ServerAddress(address)}); err != nil {
		return fmt.Errorf("cannot write a snapshot: %w", err)
	}
	log, err := s.openLog()
	if err != nil {
		return err
	}
	return log.Close()
}

func (s Storage) saveFirstSnapshot(store *state.Store, self raft.Server) error {
	index, err := store.Applied()
	if err != nil {
		return err
	}
	snapshots, err := s.openSnapshots()
	if err != nil {
		return err
	}
	// The transport only spells addresses.
	_, transport := raft.NewInmemTransport(self.Address)
	sink, err := snapshots.Create(raft.SnapshotVersionMax, index, 1, raft.Configuration{Servers: []raft.Server{self}}, index, transport)
	if err != nil {
		return err
	}
	first := snapshot{store.Snapshot()}
	defer first.Release()
	return first.Persist(sink)
}
