package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gridfield/internal/owndir"
	"gridfield/internal/wire"
)

const (
	// knownFile, in the node's own directory, has the store's ID and then the disks that have been in service. An empty
	// directory that is listed there is a mount point without its disk, unless an admin has put consentFile in it.
	knownFile   = "known-disks"
	consentFile = "new-disk"
)

var (
	errUnmarked = errors.New("it is not mounted, or has been wiped")
	errForeign  = errors.New("it belongs to another node")
)

// Open opens the store of the node whose directory is dir, or makes an empty one. Given disks, it puts new replicas only on those.
// One that has served before and cannot now is left out; any other must be an existing directory that no node has.
func Open(dir string, disks ...string) (*Store, error) { return openOn(kernel{}, dir, disks...) }

// CheckDisks fails as Open would for its disks, and changes nothing.
func CheckDisks(dir string, disks ...string) error {
	_, _, err := survey(dir, disks)
	return err
}

func openOn(sync syncer, dir string, disks ...string) (*Store, error) {
	s, known, err := survey(dir, disks)
	if err != nil {
		return nil, err
	}
	s.sync = sync
	if err := s.home.open(sync, s.Disk); err != nil {
		return nil, err
	}
	var now []string
	for _, d := range s.disks[1:] {
		if now = append(now, d.dir); d.trouble.Load() != nil {
			continue
		}
		err := d.open(sync, s.Disk)
		if consent := filepath.Join(d.dir, consentFile); err == nil && os.Remove(consent) == nil {
			err = sync.dir(d.dir)
		}
		if err != nil && !slices.Contains(known, d.dir) {
			return nil, fmt.Errorf("disk %q: %w", d.dir, err)
		} else if err != nil {
			s.giveUpOn(d, err)
		}
	}
	return s, s.remember(known, now)
}

// remember never forgets a disk, so that taking one off the list and putting it back does not fill its mount point.
func (s *Store) remember(known, now []string) error {
	now = slices.DeleteFunc(now, func(dir string) bool { return slices.Contains(known, dir) })
	if len(now) == 0 {
		return nil
	}
	text := strings.Join(slices.Concat([]string{s.Disk}, known, now), "\n") + "\n"
	if err := s.home.writeWhole(s.sync, filepath.Join(s.home.dir, knownFile), []byte(text)); err != nil {
		return err
	}
	return s.sync.dir(s.home.dir)
}

// survey returns a store whose disks have only been looked at, and the disks that have served before.
func survey(dir string, disks []string) (_ *Store, known []string, err error) {
	s := &Store{Stored: func([]byte) {}, Damaged: func(*wire.Fragment) {}, Lost: func() {}, home: newDisk(dir)}
	s.disks, s.home.takesNew = []*disk{s.home}, len(disks) == 0
	text, err := os.ReadFile(filepath.Join(dir, knownFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	known = strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	if s.Disk, err = s.home.owner(); errors.Is(err, fs.ErrNotExist) {
		s.Disk = rand.Text()
		// The other disks' replicas outlive those of the node's own directory.
		if len(known) > 0 {
			s.Disk = known[0]
		}
	} else if err != nil {
		return nil, nil, err
	}
	known = known[min(1, len(known)):]
	for _, given := range disks {
		if err := s.add(newDisk(filepath.Clean(given)), known); err != nil {
			return nil, nil, fmt.Errorf("disk %q: %w", given, err)
		}
	}
	return s, known, nil
}

func (s *Store) add(d *disk, known []string) error {
	if !filepath.IsAbs(d.dir) || strings.Contains(d.dir, "\n") {
		return errors.New("want an absolute path, on one line")
	}
	if i := slices.IndexFunc(s.disks, d.isSame); i == 0 && !s.home.takesNew {
		s.home.takesNew = true
		return nil
	} else if i >= 0 {
		return fmt.Errorf("it is the same directory as %q", s.disks[i].dir)
	}
	d.takesNew, s.disks = true, append(s.disks, d)
	err := d.belongsTo(s.Disk)
	_, noConsent := os.Lstat(filepath.Join(d.dir, consentFile))
	isNew := !slices.Contains(known, d.dir)
	if errors.Is(err, errUnmarked) && (isNew || noConsent == nil) {
		err = d.usable()
	}
	if err != nil && !isNew {
		s.giveUpOn(d, err)
		return nil
	}
	return err
}

func (d *disk) isSame(other *disk) bool {
	a, errA := os.Stat(d.dir)
	b, errB := os.Stat(other.dir)
	return d.dir == other.dir || errA == nil && errB == nil && os.SameFile(a, b)
}

func (d *disk) belongsTo(id string) error {
	owner, err := d.owner()
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR):
		return errUnmarked
	case err == nil && owner != id:
		return errForeign
	}
	return err
}

// usable does not make the directory: one that is absent is a typo, or lies on a disk that is not mounted.
func (d *disk) usable() error {
	if err := unix.Access(d.dir+"/", unix.W_OK|unix.X_OK); err != nil {
		return err
	} else if err := owndir.Check(d.dir); err != nil {
		return err
	}
	// A first start that was cut short has made these two, and may have left a file of its own.
	if owndir.Check(d.fragments) == nil && owndir.Check(d.sums) == nil {
		return nil
	}
	// These are deleted at every start.
	for _, scratch := range []string{"incoming", "links"} {
		if entries, err := os.ReadDir(filepath.Join(d.dir, scratch)); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("it has other files in %q; give it a directory of its own", scratch)
		}
	}
	return nil
}
