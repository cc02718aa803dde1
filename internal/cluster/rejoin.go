package cluster

import (
	"context"
	"fmt"
	"reflect"

	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// missedRenewal reports whether dir holds a node that the application's token can bring back.
func (a Application) missedRenewal(dir daemondir.Dir) bool {
	config, err := dir.Config()
	return err == nil && a.Token.Role() == session.Node && config.TaskProfile != nil && config.Profile.CA == a.Token.Profile.CA && config.Profile.Lapsing()
}

// rejoin gets a node's keys certified anew. Its name, its settings and its replicas stay, so the result has no address.
func (a Application) rejoin(ctx context.Context, dir daemondir.Dir) (made Daemon, err error) {
	claim, err := dir.Claim()
	if err != nil {
		return made, fmt.Errorf("%w; stop that first", err)
	}
	defer claim.Close()
	config, err := dir.Config()
	if err != nil {
		return made, err
	}
	creds, err := config.Profile.Credentials()
	if err != nil {
		return made, err
	} else if a.Name != "" && a.Name != creds.Self.Name || !reflect.ValueOf(a.Settings).IsZero() {
		return made, fmt.Errorf("%s holds %s, which keeps its name and settings as it rejoins; give only --dir", names.Quote(dir), creds.Self.Name)
	}
	meta := a.Token.Credentials.DialMeta(a.Token.Profile.Servers, "")
	defer meta.Close()
	renewed, err := meta.Group.Rejoin(ctx, &wire.Enrolment{Cert: config.Profile.Cert, TaskCert: config.TaskProfile.Cert})
	if err != nil {
		return made, a.explain(meta.Explain(err))
	}
	config.Profile.Cert, config.TaskProfile.Cert, config.Profile.Servers = renewed.Cert, renewed.TaskCert, meta.Servers()
	return Daemon{Name: creds.Self.Name}, dir.SetConfig(config)
}
