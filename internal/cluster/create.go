package cluster

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/user"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

const (
	loopback = "127.0.0.1"
	// A metadata server's port must last across restarts, so it lies below those that the kernel hands out.
	firstPort, portCount = 20000, 12000
)

// setup is what every daemon's config is made from.
type setup struct {
	dir       Dir
	authority *session.Authority
	gossipKey []byte
	owner     string
	// group is the serial in the metadata servers' certificates. A restore changes it.
	group   string
	servers []string
	// host is the IP address on which this machine's daemons listen.
	host string
	// metas are the configs of the metadata servers that have not been removed.
	metas map[string]daemondir.Config
}

// prepare reads the metadata servers' configs, or makes the first. An empty host keeps the one that they have.
func (d Dir) prepare(ctx context.Context, host string) (*setup, error) {
	s := &setup{dir: d, host: cmp.Or(host, d.host(), loopback), metas: map[string]daemondir.Config{}}
	var unreadable error
	for _, name := range d.metas() {
		// One that cannot be read is as good as wiped, if there are others.
		if err := s.read(name); !errors.Is(err, fs.ErrNotExist) {
			unreadable = cmp.Or(unreadable, err)
		}
	}
	if len(s.metas) == 0 {
		if err := cmp.Or(unreadable, d.checkVacant()); err != nil {
			return nil, err
		} else if err := s.create(ctx); err != nil {
			return nil, err
		}
	}
	voters := s.voters()
	if voters == nil {
		return nil, fmt.Errorf("the metadata log is gone from %s, and an empty one would disown every replica; see: gfd restore", names.Quote(d))
	}
	for _, name := range voters {
		if err := s.move(ctx, name); err != nil {
			return nil, err
		} else if err := s.keepPort(ctx, name); err != nil {
			return nil, err
		}
		s.servers = append(s.servers, s.metas[name].Listen)
	}
	return s, s.writeOwnerFiles()
}

func (s *setup) read(name string) error {
	config, err := s.dir.daemon(name).Config()
	if err != nil || config.Removed {
		return err
	} else if config.Authority == nil {
		return fmt.Errorf("%s is not a metadata server's directory", s.dir.daemon(name))
	}
	creds, err := config.Profile.Credentials()
	if err != nil {
		return err
	}
	authority, err := session.LoadAuthority(*config.Authority)
	if err != nil {
		return err
	}
	s.metas[name] = config
	s.authority, s.gossipKey, s.owner, s.group = authority, config.GossipKey, config.Owner, creds.Self.Serial
	return nil
}

// voters returns the servers that may start as they are. One that has lost its log has forgotten its votes too.
func (s *setup) voters() (found []string) {
	for _, name := range slices.SortedFunc(maps.Keys(s.metas), names.CompareNodes) {
		if s.metas[name].Bootstrap || s.dir.daemon(name).HasRaftLog() {
			found = append(found, name)
		}
	}
	return found
}

func (s *setup) makeKeys() (err error) {
	s.gossipKey, s.owner = wire.RandomBytes(daemondir.GossipKeySize), ownerName()
	s.authority, err = session.NewAuthority()
	return err
}

func (s *setup) create(ctx context.Context) error {
	if err := s.makeKeys(); err != nil {
		return err
	}
	address, err := s.choosePort(ctx, "")
	if err != nil {
		return err
	}
	config, err := s.metaConfig(metaName(1), address)
	if err != nil {
		return err
	}
	config.Bootstrap = true
	return s.save(metaName(1), config)
}

func (s *setup) metaConfig(name, address string) (daemondir.Config, error) {
	profile, err := s.authority.Issue(session.Identity{Role: session.Meta, Name: name, Serial: s.group}, []string{address})
	return daemondir.Config{
		Version: daemondir.Version, Profile: profile, Listen: address, GossipKey: s.gossipKey, Authority: new(s.authority.KeyPair()), Owner: s.owner,
	}, err
}

func (s *setup) save(name string, config daemondir.Config) error {
	s.metas[name] = config
	return s.dir.daemon(name).SetConfig(config)
}

func ownerName() string {
	if account, err := user.Current(); err == nil && !strings.Contains(account.Username, "/") {
		return account.Username
	}
	return "user" + strconv.Itoa(os.Getuid())
}

