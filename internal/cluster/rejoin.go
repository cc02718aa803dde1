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

// stranded reports whether dir holds a node that cannot get back into the token's cluster by itself:
// it has missed its renewal, or the metadata servers have all moved.
func (a Application) stranded(dir daemondir.Dir) (bool, error) {
	config, err := dir.Config()
	if err != nil || config.TaskProfile == nil || a.Token.Role() != session.Node {
		return false, nil
	} else if config.Profile.CA != a.Token.Profile.CA {
		return false, fmt.Errorf("%s holds a node of another cluster; name another directory with --dir", names.Quote(dir))
	}
	return config.Profile.Lapsing() || !session.ShareServer(config.Profile.Servers, a.Token.Profile.Servers), nil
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
