package meta

import (
	"context"
	"crypto/rand"

	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

func (s *Server) addOwner() error {
	known, err := state.Read(s.Group.State, func(tx *state.Tx) (bool, error) { return tx.Account(s.Owner) != nil, nil })
	if err == nil && !known {
		_, err = s.Group.Commit("", &wire.Op{Op: &wire.Op_AddUser{AddUser: &wire.User{Name: s.Owner, Admin: true, Owner: true}}})
	}
	return err
}

// Accounts implements wire.MetaServer.
func (s *Server) Accounts(ctx context.Context, _ *wire.Empty) (*wire.AccountList, error) {
	return readAs(ctx, s, func(a *state.Access) (*wire.AccountList, error) { return a.Accounts(), nil })
}

// AddUser implements wire.MetaServer.
func (s *Server) AddUser(ctx context.Context, user *wire.User) (*wire.Issued, error) {
	user.Serial = rand.Text()
	c := callerOf(ctx)
	result, err := s.Group.CommitOnce(c.request, c.user, &wire.Op{Op: &wire.Op_AddUser{AddUser: user}})
	if err != nil {
		return nil, err
	} else if earlier := result.Repeats[0]; earlier != nil {
		user = earlier.User
	}
	return s.Authority.Reissue(identityOf(user))
}

func identityOf(user *wire.User) session.Identity {
	return session.Identity{Role: session.User, Name: user.Name, Serial: user.Serial}
}

// RemoveUser implements wire.MetaServer. It returns when every node that is up has locked the user out.
func (s *Server) RemoveUser(ctx context.Context, user *wire.User) (*wire.Empty, error) {
	c := callerOf(ctx)
	if _, err := s.Group.CommitOnce(c.request, c.user, &wire.Op{Op: &wire.Op_RemoveUser{RemoveUser: user.Name}}); err != nil {
		return nil, err
	}
	c.jobs.CancelAll(user.Name)
	c.calls.end(user.Name)
	revoked, err := s.revoked()
	if err == nil {
		// The nodes must hear of it even if the admin stops waiting.
		err = c.roster.Revoke(revoked)
	}
	return &wire.Empty{}, err
}

func (s *Server) revoked() (*wire.Revoked, error) {
	return state.Read(s.Group.State, func(tx *state.Tx) (*wire.Revoked, error) {
		revoked := &wire.Revoked{}
		for user := range tx.Revoked() {
			revoked.Identities = append(revoked.Identities, identityOf(user).String())
		}
		for node := range tx.RemovedNodes() {
			revoked.Identities = append(revoked.Identities, session.Identity{Role: session.Node, Name: node.Name, Serial: node.Serial}.String())
		}
		return revoked, nil
	})
}
