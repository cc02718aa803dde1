package meta

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/launch/tree"
	"gridfield/meta/state"
)

// Renew implements wire.MetaServer. A removed user, or a task that has ended, is not admitted to it.
func (s *Server) Renew(ctx context.Context, _ *wire.Empty) (*wire.Issued, error) {
	return s.Authority.Reissue(callerOf(ctx).id)
}

// RenewUser implements wire.MetaServer.
func (s *Server) RenewUser(ctx context.Context, user *wire.User) (*wire.Issued, error) {
	if err := callerOf(ctx).mayGovern("renew users' profiles"); err != nil {
		return nil, err
	}
	return state.Read(s.Group.State, func(tx *state.Tx) (*wire.Issued, error) {
		if account := tx.Account(user.Name); account != nil {
			return s.Authority.Reissue(identityOf(account))
		}
		return nil, wire.Faultf(wire.Fault_NOT_FOUND, "%s: no such user", names.Quote(user.Name))
	})
}

// greeting adds to the group's what a client needs to tell whether its certificate is due, whatever its own clock says.
func (s *Server) greeting() *wire.Greeting {
	greeting := s.Group.Greeting()
	greeting.TimeNanos, greeting.CertificateLifeNanos = wallclock.Now().UnixNano(), int64(s.Authority.Life())
	return greeting
}

// FollowLife has the authority issue certificates as the setting says, as far as this member has heard.
func (s *Server) FollowLife() error {
	settings, err := state.Read(s.Group.State, (*state.Tx).Settings)
	if err == nil {
		s.Authority.SetLife(settings.CertificateLife)
	}
	return err
}

// renewNodes sends new certificates down the tree, sealed as all orders are, so that renewal costs no handshake.
// A node reports the end of what it has saved, so one that missed them or could not save them gets others.
func (s *Server) renewNodes(t *term) error {
	for {
		select {
		case <-t.ctx.Done():
			return nil
		case <-t.renewals:
		case <-time.After(min(s.Authority.Life()/10, time.Minute)):
		}
		for _, n := range t.roster.Nodes() {
			expires := time.Unix(n.Usage.GetCertificateExpiresUnix(), 0)
			if _, open := t.roster.Up(n.Node.Id); open != 0 && n.Usage != nil && session.RenewalDue(expires, wallclock.Now(), s.Authority.Life()) {
				if renewal, err := s.renewalFor(n.Node); err != nil {
					slog.Error("cannot renew a certificate", "node", n.Node.Name, "error", err)
				} else {
					t.roster.Tree.Send(tree.Delivery{Session: open, Orders: &wire.Orders{Renewal: renewal}})
				}
			}
		}
	}
}

func (s *Server) renewalFor(node *wire.Node) (*wire.Renewal, error) {
	own, err := s.Authority.Reissue(session.Identity{Role: session.Node, Name: node.Name, Serial: node.Serial})
	if err != nil {
		return nil, err
	}
	tasks, err := s.Authority.Reissue(session.Identity{Role: session.Task, Name: node.Name})
	return &wire.Renewal{Node: own, Tasks: tasks}, err
}

// Rejoin implements wire.MetaGroupServer. It certifies the keys that the node had, so a token alone cannot pass for a node.
func (s *Server) Rejoin(ctx context.Context, old *wire.Enrolment) (*wire.Enrolment, error) {
	c := callerOf(ctx)
	if err := c.mayEnrol(ctx); err != nil {
		return nil, err
	}
	node, cert, err := s.Authority.Recertify(old.Cert)
	if err != nil {
		return nil, err
	}
	task, taskCert, err := s.Authority.Recertify(old.TaskCert)
	if err != nil {
		return nil, err
	} else if c.id.Enrols() != session.Node || node.Role != session.Node || task != (session.Identity{Role: session.Task, Name: node.Name}) {
		return nil, wire.Faultf(wire.Fault_DENIED, "only a node can rejoin, with a token for nodes")
	}
	revoked, err := s.revoked()
	if err != nil {
		return nil, err
	} else if slices.Contains(revoked.Identities, node.String()) {
		return nil, wire.Faultf(wire.Fault_DENIED, "node %s has been removed from the cluster; join anew, with an empty directory", node.Name)
	}
	return &wire.Enrolment{Cert: cert, TaskCert: taskCert}, nil
}
