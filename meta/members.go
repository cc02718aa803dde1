package meta

import (
	"context"
	"net"
	"regexp"

	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

var memberName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

// mayGovern guards what leads to the CA's key. A task's profile lies on a node, which is not trusted with that.
func (c *caller) mayGovern(to string) error {
	if !c.account.Admin || c.task != nil {
		return wire.Faultf(wire.Fault_DENIED, "only an admin may %s, and not from a task", to)
	}
	return nil
}

// Members implements wire.MetaGroupServer.
func (s *Server) Members(context.Context, *wire.GroupRequest) (*wire.Greeting, error) {
	return s.Group.Greeting(), nil
}

// AddMember implements wire.MetaGroupServer.
func (s *Server) AddMember(ctx context.Context, member *wire.Member) (*wire.Greeting, error) {
	c := callerOf(ctx)
	if err := c.mayGovern("add metadata servers"); err != nil {
		return nil, err
	}
	if _, _, err := net.SplitHostPort(member.Address); err != nil || !memberName.MatchString(member.Name) {
		return nil, wire.Faultf(wire.Fault_INVALID, "a metadata server needs a plain name and an address")
	} else if err := checkDescription(member); err != nil {
		return nil, err
	}
	if err := s.Group.Add(ctx, member.Name, member.Address); err != nil {
		return nil, err
	}
	return s.announceMembers(c.term), nil
}

// RemoveMember implements wire.MetaGroupServer.
func (s *Server) RemoveMember(ctx context.Context, request *wire.Member) (*wire.Greeting, error) {
	c := callerOf(ctx)
	if err := c.mayGovern("remove metadata servers"); err != nil {
		return nil, err
	}
	member := s.Group.Greeting().Member(request.Name)
	if member == nil {
		if receipt, err := s.receipt(c); err != nil || receipt != nil {
			return s.announceMembers(c.term), err
		}
		return nil, wire.Faultf(wire.Fault_NOT_FOUND, "there is no metadata server %s; see: gf meta", names.Quote(request.Name))
	}
	if err := s.noteRemoval(c); err != nil {
		return nil, err
	}
	if err := s.Group.Remove(member.Name); err != nil {
		return nil, err
	}
	greeting := s.announceMembers(c.term)
	// One that does not hear this has no say any more, and "gf up" retires it.
	_ = s.Credentials.Notify(ctx, member.Address, session.AnyMeta, greeting)
	return greeting, nil
}
