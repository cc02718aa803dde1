package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"gridfield/internal/address"
	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

// Application is what a machine asks for when it joins.
type Application struct {
	Token    session.Token
	Settings daemondir.Settings
	// Name is by default the host's for a node, and the leader's choice for a metadata server.
	Name string
	// Format is that in which this program stores metadata.
	Format uint32
}

// Join enrols a daemon and writes its directory. Its keys are made here, and are not sent.
func Join(ctx context.Context, dir daemondir.Dir, a Application) (made Daemon, err error) {
	if now := wallclock.Now(); now.After(a.Token.Expires) {
		return made, fmt.Errorf("the token expired at %s, and this machine's clock says %s; an admin makes another with: gf token",
			a.Token.Expires.Local().Format(time.DateTime), now.Format(time.DateTime))
	}
	if stranded, err := a.stranded(dir); err != nil {
		return made, err
	} else if stranded {
		return a.rejoin(ctx, dir)
	}
	for _, disk := range a.Settings.Disks {
		if info, err := os.Stat(disk); err != nil {
			return made, err
		} else if !info.IsDir() {
			return made, fmt.Errorf("%s is not a directory", names.Quote(disk))
		}
	}
	err = makeHome(dir, a.Token.Role(), a.Settings, func(h *home) (err error) {
		made, err = a.enrol(ctx, h)
		return err
	})
	return made, err
}

func (a Application) enrol(ctx context.Context, h *home) (made Daemon, err error) {
	listen, advertise, err := h.settings.Addresses(h.role)
	if err != nil {
		return made, err
	} else if h.role == session.Meta && listen.Port == 0 {
		return made, errAnyPort
	} else if err := checkAddresses(ctx, listen, advertise); err != nil {
		return made, err
	}
	meta := a.Token.Credentials.DialMeta(a.Token.Profile.Servers, "")
	defer meta.Close()
	if err := meta.Connect(ctx); err != nil {
		return made, a.explain(err)
	}
	if leader, _ := meta.Leader(); advertise.Host == "" {
		if advertise.Host, err = address.Toward(ctx, []string{leader}, ""); err != nil {
			return made, err
		} else if h.role == session.Meta {
			h.settings.Advertise = advertise.Host
		}
	}
	// The leader calls back before it gives a name away.
	server, err := a.Token.Credentials.Listen(ctx, listen.String())
	if err != nil {
		return made, address.CannotListen(listen, err)
	}
	defer server.Close()
	go server.Serve(map[session.Protocol]session.Handler{session.Notice: func(conn *session.Conn) { conn.Close() }})
	advertise.Port = cmp.Or(advertise.Port, server.Addr().(*net.TCPAddr).Port)
	config, err := a.apply(ctx, meta, advertise)
	if err != nil {
		return made, a.explain(meta.Explain(err))
	}
	creds, err := config.Profile.Credentials()
	if err != nil {
		return made, err
	} else if err := h.SetSettings(h.role, h.settings); err != nil {
		return made, err
	}
	return Daemon{Name: creds.Self.Name, Address: advertise, Listen: listen}, h.SetConfig(config)
}

func (a Application) apply(ctx context.Context, meta *session.MetaConn, at address.Address) (config daemondir.Config, err error) {
	host, hostErr := os.Hostname()
	key, keyErr := session.NewKey()
	taskKey, taskKeyErr := session.NewKey()
	if err := cmp.Or(hostErr, keyErr, taskKeyErr); err != nil {
		return config, err
	}
	applicant := &wire.Applicant{Name: strings.ToValidUTF8(a.Name, "\uFFFD"), Address: at.String(), Host: host, Key: key.Public, Dialect: session.OwnDialect()}
	isMeta := a.Token.Role() == session.Meta
	if isMeta {
		applicant.Dialect.Format = a.Format
	} else {
		short, _, _ := strings.Cut(strings.ToLower(host), ".")
		applicant.Name, applicant.Site, applicant.TaskKey = cmp.Or(applicant.Name, short), cmp.Or(a.Settings.Site, daemondir.DefaultSite), taskKey.Public
	}
	enrolment, err := meta.Group.Enrol(ctx, applicant)
	if err != nil {
		return config, err
	}
	profile := func(cert string, key session.Key) session.Profile {
		p := a.Token.Profile
		p.Servers, p.KeyPair = meta.Servers(), key.Pair(cert)
		return p
	}
	config = daemondir.Config{Version: daemondir.Version, Profile: profile(enrolment.Cert, key), GossipKey: enrolment.GossipKey}
	if isMeta {
		config.Authority, config.Owner, config.Join = &session.KeyPair{Cert: a.Token.Profile.CA, Key: enrolment.CaKey}, enrolment.Owner, true
	} else {
		config.TaskProfile = new(profile(enrolment.TaskCert, taskKey))
	}
	return config, nil
}

// explain replaces advice that is meant for a user with a profile.
func (a Application) explain(err error) error {
	silence, ok := errors.AsType[*session.NoAnswerError](err)
	if !ok || silence.Cause.Kind == wire.Fault_INVALID {
		return err
	}
	servers := strings.Join(silence.Servers, ", ")
	if silence.Cause.Kind == wire.Fault_DENIED {
		return fmt.Errorf("the server at %s does not take this token, which is another cluster's or has expired by that server's clock; an admin makes another with: gf token", servers)
	}
	return fmt.Errorf("%w at %s: %w; is it running, and is that port open to this machine?", session.ErrNoServer, servers, silence.Cause)
}
