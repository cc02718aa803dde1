package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"gridfield/internal/address"
	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// IsPermanent reports whether a backup is of a cluster that "gf up" did not make.
func IsPermanent(header *wire.BackupHeader) bool {
	return !slices.ContainsFunc(header.Members, func(m *wire.Member) bool { return numberOf(metaPrefix, m.Name) > 0 })
}

// planPermanent restores one permanent server, with the settings that it has. If its directory is gone, it takes the
// place of a member that was on this machine, where the nodes and the profiles still look.
func (r *restoration) planPermanent(ctx context.Context, saved []*wire.Member, given daemondir.Settings) (err error) {
	dir, name := r.dir.daemon(r.home), saved[0].Name
	if _, err := dir.Config(); errors.Is(err, fs.ErrNotExist) {
		if err := (&home{Dir: dir}).checkVacant(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		r.old = []string{r.home}
	} else if err := r.planAlone(); err != nil {
		return err
	} else {
		name = r.members[0].Name
	}
	settings, err := dir.Settings()
	if err != nil {
		return err
	} else if r.settings = &settings; given.Listen != "" || given.Advertise != "" {
		settings.Listen, settings.Advertise = given.Listen, given.Advertise
	} else if r.members == nil {
		i := slices.IndexFunc(saved, func(m *wire.Member) bool { return address.IsOwn(ctx, m.Address) })
		if i < 0 {
			return fmt.Errorf("the backup's servers were at %s, and this machine is none of them; give it such an address, or name a new one with --advertise",
				strings.Join((&wire.Greeting{Members: saved}).Addresses(), ", "))
		}
		at, _ := address.Parse(saved[i].Address, 0)
		if name, settings.Advertise = saved[i].Name, at.Host; !address.IsLoopback(saved[i].Address) {
			at.Host = ""
		}
		settings.Listen = at.String()
	}
	if pid := dir.PID(); pid != 0 {
		return fmt.Errorf("the metadata server in %s is running, as process %d; stop it and the others first", names.Quote(dir), pid)
	}
	at, err := fixAddress(ctx, &settings)
	r.members = []*wire.Member{{Name: name, Address: at.String()}}
	return err
}

// configurePermanent is configure for a server whose addresses are in its settings.
func (r *restoration) configurePermanent(dir daemondir.Dir, config daemondir.Config) error {
	config.Listen = ""
	if err := dir.SetConfig(config); err != nil {
		return err
	}
	// The admin's own comments stay, unless the file has to change.
	old := r.dir.daemon(r.home)
	if was, err := old.Settings(); err == nil && was.Listen == r.settings.Listen && was.Advertise == r.settings.Advertise {
		return os.Link(old.Join(daemondir.SettingsFile), dir.Join(daemondir.SettingsFile))
	}
	return dir.SetSettings(session.Meta, *r.settings)
}
