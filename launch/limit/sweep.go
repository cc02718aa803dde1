package limit

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// placesFile lists the cgroups in which a daemon has made others. The next daemon may be started in different ones.
	placesFile     = "cgroups"
	removePatience = 5 * time.Second
)

// prefixOf returns what starts the name of each cgroup of the daemon in dir.
func prefixOf(dir string) string {
	h := fnv.New64a()
	h.Write([]byte(dir))
	return fmt.Sprintf("gridfield-%016x-", h.Sum64())
}

func notePlaces(dir string, hierarchies []*hierarchy) error {
	var places []byte
	for _, h := range hierarchies {
		places = fmt.Appendln(places, h.own)
	}
	return os.WriteFile(filepath.Join(dir, placesFile), places, 0o600)
}

// Sweep removes the cgroups that a daemon in dir has left.
func Sweep(dir string) (err error) {
	for place := range strings.Lines(readText(filepath.Join(dir, placesFile))) {
		err = errors.Join(err, removeBeneath(strings.TrimSuffix(place, "\n"), prefixOf(dir)))
	}
	return err
}

func removeBeneath(dir, prefix string) (err error) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), prefix) {
			err = errors.Join(err, removeCgroup(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// removeCgroup also kills the processes that are still in it, and removes the cgroups that they made.
func removeCgroup(dir string) error {
	for deadline := time.Now().Add(removePatience); ; time.Sleep(time.Millisecond) {
		err := unless(fs.ErrNotExist, os.Remove(dir))
		if err == nil || !errors.Is(err, syscall.EBUSY) && !errors.Is(err, syscall.ENOTEMPTY) || time.Now().After(deadline) {
			return err
		}
		for member := range strings.FieldsSeq(readText(dir + "/cgroup.procs")) {
			if pid, _ := strconv.Atoi(member); pid > 0 && pid != os.Getpid() {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		if err := removeBeneath(dir, ""); err != nil {
			return err
		}
	}
}
