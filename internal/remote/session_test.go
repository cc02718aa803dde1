package remote

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// visit has a local shell stand for a host, with a gfd that exits at once.
func visit(t *testing.T, base, gfd string) *Session {
	t.Helper()
	s, err := Open(t.Context(), Target{Name: "here", Command: exec.Command("sh", "-c", Bootstrap), Patience: time.Minute, Base: base, Leaf: "place"})
	if err != nil {
		t.Fatal(err)
	}
	_ = s.Install(t.Context(), &Builds{GFD: gfd})
	_ = s.Close(0)
	return s
}

func TestTidyingSparesANodeThatWasMovedAside(t *testing.T) {
	base := t.TempDir()
	aside := filepath.Join(base, "place", "node.old")
	if err := os.MkdirAll(aside, 0o700); err != nil {
		t.Fatal(err)
	}
	visit(t, base, "/bin/true")
	if _, err := os.Stat(aside); err != nil {
		t.Error(err)
	}
}

func TestAnotherUsersCopyOfTheDaemonIsNotRun(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("giving a file away needs root")
	}
	gfd := filepath.Join(t.TempDir(), "gfd")
	program, err := os.ReadFile("/bin/true")
	if err := errors.Join(err, os.WriteFile(gfd, program, 0o755)); err != nil {
		t.Fatal(err)
	}
	for _, owner := range []int{0, 1} {
		if err := os.Chown(gfd, owner, owner); err != nil {
			t.Fatal(err)
		} else if s := visit(t, t.TempDir(), gfd); s.Copied != (owner != 0) {
			t.Errorf("owned by %d, it was copied: %v", owner, s.Copied)
		}
	}
}
