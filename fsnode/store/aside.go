package store

import (
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

// The mark lies with the replicas, so that it goes wherever they are taken.
func (s *Store) markPath() string { return filepath.Join(s.fragments, "mark") }

// Mark returns the last point in the metadata's history at which the store was known to agree with it.
// It is nil for a store that has never held anything. One that cannot be read is empty, and so is in no history.
func (s *Store) Mark() *wire.Mark {
	mark := &wire.Mark{}
	text, err := os.ReadFile(s.markPath())
	if errors.Is(err, fs.ErrNotExist) && s.blank {
		return nil
	} else if err != nil || proto.Unmarshal(text, mark) != nil {
		mark.Reset()
	}
	return mark
}

// SetMark needs no sync: a mark that is lost or torn only has strays set aside, where they would have been deleted.
func (s *Store) SetMark(mark *wire.Mark) error {
	text, err := proto.Marshal(mark)
	if err != nil {
		return err
	}
	// Emptying the file first would make ext4 write it out at once.
	file, err := os.OpenFile(s.markPath(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Truncate(int64(len(text))), file.Close())
}

// Aside returns the directory of the replicas that no catalogue claims, and that nothing here ever deletes.
func (s *Store) Aside() string { return filepath.Join(filepath.Dir(s.fragments), "set-aside") }

// SetAside takes a replica out of the store without destroying it.
func (s *Store) SetAside(id []byte) error {
	size := s.size(id)
	err := os.MkdirAll(s.Aside(), 0o700)
	if err == nil {
		err = os.Rename(s.Path(id), filepath.Join(s.Aside(), hex.EncodeToString(id)))
	}
	if err == nil {
		s.used.Add(-size)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.Remove(id)
}

// Reconsider brings back all that was set aside, for another catalogue to judge. Until SetMark, the store is in no history.
func (s *Store) Reconsider() error {
	file, err := os.Create(s.markPath())
	if err != nil {
		return err
	}
	if err := errors.Join(s.sync.file(file), file.Close(), s.sync.dir(s.fragments)); err != nil {
		return err
	}
	ids, _ := listIDs(s.Aside())
	for _, id := range ids {
		from := filepath.Join(s.Aside(), hex.EncodeToString(id))
		if err := os.Link(from, s.Path(id)); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return err
		}
		s.used.Add(s.size(id))
		if err := os.Remove(from); err != nil {
			return err
		}
	}
	return s.sync.dir(s.fragments)
}

// AsideBytes adds up what is set aside.
func (s *Store) AsideBytes() (total int64) {
	entries, _ := os.ReadDir(s.Aside())
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
	}
	return total
}
