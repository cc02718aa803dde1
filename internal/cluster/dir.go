// Package cluster makes, starts and stops a cluster whose daemons all run on this machine.
package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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

// Profile returns the path of the owner's profile.
func (d Dir) Profile() string { return filepath.Join(string(d), "profile.json") }

// Env returns the path of the script that points a shell at the cluster.
func (d Dir) Env() string { return filepath.Join(string(d), "env") }

func (d Dir) daemon(name string) daemondir.Dir { return daemondir.Dir(filepath.Join(string(d), name)) }

const metaName = "m1"

func nodeName(number int) string { return "n" + strconv.Itoa(number) }

// Exists reports whether a cluster has been made here.
func (d Dir) Exists() bool {
	_, err := d.daemon(metaName).Config()
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}

// nodes returns the names of the nodes that have a directory here.
func (d Dir) nodes() (found []string) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if nodeNumber(entry.Name()) > 0 {
			found = append(found, entry.Name())
		}
	}
	return found
}

// nodeNumber returns 0 for a name that is not one of ours.
func nodeNumber(name string) int {
	if number, _ := strconv.Atoi(strings.TrimPrefix(name, "n")); number > 0 && number <= MaxNodes && name == nodeName(number) {
		return number
	}
	return 0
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

// checkVacant refuses a directory in which a new cluster would overwrite or adopt something.
func (d Dir) checkVacant() error {
	taken := d.nodes()
	for _, file := range []string{d.Env(), d.Profile()} {
		if _, err := os.Lstat(file); err == nil {
			taken = append(taken, filepath.Base(file))
		}
	}
	if taken == nil {
		return nil
	}
	return fmt.Errorf("%s holds %s but no metadata server %s; restore that, or name another directory", names.Quote(d), taken[0], metaName)
}
