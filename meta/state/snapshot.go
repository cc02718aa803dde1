package state

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protodelim"

	"gridfield/internal/wire"
)

// Snapshot is one version of the whole state.
type Snapshot struct {
	store *Store
	tx    *Tx
}

// Snapshot fixes the present version until Release.
func (s *Store) Snapshot() *Snapshot { return &Snapshot{s, &Tx{txn: s.db.NewTransaction(false)}} }

// Save writes every record. It syncs the store first, because raft will then cut its log.
func (s *Snapshot) Save(w io.Writer) error {
	if !s.store.db.Opts().InMemory {
		if err := s.store.db.Sync(); err != nil {
			return err
		}
	}
	out := bufio.NewWriter(w)
	for key, value := range s.tx.scan(nil, nil) {
		if _, err := protodelim.MarshalTo(out, &wire.Record{Key: key, Value: value}); err != nil {
			return err
		}
	}
	return errors.Join(s.tx.broken, out.Flush())
}

// Release lets the version go.
func (s *Snapshot) Release() { s.tx.txn.Discard() }

// Restore replaces the state with a saved one.
func (s *Store) Restore(r io.Reader) error {
	if err := s.db.DropAll(); err != nil {
		return err
	}
	batch := s.db.NewWriteBatch()
	defer batch.Cancel()
	var counters []byte
	for in := bufio.NewReader(r); ; {
		var record wire.Record
		err := protodelim.UnmarshalOptions{MaxSize: 2 * wire.MaxCallSize}.UnmarshalFrom(in, &record)
		switch {
		case errors.Is(err, io.EOF):
			return s.finishRestore(batch.Flush(), counters)
		case err == nil && bytes.Equal(record.Key, keyCounters):
			counters = record.Value
		case err == nil:
			err = batch.Set(record.Key, record.Value)
		}
		if err != nil {
			return err
		}
	}
}

// finishRestore writes the applied index last, so that a restore that is cut short is done again.
func (s *Store) finishRestore(flushed error, counters []byte) error {
	if flushed != nil {
		return flushed
	}
	txn := s.db.NewTransaction(true)
	defer txn.Discard()
	return errors.Join(txn.Set(keyCounters, counters), txn.Commit())
}
