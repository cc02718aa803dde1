package store

import "os"

// gate is a syncer that asks a function in place of the disk.
type gate func() error

func (g gate) file(*os.File) error       { return g() }
func (g gate) dir(string) error          { return g() }
func (g gate) filesystem(*os.File) error { return g() }

// ReplaceSyncs makes the store call sync in place of each of its syncs.
func (s *Store) ReplaceSyncs(sync func() error) { s.sync = gate(sync) }
