package daemondir

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"github.com/docker/go-units"

	"gridfield/internal/address"
	"gridfield/internal/names"
	"gridfield/internal/session"
)

// DefaultSite is that of a node which names none.
const DefaultSite = "local"

// MaxSlots bounds the slots of a node.
const MaxSlots = 1 << 16

// SitePattern matches the name of a site.
const SitePattern = `[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}`

// Settings is what an admin may edit, in gfd.toml. A zero takes the default.
// The tags make that file: help and example are its comments, and role leaves a key out for the other kind of daemon.
type Settings struct {
	Listen    string   `toml:"listen" example:"':PORT'" help:"Where to listen: HOST, HOST:PORT or :PORT. Gossip takes the next port, for TCP and UDP."`
	Advertise string   `toml:"advertise" example:"'host.example.org'" help:"Where the others reach this daemon: HOST or HOST:PORT. For a node, by default, the address from which it reaches the leader."`
	Site      string   `toml:"site" role:"node" example:"'local'" help:"The site that this node is in."`
	Slots     int      `toml:"slots" role:"node" example:"8" help:"How many tasks run at once. By default, one for each CPU."`
	Memory    Size     `toml:"memory" role:"node" example:"'64G'" help:"The memory that tasks may ask for in all. By default the machine's, or the limit of the daemon's cgroup."`
	Disks     []string `toml:"disks" role:"node" example:"['/data/1', '/data/2']" help:"The directories that hold replicas, one on each disk. By default, this directory."`
	LogLevel  string   `toml:"log_level" example:"'info'" help:"The least that is logged: debug, info, warn or error."`
	LogFormat string   `toml:"log_format" example:"'text'" help:"How records are written: text or json."`
	Metrics   string   `toml:"metrics" example:"'127.0.0.1:9470'" help:"Where /metrics and /health are served, to anyone who can connect: HOST:PORT, :PORT or off. By default, a free port of 127.0.0.1."`
}

// Size is a number of bytes, written as 64G.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	size, err := units.RAMInBytes(string(text))
	if *s = Size(size); err != nil || size <= 0 {
		return errors.New("want a size such as '512M' or '64G'")
	}
	return nil
}

// MarshalText implements encoding.TextMarshaler. It never rounds.
func (s Size) MarshalText() ([]byte, error) {
	suffixes := []string{"", "K", "M", "G", "T"}
	for ; len(suffixes) > 1 && s%1024 == 0; s /= 1024 {
		suffixes = suffixes[1:]
	}
	return fmt.Append(nil, int64(s), suffixes[0]), nil
}

// BadSetting is a value that its key cannot have.
type BadSetting struct {
	Key   string
	Cause error
}

func (e *BadSetting) Error() string { return e.Key + ": " + e.Cause.Error() }

// Check returns a *BadSetting if a value makes no sense.
func (s Settings) Check() error {
	if _, _, err := s.Addresses(session.Node); err != nil {
		return err
	} else if s.Site != "" && !regexp.MustCompile("^"+SitePattern+"$").MatchString(s.Site) {
		return &BadSetting{"site", errors.New("want up to 64 letters, digits and _.-")}
	} else if s.Slots < 0 || s.Slots > MaxSlots {
		return &BadSetting{"slots", fmt.Errorf("want a whole number from 1 to %d", MaxSlots)}
	}
	if err := s.checkMonitoring(); err != nil {
		return err
	}
	for i, disk := range s.Disks {
		if !filepath.IsAbs(disk) {
			return &BadSetting{"disks", fmt.Errorf("%s is not an absolute path", names.Quote(disk))}
		} else if slices.ContainsFunc(s.Disks[:i], func(other string) bool { return filepath.Clean(other) == filepath.Clean(disk) }) {
			return &BadSetting{"disks", fmt.Errorf("%s is there twice", names.Quote(disk))}
		}
	}
	return nil
}

// DefaultPort returns the port of a daemon whose settings name none.
func DefaultPort(role session.Role) int {
	if role == session.Meta {
		return address.MetaPort
	}
	return address.NodePort
}

// Addresses returns where a daemon listens and what it advertises. The latter lacks the host or port that only the daemon can find out.
func (s Settings) Addresses(role session.Role) (listen, advertise address.Address, err error) {
	if listen, err = address.Parse(s.Listen, DefaultPort(role)); err != nil {
		return listen, advertise, &BadSetting{"listen", err}
	} else if advertise, err = address.Parse(s.Advertise, listen.Port); err != nil {
		return listen, advertise, &BadSetting{"advertise", err}
	} else if s.Advertise != "" && (advertise.Host == "" || advertise.Port == 0 && listen.Port != 0) {
		return listen, advertise, &BadSetting{"advertise", errors.New("want an address that the others can connect to")}
	}
	advertise.Host = cmp.Or(advertise.Host, listen.Host)
	return listen, advertise, nil
}

// Over fills in what the settings leave open: from what "gf up" has put in a config, or else with the default.
func (s Settings) Over(config Config) Settings {
	s.Listen, s.Site = cmp.Or(s.Listen, config.Listen), cmp.Or(s.Site, config.Site, DefaultSite)
	s.Slots, s.Memory = cmp.Or(s.Slots, config.Slots, runtime.NumCPU()), cmp.Or(s.Memory, Size(config.Memory))
	return s
}
