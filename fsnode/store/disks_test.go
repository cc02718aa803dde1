package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

// tmpfs returns a filesystem of its own.
func tmpfs(t *testing.T, size string) string {
	dir := t.TempDir()
	if err := unix.Mount("test", dir, "tmpfs", 0, "mode=755,size="+size); err != nil {
		t.Skip("mounting needs root: ", err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

func openDisks(t *testing.T, home string, disks ...string) *Store {
	t.Helper()
	s, err := Open(home, disks...)
	must(t, err)
	return s
}

func (c *content) put(s *Store, slot int) error {
	w, err := s.Create(c.in(slot).Id)
	if err != nil {
		return err
	}
	defer w.Close()
	if err := c.send(w.Add); err != nil {
		return err
	}
	return w.Commit()
}

func fill(t *testing.T, s *Store, from, to int) {
	t.Helper()
	for slot := from; slot < to; slot++ {
		must(t, contents[0].put(s, slot))
	}
}

func count(dir string) int {
	ids, _ := listIDs(filepath.Join(dir, "fragments"))
	return len(ids)
}

func TestReplicasSpreadByFreeSpace(t *testing.T) {
	home, small, large := t.TempDir(), tmpfs(t, "16m"), tmpfs(t, "64m")
	s := openDisks(t, home, small, large)
	fill(t, s, 0, 250)
	// A fifth is 50, and these bounds are six standard deviations away.
	if got := count(small); got < 12 || got > 88 || count(large) != 250-got || count(home) != 0 {
		t.Errorf("%d on the small disk, %d on the large, %d at home", got, count(large), count(home))
	}
}

func TestFullDiskIsPassedOverEvenInMidWrite(t *testing.T) {
	small, large := tmpfs(t, "3m"), tmpfs(t, "40m")
	s, big := openDisks(t, t.TempDir(), small, large), newContent(noise(9<<20))
	w := &Writer{store: s, id: big.in(0).Id}
	must(t, w.openOn(s.disks[1]))
	must(t, errors.Join(big.send(w.Add), w.Commit()))
	w.Close()
	left, _ := os.ReadDir(s.disks[1].incoming)
	if got, err := read(s, big.in(0), 0); err != nil || !bytes.Equal(got, big.data) || count(large) != 1 || len(left) > 0 {
		t.Fatalf("%d bytes, %v; %v is left", len(got), err, left)
	}
	_ = os.WriteFile(filepath.Join(small, "ballast"), big.data, 0o600)
	if fill(t, s, 1, 60); count(small) > 0 {
		t.Error("the full disk was written to")
	}
	if err := newContent(noise(32<<20)).put(s, 60); !wire.IsKind(err, wire.Fault_NO_SPACE) || s.LostDisks() > 0 {
		t.Errorf("with no room anywhere: %v, %v", err, s.Disks())
	}
}

func TestLostDiskCostsOnlyItsReplicas(t *testing.T) {
	for name, lose := range map[string]func(dir string) error{
		"missing": os.RemoveAll,
		"wiped":   func(dir string) error { return errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)) },
		"swapped": func(dir string) error {
			err := os.RemoveAll(dir)
			_, other := Open(dir)
			return errors.Join(err, other)
		},
	} {
		t.Run(name, func(t *testing.T) {
			home, kept, lost := t.TempDir(), t.TempDir(), t.TempDir()
			s, losses := openDisks(t, home, kept, lost), 0
			s.ReplaceSyncs(func() error { return nil })
			s.Lost = func() { losses++ }
			fill(t, s, 0, 40)
			must(t, lose(lost))
			before, _ := os.ReadDir(lost)
			if s.Patrol(); losses != 1 {
				t.Fatalf("%d losses", losses)
			}
			again := openDisks(t, home, kept, lost)
			for i, s := range []*Store{s, again} {
				s.ReplaceSyncs(func() error { return nil })
				fill(t, s, 40+20*i, 60+20*i)
			}
			after, _ := os.ReadDir(lost)
			ids, err := again.List()
			if err != nil || len(ids) != count(kept) || again.Disk != s.Disk || again.LostDisks() != 1 || len(after) != len(before) || count(lost) > 0 {
				t.Errorf("%d replicas, %v; %v; it holds %v", len(ids), err, again.Disks(), after)
			}
		})
	}
}

func TestDiskServesAgainOnlyWithConsent(t *testing.T) {
	home, dir := t.TempDir(), t.TempDir()
	openDisks(t, home, dir)
	must(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)))
	openDisks(t, home)
	if err := contents[0].put(openDisks(t, home, dir), 0); !wire.IsKind(err, wire.Fault_NO_SPACE) {
		t.Fatalf("after it was taken off the list and put back: %v", err)
	}
	must(t, os.WriteFile(filepath.Join(dir, consentFile), nil, 0o600))
	fill(t, openDisks(t, home, dir), 0, 1)
	if _, err := os.Stat(filepath.Join(dir, consentFile)); err == nil || count(dir) != 1 {
		t.Error("the consent was not used up")
	}
}

