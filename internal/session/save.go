package session

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// replaceable returns the file that a profile's path leads to, or why a renewal cannot be saved there.
func replaceable(path string) (string, os.FileInfo, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", nil, err
	}
	info, err := os.Stat(path)
	if err == nil && (!info.Mode().IsRegular() || info.Mode()&0o200 == 0 || unix.Access(filepath.Dir(path), unix.W_OK) != nil) {
		err = fmt.Errorf("%s or its directory is read-only", path)
	}
	return path, info, err
}

// SaveRenewal replaces the key pair in a profile's file.
func (c *Credentials) SaveRenewal(path string, pair KeyPair) error {
	return c.save(path, func(profile *Profile) { profile.KeyPair = pair })
}

// SaveServers replaces the metadata servers in a profile's file.
func (c *Credentials) SaveServers(path string, servers []string) error {
	return c.save(path, func(profile *Profile) { profile.Servers = servers })
}

// save changes a profile's file in one step, and keeps its owner and mode.
// It leaves alone a file that has since become someone else's profile.
func (c *Credentials) save(path string, edit func(*Profile)) error {
	path, info, err := replaceable(path)
	if err != nil {
		return err
	}
	profile, err := ReadProfile(path)
	if err != nil {
		return err
	}
	if saved, err := profile.Credentials(); err != nil || saved.Self != c.Self || !saved.ca.Equal(c.ca) {
		return err
	}
	edit(&profile)
	text, err := json.MarshalIndent(profile, "", "  ")
	if err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(info.Mode().Perm()))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	owner := info.Sys().(*syscall.Stat_t)
	if err := file.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
		return err
	} else if _, err := file.Write(append(text, '\n')); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
