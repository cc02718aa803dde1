package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/owndir"
	"gridfield/internal/session"
)

const (
	systemDir = "/var/lib/gridfield"
	// parentMode lets others pass through to a node's directory, since tasks may run as other accounts.
	parentMode = 0o755
)

// DefaultHome returns the directory of this machine's permanent daemon of a role.
func DefaultHome(role session.Role) (daemondir.Dir, error) {
	if os.Geteuid() == 0 {
		return Dir(systemDir).daemon(string(role)), nil
	}
	dir, err := DefaultDir()
	return dir.daemon(string(role)), err
}

// home is the directory of a permanent daemon while it is being made.
type home struct {
	daemondir.Dir
	role     session.Role
	settings daemondir.Settings
	// made has what was not there before, the innermost first.
	made []string
}

// makeHome has fill write a new daemon's directory, and leaves nothing behind if that fails.
func makeHome(dir daemondir.Dir, role session.Role, settings daemondir.Settings, fill func(*home) error) (err error) {
	if err := settings.Check(); err != nil {
		return err
	}
	h := &home{Dir: dir, role: role, settings: settings}
	if err = h.mkdir(string(dir), 0o700); err != nil {
		return errors.Join(err, h.undo())
	}
	unlock, err := Dir(dir).lock()
	if err != nil {
		return errors.Join(err, h.undo())
	}
	defer unlock()
	if err := h.checkVacant(); err != nil {
		return err
	} else if err := owndir.Check(string(dir)); err != nil {
		return errors.Join(fmt.Errorf("%s: %w", names.Quote(dir), err), h.undo())
	}
	h.made = append([]string{h.Join("config.json"), h.Join(daemondir.SettingsFile)}, h.made...)
	// Writing now shows a disk that is full or read-only before the cluster has given a name away.
	if err = h.SetSettings(role, settings); err == nil {
		err = fill(h)
	}
	if err != nil {
		return errors.Join(err, h.undo())
	}
	// It may have been there already, and raft's snapshots are readable to whoever can enter it.
	return errors.Join(os.Chmod(string(dir), 0o700), Dir(dir).sync())
}

func (h *home) mkdir(path string, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a directory", names.Quote(path))
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if err := h.mkdir(filepath.Dir(path), parentMode); err != nil {
		return err
	} else if err := os.Mkdir(path, mode); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	h.made = slices.Insert(h.made, 0, path)
	return nil
}

func (h *home) undo() error {
	for _, path := range h.made {
		// A directory that another daemon has come to use stays.
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (h *home) checkVacant() error {
	if config, err := h.Config(); err == nil {
		if creds, err := config.Profile.Credentials(); err == nil {
			return fmt.Errorf("%s already holds %s; start it with: gfd serve --dir %s", names.Quote(h.Dir), creds.Self.Name, ShellWord(string(h.Dir)))
		}
	}
	entries, err := os.ReadDir(string(h.Dir))
	for _, entry := range entries {
		if name := entry.Name(); name != "lost+found" && h.Join(name) != h.Log() {
			return fmt.Errorf("%s is not empty: it holds %s; name another directory with --dir", names.Quote(h.Dir), names.Quote(name))
		}
	}
	return err
}

// saveProfile writes a profile, but never over another.
func (h *home) saveProfile(path string, profile session.Profile) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s is already there, and may be the only key to another cluster; move it away, or name another file with --profile", names.Quote(path))
	} else if err := h.mkdir(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	h.made = slices.Insert(h.made, 0, path)
	return daemondir.WriteSecret(path, profile)
}
