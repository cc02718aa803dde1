// Package cluster makes, starts and stops a cluster whose daemons all run on this machine, and makes the directories
// of a permanent cluster's daemons.
package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/session"
)

// Dir is the absolute path of the directory that holds a cluster: one directory per daemon, a profile, and env.
type Dir string

// DefaultDir returns where the user's default cluster lives.
func DefaultDir() (Dir, error) {
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return Dir(filepath.Join(data, "gridfield")), nil
	}
	home, err := os.UserHomeDir()
	return Dir(filepath.Join(home, ".local", "share", "gridfield")), err
}

// OfProfile returns the cluster on this machine whose directory holds a profile, if there is one.
func OfProfile(profile string) (Dir, bool) {
	resolved, _ := filepath.EvalSymlinks(profile)
	home, err := filepath.Abs(filepath.Dir(cmp.Or(resolved, profile)))
	return Dir(home), profile != "" && err == nil && Dir(home).Exists()
}

// Choose returns the directory that was given, or else that of the profile in use, or else the user's default.
func Choose(given string) (dir Dir, isDefault bool, err error) {
	if given != "" {
		given, err = filepath.Abs(given)
		return Dir(given), false, err
	} else if home, ok := OfProfile(os.Getenv(session.ProfileVariable)); ok {
		return home, false, nil
	}
	dir, err = DefaultDir()
	return dir, true, err
}

// Profile returns the path of the owner's profile.
func (d Dir) Profile() string { return filepath.Join(string(d), "profile.json") }

// Env returns the path of the script that points a shell at the cluster.
func (d Dir) Env() string { return filepath.Join(string(d), "env") }

func (d Dir) daemon(name string) daemondir.Dir { return daemondir.Dir(filepath.Join(string(d), name)) }

// A daemon's name is one of these and a number.
const metaPrefix, nodePrefix = "m", "n"

func metaName(number int) string { return metaPrefix + strconv.Itoa(number) }
func nodeName(number int) string { return nodePrefix + strconv.Itoa(number) }

// numberOf returns 0 for a name that is not one of ours.
func numberOf(prefix, name string) int {
	if number, _ := strconv.Atoi(strings.TrimPrefix(name, prefix)); number > 0 && number <= MaxNodes && name == prefix+strconv.Itoa(number) {
		return number
	}
	return 0
}

func nodeNumber(name string) int { return numberOf(nodePrefix, name) }

// Exists reports whether a cluster has been made here, and some daemon of it is left.
func (d Dir) Exists() bool {
	return slices.ContainsFunc(d.daemons(), func(name string) bool {
		_, err := d.daemon(name).Config()
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
	})
}

// named returns the daemons of one kind that have a directory here.
func (d Dir) named(prefix string) (found []string) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if numberOf(prefix, entry.Name()) > 0 {
			found = append(found, entry.Name())
		}
	}
	slices.SortFunc(found, names.CompareNodes)
	return found
}

func (d Dir) nodes() []string   { return d.named(nodePrefix) }
func (d Dir) metas() []string   { return d.named(metaPrefix) }
func (d Dir) daemons() []string { return append(d.nodes(), d.metas()...) }

// setAside renames a daemon's directory, if it is there, to one that nothing starts.
func setAside(dir daemondir.Dir) (movedTo string, err error) {
	movedTo = string(dir) + time.Now().Format(".old-20060102-150405.000")
	if err = os.Rename(string(dir), movedTo); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return movedTo, err
}

// lock keeps two commands from starting or stopping one cluster at once.
func (d Dir) lock() (unlock func(), err error) {
	dir, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		dir.Close()
		return nil, err
	}
	return func() { dir.Close() }, nil
}

// MakeDefault points the user's default profile at this cluster. If it had to move another one aside, it says where to.
func (d Dir) MakeDefault() (movedTo string, err error) {
	link, err := session.DefaultProfilePath()
	if err != nil {
		return "", err
	}
	if target, _ := os.Readlink(link); target == d.Profile() {
		return "", nil
	}
	if _, err := os.Lstat(link); err == nil {
		movedTo = link + time.Now().Format(".20060102-150405")
		if err := os.Rename(link, movedTo); err != nil {
			return "", err
		}
	}
	if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
		return movedTo, err
	}
	return movedTo, os.Symlink(d.Profile(), link)
}

// unmake deletes a cluster that has never been up.
func (d Dir) unmake(andDir bool) error {
	var errs []error
	for _, name := range d.daemons() {
		errs = append(errs, os.RemoveAll(string(d.daemon(name))))
	}
	if errs = append(errs, os.RemoveAll(d.Env()), os.RemoveAll(d.Profile())); andDir {
		errs = append(errs, os.Remove(string(d)))
	}
	return errors.Join(errs...)
}

// checkVacant refuses a directory in which a new cluster would overwrite or adopt something.
func (d Dir) checkVacant() error {
	taken := d.daemons()
	for _, file := range []string{d.Env(), d.Profile()} {
		if _, err := os.Lstat(file); err == nil {
			taken = append(taken, filepath.Base(file))
		}
	}
	if taken == nil {
		return nil
	}
	return fmt.Errorf("%s holds %s but no metadata server; bring one back with: gfd restore FILE, or name another directory", names.Quote(d), taken[0])
}