func isFree(ctx context.Context, address string) bool {
	if address == "" {
		return false
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	return err == nil && listener.Close() == nil
}

// keepPort moves a server that is down if another program has its port.
func (s *setup) keepPort(ctx context.Context, name string) (err error) {
	config := s.metas[name]
	if s.dir.daemon(name).PID() != 0 || isFree(ctx, config.Listen) {
		return nil
	}
	if len(s.metas) == 1 && len(s.dir.running(s.dir.nodes())) > 0 {
		return fmt.Errorf("another program has taken %s, where the nodes look for %s; stop it, or run: gf down", config.Listen, name)
	}
	if config.Listen, err = s.choosePort(ctx, ""); err != nil {
		return err
	}
	return s.save(name, config)
}

// choosePort returns the preferred address if it is free, and else one that is, and is no member's.
func (s *setup) choosePort(ctx context.Context, preferred string) (string, error) {
	if isFree(ctx, preferred) {
		return preferred, nil
	}
	taken := slices.Collect(maps.Values(s.metas))
	for range 100 {
		address := net.JoinHostPort(s.host, strconv.Itoa(firstPort+rand.IntN(portCount)))
		if isFree(ctx, address) && !slices.ContainsFunc(taken, func(c daemondir.Config) bool { return c.Listen == address }) {
			return address, nil
		}
	}
	if s.host != loopback {
		return "", fmt.Errorf("cannot listen on any port of %s; name an address of this machine with --listen", s.host)
	}
	return "", fmt.Errorf("cannot listen on any port of %s; is the loopback interface up?", loopback)
}

// writeOwnerFiles writes the profile and env, if they are missing or the servers have changed.
func (s *setup) writeOwnerFiles() error {
	profile, err := session.ReadProfile(s.dir.Profile())
	if err != nil || profile.Lapsing() || profile.CA != s.authority.KeyPair().Cert || !session.SameServers(profile.Servers, s.servers) {
		if profile, err = s.issue(session.User, s.owner); err == nil {
			err = daemondir.WriteSecret(s.dir.Profile(), profile)
		}
	}
	if err != nil {
		return err
	}
	script := "export " + session.ProfileVariable + "=" + ShellWord(s.dir.Profile()) + "\n"
	return renameio.WriteFile(s.dir.Env(), []byte(script), 0o644, renameio.WithTempDir(string(s.dir)))
}

// ShellWord quotes text for a POSIX shell, if it needs that.
func ShellWord(text string) string {
	if strings.Trim(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func (s *setup) issue(role session.Role, name string) (session.Profile, error) {
	return s.authority.Issue(session.Identity{Role: role, Name: name}, s.servers)
}

// prepareNode writes the config of a node that is about to start. A zero site or option keeps what it had.
func (s *setup) prepareNode(name, site string, options Options, nodes int) error {
	dir := s.dir.daemon(name)
	config, err := dir.Config()
	if errors.Is(err, fs.ErrNotExist) {
		config = daemondir.Config{
			Version: daemondir.Version, Listen: net.JoinHostPort(loopback, "0"), GossipKey: s.gossipKey,
			Site: daemondir.DefaultSite, Slots: runtime.NumCPU(), TaskProfile: &session.Profile{},
		}
		// The serial lets this node be removed, and another take its name.
		if config.Profile, err = s.authority.Issue(session.Identity{Role: session.Node, Name: name, Serial: hex.EncodeToString(wire.RandomBytes(8))}, s.servers); err == nil {
			*config.TaskProfile, err = s.issue(session.Task, name)
		}
	}
	if err != nil {
		return err
	} else if config.Profile.CA != s.authority.KeyPair().Cert {
		return fmt.Errorf("%s is a node of another cluster, and has been left as it is; move it away", names.Quote(dir))
	}
	if err := errors.Join(s.authority.Revive(&config.Profile), s.authority.Revive(config.TaskProfile)); err != nil {
		return err
	}
	config.Profile.Servers, config.Site, config.Slots = s.servers, cmp.Or(site, config.Site), cmp.Or(options.Slots, config.Slots)
	config.Memory = cmp.Or(options.Memory, config.Memory)
	if hostOf(config.Listen) != s.host {
		config.Listen = net.JoinHostPort(s.host, "0")
	}
	// Nodes that share a machine would otherwise each keep threads spinning on all of its CPUs.
	config.Threads = max(1, runtime.NumCPU()/nodes)
	return dir.SetConfig(config)
}