func TestOwnDirectoryKeepsServingAndCanBeLostAlone(t *testing.T) {
	home, added := t.TempDir(), t.TempDir()
	fill(t, openDisks(t, home), 0, 1)
	s := openDisks(t, home, added)
	fill(t, s, 1, 4)
	if _, err := read(s, contents[0].in(0), 0); err != nil || count(home) != 1 || !wire.IsKind(contents[0].put(s, 0), wire.Fault_EXISTS) {
		t.Errorf("%v, and %d at home", err, count(home))
	}
	must(t, os.RemoveAll(s.home.fragments))
	if again := openDisks(t, home, home, added); again.Disk != s.Disk || again.Used() != 3 || !again.home.takesNew {
		t.Errorf("disk %s became %s, with %v", s.Disk, again.Disk, again.Disks())
	}
}

func TestUnfitDisksAreRefused(t *testing.T) {
	taken, free, used := t.TempDir(), t.TempDir(), t.TempDir()
	openDisks(t, t.TempDir(), taken)
	link, file := filepath.Join(used, "link"), filepath.Join(used, "incoming", "mail")
	must(t, errors.Join(os.Symlink(free, link), os.Mkdir(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o600)))
	public, withFile, lookalike := t.TempDir(), t.TempDir(), t.TempDir()
	must(t, errors.Join(os.Chmod(public, os.ModeSticky|0o777), os.WriteFile(filepath.Join(withFile, "links"), nil, 0o600),
		os.Mkdir(filepath.Join(lookalike, "fragments"), 0o700), os.MkdirAll(filepath.Join(lookalike, "incoming", "mail"), 0o700)))
	for disk, cause := range map[string]string{
		public: "may write it", withFile: "other files", lookalike: "other files",
		taken: "another node", link: "same directory", free + "/typo": "no such file", file: "not a directory", "data": "absolute", used: "other files",
	} {
		home := t.TempDir()
		if _, err := Open(home, free, disk); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", disk, err)
		}
		for _, dir := range []string{home, free} {
			if entries, _ := os.ReadDir(dir); len(entries) > 0 {
				t.Errorf("%s: %v is left", disk, entries)
			}
		}
	}
}

func TestFailingDiskIsGivenUp(t *testing.T) {
	s := openDisks(t, t.TempDir(), t.TempDir(), t.TempDir())
	w, _ := write(t, s, noise(blocks.Size))
	late := &Writer{store: s, id: contents[0].in(7).Id}
	must(t, late.openOn(w.disk))
	defer late.Close()
	s.ReplaceSyncs(func() error { return syscall.EIO })
	if err := w.Commit(); !errors.Is(err, syscall.EIO) || s.LostDisks() != 1 {
		t.Fatalf("%v, with %v", err, s.Disks())
	}
	s.ReplaceSyncs(func() error { return nil })
	if late.Commit() == nil {
		t.Error("a replica on the lost disk was acknowledged")
	}
	fill(t, s, 8, 40)
	if ids, err := s.List(); err != nil || len(ids) != 32 {
		t.Errorf("%d replicas, %v", len(ids), err)
	}
}

func TestDiskThatWasAwayKeepsItsOwnMark(t *testing.T) {
	home, a, b := t.TempDir(), t.TempDir(), t.TempDir()
	must(t, openDisks(t, home, a, b).SetMark(&wire.Mark{Index: 9}))
	must(t, openDisks(t, home, a).SetMark(&wire.Mark{Index: 3}))
	if marks := openDisks(t, home, a, b).Marks(); len(marks) != 2 || marks[0].Index != 3 || marks[1].Index != 9 {
		t.Errorf("got %v", marks)
	}
}
