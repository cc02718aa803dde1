package cluster

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gridfield/internal/hostlist"
	"gridfield/internal/names"
	"gridfield/internal/remote"
	"gridfield/internal/wire"
)

const (
	hostBookVersion = 1
	sshPatience     = 30 * time.Second
)

// hostBook is a cluster's record of the hosts that it reaches by ssh.
type hostBook struct {
	Version int `json:"version"`
	// ID tells this cluster's directories on a host from another's.
	ID    string      `json:"id"`
	Hosts []hostEntry `json:"hosts"`
}

type hostEntry struct {
	Login string   `json:"login"`
	SSH   []string `json:"ssh,omitempty"`
	Dir   string   `json:"dir,omitempty"`
}

func (h hostEntry) node() string { return hostlist.Host{Login: h.Login}.Node() }

func (d Dir) hostBook() string { return filepath.Join(string(d), "hosts.json") }

func newID() string { return hex.EncodeToString(wire.RandomBytes(6)) }

func (d Dir) readHosts() (*hostBook, error) {
	book := &hostBook{Version: hostBookVersion, ID: newID()}
	text, err := os.ReadFile(d.hostBook())
	if errors.Is(err, fs.ErrNotExist) {
		return book, nil
	} else if err != nil {
		return nil, err
	} else if err := json.Unmarshal(text, book); err != nil {
		return nil, fmt.Errorf("%s: %w", names.Quote(d.hostBook()), err)
	} else if book.Version != hostBookVersion {
		return nil, fmt.Errorf("%s has version %d, and this program reads version %d", names.Quote(d.hostBook()), book.Version, hostBookVersion)
	}
	return book, nil
}

func (b *hostBook) index(node string) int {
	return slices.IndexFunc(b.Hosts, func(h hostEntry) bool { return h.node() == node })
}

// add enters the hosts that the user names. One that is known keeps its account and directory, where its data is.
func (b *hostBook) add(options Options) error {
	for _, host := range options.Hosts {
		i := b.index(host.Node())
		switch {
		case i < 0:
			i, b.Hosts = len(b.Hosts), append(b.Hosts, hostEntry{Login: host.Login, Dir: options.HostDir})
		case strings.Contains(host.Login, "@") && !strings.EqualFold(host.Login, b.Hosts[i].Login):
			return fmt.Errorf("%s is known as %s, whose directory has its data; name it so", host.Node(), b.Hosts[i].Login)
		case options.HostDir != "" && options.HostDir != b.Hosts[i].Dir:
			return fmt.Errorf("%s keeps its data in another directory; leave out --host-dir, or that host", host.Node())
		}
		if options.SSH != nil {
			b.Hosts[i].SSH = options.SSH
		}
	}
	if len(b.Hosts) > hostlist.MaxHosts {
		return fmt.Errorf("a cluster can have at most %d hosts that are reached by ssh", hostlist.MaxHosts)
	}
	return nil
}

// target names the directory after the node, since hosts may share their homes.
func (b *hostBook) target(h hostEntry) remote.Target {
	line := slices.Clone(h.SSH)
	if line == nil {
		line = []string{"ssh"}
	}
	// A user's config may ask for these, for work at a terminal.
	line = append(line, "-T", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes", "--", h.Login, "sh -c "+ShellWord(remote.Bootstrap))
	return remote.Target{Name: h.Login, Command: exec.Command(line[0], line[1:]...), Patience: sshPatience, Base: h.Dir, Leaf: "gf-" + b.ID + "-" + h.node()}
}
