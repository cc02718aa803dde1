package meta

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"time"

	"gridfield/internal/address"
	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

const (
	maxTokenLife = 30 * 24 * time.Hour
	maxHostName  = 255
	// callBackPatience is shorter than the applicant's own, so that it hears why.
	callBackPatience = session.Patience / 2
)

// A certificate names its node in lower case, so two nodes may not differ by case alone.
var daemonName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*(\.[a-z0-9][a-z0-9_-]*)*$`)

// MakeToken implements wire.MetaGroupServer.
func (s *Server) MakeToken(ctx context.Context, request *wire.TokenRequest) (*wire.Token, error) {
	c, life, role := callerOf(ctx), time.Duration(request.LifeNanos), session.Node
	if err := c.mayGovern("make join tokens"); err != nil {
		return nil, err
	} else if life < time.Second || life > maxTokenLife {
		return nil, wire.Faultf(wire.Fault_INVALID, "a token lasts from 1 second to %d days", maxTokenLife/(24*time.Hour))
	}
	if request.Meta {
		role = session.Meta
	}
	return s.Authority.NewToken(role, c.id, life, s.Group.Greeting().Addresses())
}

// mayEnrol refuses a token that has expired since its connection was made, or whose maker is no admin any more.
func (c *caller) mayEnrol(ctx context.Context) error {
	if wallclock.Now().After(session.CallerExpires(ctx)) {
		return wire.Faultf(wire.Fault_DENIED, "the token has expired")
	}
	return c.mayGovern("make join tokens")
}

// Enrol implements wire.MetaGroupServer. Taking the name comes last, so a refusal leaves nothing behind.
func (s *Server) Enrol(ctx context.Context, applicant *wire.Applicant) (*wire.Enrolment, error) {
	c := callerOf(ctx)
	if err := c.mayEnrol(ctx); err != nil {
		return nil, err
	} else if err := s.vetApplicant(applicant, c.id.Enrols()); err != nil {
		return nil, err
	} else if err := s.callBack(ctx, c.id, applicant.Address); err != nil {
		return nil, err
	}
	s.enrolling.Lock()
	defer s.enrolling.Unlock()
	if c.id.Enrols() == session.Meta {
		return s.enrolMeta(c, applicant)
	}
	return s.enrolNode(c, applicant)
}

func (s *Server) vetApplicant(a *wire.Applicant, role session.Role) error {
	own := session.OwnDialect()
	own.Format = state.Format
	if err := cmp.Or(checkDescription(a), session.Mismatch("this program", a.Dialect, "the cluster", own)); err != nil {
		return err
	}
	switch at, err := address.Parse(a.Address, 0); {
	case (a.Name != "" || role == session.Node) && (!daemonName.MatchString(a.Name) || len(a.Name) > 63):
		return wire.Faultf(wire.Fault_INVALID, "%s cannot name a daemon; give --name up to 63 small letters, digits and _.-", names.Quote(a.Name))
	case err != nil || at.Host == "" || at.Port == 0 || len(a.Site) > wire.MaxSiteName || len(a.Host) > maxHostName:
		return wire.Faultf(wire.Fault_INVALID, "a daemon needs an address, and short names for its site and host")
	case address.IsLoopback(a.Address) && !slices.ContainsFunc(s.Group.Greeting().Addresses(), address.IsLoopback):
		return wire.Faultf(wire.Fault_INVALID, "the cluster's other machines could not reach %s; give --listen and --advertise no loopback address", a.Address)
	}
	return nil
}

func (s *Server) callBack(ctx context.Context, token session.Identity, at string) error {
	ctx, cancel := context.WithTimeout(ctx, callBackPatience)
	defer cancel()
	conn, err := s.Credentials.Dial(ctx, at, token, session.Notice)
	if err != nil {
		reason := session.Unreachable(err)
		if reason.Kind != wire.Fault_UNAVAILABLE {
			reason.Message = "something else answers there"
		}
		return wire.Faultf(wire.Fault_UNAVAILABLE,
			"the leader cannot reach this machine at %s: %v; open that port, or name another address with --advertise", at, reason)
	}
	return conn.Close()
}

func nameInUse(name, remedy string) error {
	return wire.Faultf(wire.Fault_EXISTS, "the name %s is in use; choose another with --name, or have an admin run: %s %[1]s", name, remedy)
}

func (s *Server) enrolNode(c *caller, a *wire.Applicant) (*wire.Enrolment, error) {
	// The keys make the serial, so a call that is made again is known by it, and gets nothing for any other key.
	own, tasks := sha256.Sum256(a.Key), sha256.Sum256(a.TaskKey)
	serial := sha256.Sum256(append(own[:], tasks[:]...))
	id := session.Identity{Role: session.Node, Name: a.Name, Serial: hex.EncodeToString(serial[:16])}
	cert, err := s.Authority.Certify(id, a.Key)
	if err != nil {
		return nil, err
	}
	taskCert, err := s.Authority.Certify(session.Identity{Role: session.Task, Name: a.Name}, a.TaskKey)
	if err != nil {
		return nil, err
	} else if s.Group.Greeting().Member(a.Name) != nil {
		return nil, nameInUse(a.Name, "gf meta rm")
	}
	err = c.roster.Enrol(&wire.Node{Name: a.Name, Serial: id.Serial, Address: a.Address, Site: a.Site, Host: a.Host})
	if wire.IsKind(err, wire.Fault_EXISTS) {
		return nil, nameInUse(a.Name, "gf node rm")
	} else if err != nil {
		return nil, err
	}
	return &wire.Enrolment{Cert: cert, TaskCert: taskCert, GossipKey: s.GossipKey}, nil
}

func (s *Server) enrolMeta(c *caller, a *wire.Applicant) (*wire.Enrolment, error) {
	group, name := s.Group.Greeting(), a.Name
	// One that is joining at the same address is this one, whose first reply was lost.
	taken := func(name string) bool {
		_, noNode := c.roster.Known(name)
		member := group.Member(name)
		return noNode == nil || member != nil && (!member.Joining || member.Address != a.Address)
	}
	for number := 1; a.Name == "" && (name == "" || taken(name)); number++ {
		name = wire.MetaNamePrefix + strconv.Itoa(number)
	}
	switch known := group.Member(name) != nil; {
	case taken(name) && known:
		return nil, nameInUse(name, "gf meta rm")
	case taken(name):
		return nil, nameInUse(name, "gf node rm")
	case !known && len(group.Members) >= wire.MaxMetas:
		return nil, wire.Faultf(wire.Fault_LIMIT, "a cluster can have at most %d metadata servers", wire.MaxMetas)
	}
	cert, err := s.Authority.Certify(session.Identity{Role: session.Meta, Name: name, Serial: s.Credentials.Self.Serial}, a.Key)
	if err != nil {
		return nil, err
	} else if err := s.Group.Expect(name, a.Address); err != nil {
		return nil, err
	}
	return &wire.Enrolment{Cert: cert, GossipKey: s.GossipKey, CaKey: s.Authority.KeyPair().Key, Owner: s.Owner}, nil
}

// TakeSeat implements wire.MetaGroupServer.
func (s *Server) TakeSeat(ctx context.Context, request *wire.Member) (*wire.Greeting, error) {
	c := callerOf(ctx)
	switch member := s.Group.Greeting().Member(c.id.Name); {
	case member == nil || c.id.Serial != s.Credentials.Self.Serial:
		return nil, wire.Faultf(wire.Fault_DENIED, "%s is not in the group of metadata servers; delete its directory, and join anew", c.id.Name)
	// From elsewhere, it may be an earlier server of that name, with the votes of that one.
	case member.Address != request.Address && c.id.Name != s.Credentials.Self.Name:
		return nil, wire.Faultf(wire.Fault_DENIED, "the group knows %s at %s, not %s; to move it, run \"gf meta rm %[1]s\", and join anew", c.id.Name, member.Address, request.Address)
	case member.Address == request.Address && !member.Joining:
		return s.Group.Greeting(), nil
	}
	if err := s.Group.Add(ctx, c.id.Name, request.Address); err != nil {
		return nil, err
	}
	return s.announceMembers(c.term), nil
}
