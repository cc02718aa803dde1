package cluster

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"gridfield/fsnode/store"
	"gridfield/internal/daemondir"
	"gridfield/internal/owndir"
	"gridfield/internal/remote"
	"gridfield/internal/session"
)

func TestADirectoryThatWasThereEndsUpPrivateOrUntouched(t *testing.T) {
	for before, want := range map[os.FileMode]struct {
		mode os.FileMode
		err  error
	}{0o755: {0o700, nil}, 0o777: {0o777, owndir.ErrShared}} {
		dir := t.TempDir()
		if err := os.Chmod(dir, before); err != nil {
			t.Fatal(err)
		}
		err := makeHome(daemondir.Dir(dir), session.Meta, daemondir.Settings{}, func(*home) error { return nil })
		if info, gone := os.Stat(dir); gone != nil || !errors.Is(err, want.err) || info.Mode().Perm() != want.mode {
			t.Errorf("from %v: %v, %v, %v", before, err, info, gone)
		}
	}
}

func TestANewNodeThatCannotLeaveKeepsItsReplicas(t *testing.T) {
	for _, hasReplica := range []bool{false, true} {
		dir := Dir(t.TempDir())
		// With no config, it cannot ask the cluster anything.
		s := &steward{Cluster: &Cluster{Dir: dir}, node: dir.daemon(stewardedName), order: remote.Order{Lifetime: remote.Stays}, isNew: true}
		replicas, err := store.Open(string(s.node))
		if err == nil && hasReplica {
			err = os.WriteFile(replicas.Path([]byte("some fragment")), nil, 0o400)
		}
		if err != nil {
			t.Fatal(err)
		}
		err = s.finish(t.Context())
		if _, gone := os.Stat(filepath.Join(string(dir), stewardedName)); (gone == nil) != hasReplica || (err != nil) != hasReplica {
			t.Errorf("with a replica %v: %v, %v", hasReplica, err, gone)
		}
	}
}
