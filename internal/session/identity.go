// Package session is how Gridfield's processes trust each other: the cluster's CA, profiles,
// mutual TLS connections and their pools, and signed grants.
package session

import (
	"crypto/x509"
	"strings"
)

// Role is what a certificate lets its holder be.
type Role string

// The roles. A task's certificate gives no rights without the token of a running attempt.
const (
	Meta Role = "meta"
	Node Role = "node"
	User Role = "user"
	Task Role = "task"
)

// joinPrefix and a daemon's role make the role of a token for such daemons.
const joinPrefix Role = "join-"

// Identity is who is at one end of a connection.
type Identity struct {
	Role Role
	Name string
	// Serial tells apart the profiles that one user or node has had, so that each can be revoked.
	Serial string
}

// AnyMeta is whichever metadata server answers, and AnyNode whichever node holds a grant.
var (
	AnyMeta = Identity{Role: Meta}
	AnyNode = Identity{Role: Node}
)

func (id Identity) String() string {
	return strings.TrimSuffix(string(id.Role)+":"+id.Name+"#"+id.Serial, "#")
}

// IsDaemon reports whether the identity serves connections.
func (id Identity) IsDaemon() bool { return id.Role == Meta || id.Role == Node }

// Enrols returns the role of the daemons that a token is for, and nothing for any other identity.
func (id Identity) Enrols() Role {
	if id.Role == joinPrefix+Meta || id.Role == joinPrefix+Node {
		return id.Role[len(joinPrefix):]
	}
	return ""
}

// serverName is the name that a dialer expects in the daemon's certificate. It is never looked up.
func (id Identity) serverName() string {
	if id.Role == Meta {
		return "meta.gridfield"
	} else if id.Enrols() != "" {
		return "join.gridfield"
	}
	return strings.ToLower(id.Name) + ".node.gridfield"
}

func identityOf(cert *x509.Certificate) Identity {
	subject := cert.Subject
	return Identity{Role: Role(strings.Join(subject.OrganizationalUnit, ",")), Name: subject.CommonName, Serial: subject.SerialNumber}
}
