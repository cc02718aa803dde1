package store

import (
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

// The mark lies with the replicas, so that it goes wherever they are taken.
func (d *disk) markPath() string { return filepath.Join(d.fragments, "mark") }

// Marks returns the last point in the metadata's history at which the store was known to agree with it, and that of each disk
// that was away then. A disk that has never held anything has none. One that cannot be read is empty, and so is in no history.
func (s *Store) Marks() (marks []*wire.Mark) {
	for d := range s.inService() {
		mark := &wire.Mark{}
		text, err := os.ReadFile(d.markPath())
		if errors.Is(err, fs.ErrNotExist) && d.blank {
			continue
		} else if err != nil || proto.Unmarshal(text, mark) != nil {
			mark.Reset()
		}
		if !slices.ContainsFunc(marks, func(other *wire.Mark) bool { return proto.Equal(mark, other) }) {
			marks = append(marks, mark)
		}
	}
	return marks
}

// SetMark needs no sync: a mark that is lost or torn only has strays set aside, where they would have been deleted.
func (s *Store) SetMark(mark *wire.Mark) error {
	text, err := proto.Marshal(mark)
	if err != nil {
		return err
	}
	return s.onEachDisk(func(d *disk) error {
		// Emptying the file first would make ext4 write it out at once.
		file, err := os.OpenFile(d.markPath(), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		_, err = file.Write(text)
		return errors.Join(err, file.Truncate(int64(len(text))), file.Close())
	})
}

// aside is the directory of the replicas that no catalogue claims, and that nothing here ever deletes.
func (d *disk) aside() string { return filepath.Join(d.dir, "set-aside") }

// Aside returns the directories in which replicas are set aside.
func (s *Store) Aside() (dirs []string) {
	for d := range s.inService() {
		dirs = append(dirs, d.aside())
	}
	return dirs
}

// SetAside takes a replica out of the store without destroying it.
func (s *Store) SetAside(id []byte) error {
	return s.onEachDisk(func(d *disk) error {
		if !d.has(id) {
			return nil
		}
		size := d.size(id)
		err := os.MkdirAll(d.aside(), 0o700)
		if err == nil {
			err = os.Rename(d.path(id), filepath.Join(d.aside(), hex.EncodeToString(id)))
		}
		if err == nil {
			d.used.Add(-size)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return d.remove(id)
	})
}

// Reconsider brings back all that was set aside, for another catalogue to judge. Until SetMark, the store is in no history.
func (s *Store) Reconsider() error { return s.onEachDisk(s.reconsider) }

func (s *Store) reconsider(d *disk) error {
	file, err := os.Create(d.markPath())
	if err != nil {
		return err
	}
	if err := errors.Join(s.sync.file(file), file.Close(), s.sync.dir(d.fragments)); err != nil {
		return err
	}
	ids, _ := listIDs(d.aside())
	for _, id := range ids {
		from := filepath.Join(d.aside(), hex.EncodeToString(id))
		if err := os.Link(from, d.path(id)); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return err
		}
		d.used.Add(d.size(id))
		if err := os.Remove(from); err != nil {
			return err
		}
	}
	return s.sync.dir(d.fragments)
}

// AsideBytes adds up what is set aside.
func (s *Store) AsideBytes() (total int64) {
	for _, dir := range s.Aside() {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
	}
	return total
}
