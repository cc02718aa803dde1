package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// restoration is a plan to replace a group of metadata servers with a new one.
type restoration struct {
	setup
	// old names the directories that are set aside.
	old []string
	// The first member gets the backup, in the directory named home. "gf up" adds the others.
	members []*wire.Member
	home    string
	// settings are those of a permanent server.
	settings *daemondir.Settings
}

// Restore starts a new group from a backup, in the directory of a cluster or of one metadata server. found fills its
// first member's directory. The old servers' directories are set aside, and it returns where.
func Restore(ctx context.Context, dir Dir, header *wire.BackupHeader, given daemondir.Settings, found func(daemondir.Dir, *wire.Member) error) (movedTo []string, err error) {
	r := &restoration{setup: setup{dir: dir, gossipKey: header.GossipKey, owner: header.Owner, group: rand.Text()}}
	if r.authority, err = session.LoadAuthority(session.KeyPair{Cert: header.CaCert, Key: header.CaKey}); err != nil {
		return nil, fmt.Errorf("the backup's CA: %w", err)
	}
	alone, mode := false, os.FileMode(0o700)
	if IsPermanent(header) {
		r.dir, r.home, mode = Dir(filepath.Dir(string(dir))), filepath.Base(string(dir)), parentMode
	} else if alone = r.locate(); given.Listen != "" || given.Advertise != "" {
		return nil, errors.New(`the backup is of a cluster that "gf up" made, which chooses its own addresses`)
	}
	if err := os.MkdirAll(string(r.dir), mode); err != nil {
		return nil, err
	}
	unlock, err := r.dir.lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	switch {
	case IsPermanent(header):
		err = r.planPermanent(ctx, header.Members, given)
	case alone:
		err = r.planAlone()
	default:
		err = r.planCluster(header.Members)
	}
	if err == nil && r.settings == nil {
		err = r.checkStopped(ctx)
	}
	if err != nil {
		return nil, err
	}
	return r.carryOut(found)
}

// locate moves up from a server's directory to the one that holds it, and reports whether that is no cluster's.
func (r *restoration) locate() (alone bool) {
	parent, base := Dir(filepath.Dir(string(r.dir))), filepath.Base(string(r.dir))
	_, noProfile := session.ReadProfile(parent.Profile())
	_, noConfig := daemondir.Dir(r.dir).Config()
	inCluster := numberOf(metaPrefix, base) > 0 && (parent.Exists() || noProfile == nil)
	if inCluster || noConfig == nil {
		r.dir, r.home = parent, base
	}
	return !inCluster && noConfig == nil
}

func (r *restoration) checkCA(path string, profile session.Profile) error {
	if profile.CA != r.authority.KeyPair().Cert {
		return fmt.Errorf("the backup is of another cluster than %s; name that cluster's directory, or a new one, with --dir", names.Quote(path))
	}
	return nil
}

func (r *restoration) planAlone() error {
	dir := r.dir.daemon(r.home)
	config, err := dir.Config()
	if err != nil {
		return err
	}
	creds, err := config.Profile.Credentials()
	if err != nil {
		return err
	} else if creds.Self.Role != session.Meta {
		return fmt.Errorf("%s is the directory of a node, not of a cluster or a metadata server", names.Quote(dir))
	}
	r.old, r.members = []string{r.home}, []*wire.Member{{Name: creds.Self.Name, Address: config.Listen}}
	return r.checkCA(string(dir), config.Profile)
}

// planCluster prefers what the directory says of the members to what the backup does, since the nodes know the former.
func (r *restoration) planCluster(saved []*wire.Member) error {
	r.old, r.members = r.dir.metas(), slices.Clone(saved)
	owner, noProfile := session.ReadProfile(r.dir.Profile())
	var err error
	if noProfile == nil {
		err = r.checkCA(string(r.dir), owner)
	} else if !r.dir.Exists() && r.old == nil {
		err = r.dir.checkVacant()
	}
	for _, name := range r.dir.daemons() {
		config, unreadable := r.dir.daemon(name).Config()
		if unreadable != nil || err != nil {
			continue
		}
		err = r.checkCA(string(r.dir), config.Profile)
		r.members = slices.DeleteFunc(r.members, func(m *wire.Member) bool { return m.Name == name })
		if config.Authority != nil && !config.Removed {
			r.members = append(r.members, &wire.Member{Name: name, Address: config.Listen})
		}
	}
	r.members = slices.DeleteFunc(r.members, func(m *wire.Member) bool { return numberOf(metaPrefix, m.Name) == 0 })
	if err != nil {
		return err
	} else if len(r.members) == 0 {
		r.members = []*wire.Member{{Name: metaName(1), Address: saved[0].Address}}
	}
	slices.SortFunc(r.members, func(a, b *wire.Member) int { return names.CompareNodes(a.Name, b.Name) })
	first := max(0, slices.IndexFunc(r.members, func(m *wire.Member) bool { return m.Name == r.home }))
	r.members[0], r.members[first] = r.members[first], r.members[0]
	r.home = r.members[0].Name
	return nil
}

func (r *restoration) checkStopped(ctx context.Context) error {
	if running := r.dir.running(r.old); len(running) > 0 {
		return fmt.Errorf("metadata server %s is running; first run: gf down", running[0])
	}
	for _, member := range r.members {
		// A server goes on for a while without its directory.
		if !isFree(ctx, member.Address) {
			return fmt.Errorf("%s, the address of metadata server %s, is in use; stop what is running there", member.Address, member.Name)
		}
	}
	return nil
}

func (r *restoration) carryOut(found func(daemondir.Dir, *wire.Member) error) (movedTo []string, err error) {
	// Nothing is moved until the new server is whole.
	fresh := r.dir.daemon(r.home + ".restoring")
	if err := os.RemoveAll(string(fresh)); err != nil {
		return nil, err
	}
	if err = r.configure(fresh, r.members[0]); err == nil {
		err = found(fresh, r.members[0])
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(string(fresh)))
	}
	for _, name := range r.old {
		aside, err := setAside(r.dir.daemon(name))
		if err != nil {
			return movedTo, err
		}
		if aside != "" {
			movedTo = append(movedTo, aside)
		}
	}
	err = os.Rename(string(fresh), string(r.dir.daemon(r.home)))
	for _, member := range r.members[1:] {
		if err == nil {
			err = r.configure(r.dir.daemon(member.Name), member)
		}
	}
	return movedTo, errors.Join(err, r.dir.sync())
}

func (r *restoration) configure(dir daemondir.Dir, member *wire.Member) error {
	config, err := r.metaConfig(member.Name, member.Address)
	if err != nil {
		return err
	} else if r.settings != nil {
		return r.configurePermanent(dir, config)
	}
	return dir.SetConfig(config)
}

func (d Dir) sync() error {
	dir, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
