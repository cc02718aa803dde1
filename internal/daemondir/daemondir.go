// Package daemondir is the layout of a daemon's directory, as far as others need to know it:
// its config, its log, and the pid file that it keeps locked while it runs.
package daemondir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"gridfield/internal/names"
	"gridfield/internal/session"
)

// Version is that of the config's format.
const Version = 1

const maxConfigSize = 1 << 20

// GossipKeySize is the length of a cluster's gossip key.
const GossipKeySize = 32

// Config is what a daemon starts from. Its profile's certificate gives its role and its name.
type Config struct {
	Version   int             `json:"version"`
	Profile   session.Profile `json:"profile"`
	Listen    string          `json:"listen"`
	GossipKey []byte          `json:"gossip_key"`
	// GossipPort is the one that the daemon last had.
	GossipPort int `json:"gossip_port,omitempty"`
	// Threads bounds how many CPUs the daemon's own work uses at once; 0 is all.
	Threads int `json:"threads,omitempty"`

	// For a metadata server. Bootstrap starts a new group and Join waits to be added to one; both are cleared once it
	// has a log. Removed is set when it has left the group.
	Authority *session.KeyPair `json:"authority,omitempty"`
	Owner     string           `json:"owner,omitempty"`
	Bootstrap bool             `json:"bootstrap,omitempty"`
	Join      bool             `json:"join,omitempty"`
	Removed   bool             `json:"removed,omitempty"`

	// For a node.
	Site        string           `json:"site,omitempty"`
	Slots       int              `json:"slots,omitempty"`
	TaskProfile *session.Profile `json:"task_profile,omitempty"`
	// Memory is the bytes that its tasks may ask for in all; 0 is the machine's, or its cgroup's.
	Memory int64 `json:"memory,omitempty"`
	// NoCgroups has tasks' limits held by watching them.
	NoCgroups bool `json:"no_cgroups,omitempty"`
}

// Dir is the path of a daemon's directory.
type Dir string

// Join returns the path of a file in the directory.
func (d Dir) Join(name string) string { return filepath.Join(string(d), name) }

// Log returns the path of the daemon's log.
func (d Dir) Log() string { return d.Join("log") }

// MetricsURL returns the path of the file in which a running daemon says where its metrics are.
func (d Dir) MetricsURL() string { return d.Join("metrics.url") }

// RaftLog returns the path of a metadata server's log and votes.
func (d Dir) RaftLog() string { return d.Join("raft.db") }

// HasRaftLog reports whether that file is there, with something in it.
func (d Dir) HasRaftLog() bool {
	info, err := os.Stat(d.RaftLog())
	return err == nil && info.Size() > 0
}

// HasReplicas reports whether a node keeps any in its own directory, beside its store's marker.
func (d Dir) HasReplicas() bool {
	entries, _ := os.ReadDir(d.Join("fragments"))
	return len(entries) > 1
}

// Config reads the config.
func (d Dir) Config() (Config, error) {
	var config Config
	text, err := readAtMost(d.Join("config.json"), maxConfigSize)
	if err != nil {
		return config, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&config); err != nil {
		return config, fmt.Errorf("%s: %w", d.Join("config.json"), err)
	}
	if config.Version != Version {
		return config, fmt.Errorf("%s has version %d, and this program reads version %d", d.Join("config.json"), config.Version, Version)
	}
	return config, nil
}

func readAtMost(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(text) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", names.Quote(path), limit>>10)
	}
	return text, err
}

// SetConfig replaces the config, making the directory if need be.
func (d Dir) SetConfig(config Config) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	return WriteSecret(d.Join("config.json"), config)
}

// WriteSecret replaces a JSON file that only its owner may read.
func WriteSecret[T any](path string, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(text, '\n'), 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// Claim marks the directory as this process's, until the file is closed.
func (d Dir) Claim() (*os.File, error) {
	file, err := os.OpenFile(d.Join("pid"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) != nil {
		file.Close()
		return nil, fmt.Errorf("%s is in use by process %d", d, d.PID())
	}
	if err = file.Truncate(0); err == nil {
		_, err = file.WriteString(strconv.Itoa(os.Getpid()) + "\n")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// PID returns the process that holds the directory, or 0. It asks the lock, so a stale number cannot mislead it.
func (d Dir) PID() int {
	file, err := os.Open(d.Join("pid"))
	if err != nil {
		return 0
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}
