// Package owndir tells whether a directory that was already there is fit for a daemon's files.
package owndir

import (
	"errors"
	"os"
	"syscall"
)

// ErrShared is for a directory in which another account could put its own in place of what the daemon makes.
var ErrShared = errors.New("another account owns it or may write it; make a directory inside it, and name that")

// Check returns ErrShared unless only this account can change a directory. Any but root may share it with its group,
// which on many systems has no other member.
func Check(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	own, writers := os.Geteuid(), os.FileMode(0o002)
	if own == 0 {
		writers = 0o022
	}
	if int(info.Sys().(*syscall.Stat_t).Uid) != own || info.Mode()&writers != 0 {
		return ErrShared
	}
	return nil
}
