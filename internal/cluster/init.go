package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gridfield/internal/address"
	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

var errAnyPort = &daemondir.BadSetting{Key: "listen", Cause: errors.New("a metadata server needs a fixed port")}

// Daemon describes a permanent daemon whose directory is ready.
type Daemon struct {
	Name string
	// Address is the one that it advertises.
	Address, Listen address.Address
}

// Init makes the directory of a new cluster's first metadata server, and writes the owner's profile.
func Init(ctx context.Context, dir daemondir.Dir, settings daemondir.Settings, profile string) (Daemon, error) {
	made := Daemon{Name: wire.MetaNamePrefix + "1"}
	err := makeHome(dir, session.Meta, settings, func(h *home) (err error) {
		if made.Address, err = fixAddress(ctx, &h.settings); err != nil {
			return err
		}
		made.Listen, _, _ = settings.Addresses(session.Meta)
		s := &setup{servers: []string{made.Address.String()}}
		if err := s.makeKeys(); err != nil {
			return err
		}
		config, err := s.metaConfig(made.Name, made.Address.String())
		if err != nil {
			return err
		}
		config.Listen, config.Bootstrap = "", true
		owner, err := s.issue(session.User, s.owner)
		if err != nil {
			return err
		} else if err := h.saveProfile(profile, owner); err != nil {
			return err
		} else if err := h.SetSettings(session.Meta, h.settings); err != nil {
			return err
		}
		return h.SetConfig(config)
	})
	return made, err
}

// fixAddress settles where a metadata server that has nobody to ask is reached, since every profile will say so.
func fixAddress(ctx context.Context, settings *daemondir.Settings) (address.Address, error) {
	listen, advertise, err := settings.Addresses(session.Meta)
	switch {
	case err != nil:
		return advertise, err
	case listen.Port == 0:
		return advertise, errAnyPort
	case advertise.Host == "":
		only, err := address.Only()
		if err != nil {
			return advertise, err
		}
		advertise.Host, settings.Advertise = only.String(), only.String()
	}
	return advertise, checkAddresses(ctx, listen, advertise)
}

func checkAddresses(ctx context.Context, listen, advertise address.Address) error {
	err := listen.CheckFree(ctx)
	if err == nil && advertise.Host != "" {
		_, err = address.Lookup(ctx, advertise.Host)
	}
	return err
}

// WriteOwnerProfile makes the owner a new profile, with the CA that a metadata server's directory holds.
func WriteOwnerProfile(dir daemondir.Dir, path string) error {
	s := &setup{metas: map[string]daemondir.Config{}, dir: Dir(dir)}
	if err := s.read(""); err != nil {
		return err
	} else if s.authority == nil {
		return fmt.Errorf("the metadata server in %s has been removed from its group", names.Quote(dir))
	}
	settings, err := dir.Settings()
	if err != nil {
		return err
	}
	_, advertise, err := settings.Over(s.metas[""]).Addresses(session.Meta)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(s.metas[""].Profile.Servers, func(server string) bool { return server == advertise.String() })
	s.servers = append([]string{advertise.String()}, others...)
	owner, err := s.issue(session.User, s.owner)
	if err != nil {
		return err
	}
	return new(home).saveProfile(path, owner)
}
