package store

import (
	"errors"
	"os"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

// Inspect fails with a CORRUPT fault if a replica is absent or of the wrong size. Given a sink, it also reads the replica
// through that, and checks it. Unlike a read, it tells nobody but the caller.
func (s *Store) Inspect(fragment *wire.Fragment, through blocks.Sink) error {
	file, err := os.Open(s.Path(fragment.Id))
	if err != nil {
		return asDamage(err)
	}
	defer file.Close()
	if through == nil {
		return asDamage(checkSize(file, fragment))
	}
	_, err = check(file, fragment, through)
	return asDamage(err)
}

// Secure makes a replica durable that was found here, and may never have been synced.
func (s *Store) Secure(id []byte) error {
	d := s.locate(id)
	file, err := os.Open(d.path(id))
	if err != nil {
		return err
	}
	return s.judge(d, errors.Join(s.sync.file(file), file.Close(), s.sync.dir(d.fragments)))
}
