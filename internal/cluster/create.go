package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"gridfield/internal/daemondir"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

const (
	loopback = "127.0.0.1"
	// The metadata server's port must last across restarts, so it lies below those that the kernel hands out.
	firstPort, portCount = 20000, 12000
)

// setup is what every daemon's config is made from.
type setup struct {
	dir       Dir
	meta      daemondir.Config
	authority *session.Authority
}

// prepare makes the metadata server's config, unless there is one.
func (d Dir) prepare(ctx context.Context) (*setup, error) {
	s := &setup{dir: d}
	var err error
	if s.meta, err = d.daemon(metaName).Config(); errors.Is(err, fs.ErrNotExist) {
		err = s.create()
	} else if err == nil && s.meta.Authority == nil {
		err = fmt.Errorf("%s is not a metadata server's directory", d.daemon(metaName))
	} else if err == nil {
		s.authority, err = session.LoadAuthority(*s.meta.Authority)
	}
	if err == nil && d.daemon(metaName).PID() == 0 && !isFree(ctx, s.meta.Listen) {
		err = s.choosePort(ctx)
	}
	if err != nil {
		return nil, err
	}
	return s, s.writeOwnerFiles()
}

func (s *setup) create() (err error) {
	if err := s.dir.checkVacant(); err != nil {
		return err
	}
	if s.authority, err = session.NewAuthority(); err != nil {
		return err
	}
	s.meta = daemondir.Config{
		Version: daemondir.Version, GossipKey: wire.RandomBytes(daemondir.GossipKeySize),
		Authority: new(s.authority.KeyPair()), Owner: ownerName(), Bootstrap: true,
	}
	s.meta.Profile, err = s.authority.Issue(session.Identity{Role: session.Meta, Name: metaName}, nil)
	return err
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

func (s *setup) choosePort(ctx context.Context) error {
	for _, name := range s.dir.nodes() {
		if s.dir.daemon(name).PID() != 0 {
			return fmt.Errorf("another program has taken %s, where the nodes look for %s; stop it, or run: gf down", s.meta.Listen, metaName)
		}
	}
	for range 100 {
		if address := net.JoinHostPort(loopback, strconv.Itoa(firstPort+rand.IntN(portCount))); isFree(ctx, address) {
			s.meta.Listen, s.meta.Profile.Servers = address, []string{address}
			return s.dir.daemon(metaName).SetConfig(s.meta)
		}
	}
	return fmt.Errorf("cannot listen on any port of %s; is the loopback interface up?", loopback)
}

// writeOwnerFiles writes the profile and env, if they are missing or the cluster has moved.
func (s *setup) writeOwnerFiles() error {
	profile, err := session.ReadProfile(s.dir.Profile())
	if err != nil || profile.CA != s.meta.Profile.CA || len(profile.Servers) != 1 || profile.Servers[0] != s.meta.Listen {
		if profile, err = s.issue(session.User, s.meta.Owner); err == nil {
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
	return s.authority.Issue(session.Identity{Role: role, Name: name}, s.meta.Profile.Servers)
}

// prepareNode writes the config of a node that is about to start. A zero site or slots keeps what it had.
func (s *setup) prepareNode(name, site string, slots, nodes int) error {
	dir := s.dir.daemon(name)
	config, err := dir.Config()
	if errors.Is(err, fs.ErrNotExist) {
		config = daemondir.Config{
			Version: daemondir.Version, Listen: net.JoinHostPort(loopback, "0"), GossipKey: s.meta.GossipKey,
			Site: defaultSite, Slots: runtime.NumCPU(), TaskProfile: &session.Profile{},
		}
		if config.Profile, err = s.issue(session.Node, name); err == nil {
			*config.TaskProfile, err = s.issue(session.Task, name)
		}
	}
	if err != nil {
		return err
	}
	config.Profile.Servers, config.Site, config.Slots = s.meta.Profile.Servers, cmp.Or(site, config.Site), cmp.Or(slots, config.Slots)
	// Nodes that share a machine would otherwise each keep threads spinning on all of its CPUs.
	config.Threads = max(1, runtime.NumCPU()/nodes)
	return dir.SetConfig(config)
}
