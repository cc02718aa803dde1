package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gridfield/internal/version"
	"gridfield/internal/wire"
)

// explain is offered after every protocol, and has no version. A server that lacks the other picks it, and says what it speaks.
const explain Protocol = "gf-explain"

var protocols = []Protocol{Calls, Raft, Tree, Fragments, Stdio, Notice, Checkup, Restart}

// OwnDialect returns the protocols that this program speaks.
func OwnDialect() *wire.Dialect {
	dialect := &wire.Dialect{Release: version.String()}
	for _, protocol := range protocols {
		dialect.Protocols = append(dialect.Protocols, string(protocol))
	}
	return dialect
}

// Mismatch returns why a program of one dialect cannot work with that of another, or nil. It calls them by the names given.
func Mismatch(oneName string, one *wire.Dialect, otherName string, other *wire.Dialect) error {
	differ := func(verb, ones, others string) error {
		return wire.Faultf(wire.Fault_INVALID, "%s %s %s, and %s %s; install the same release on both", release(oneName, one), verb, ones, release(otherName, other), others)
	}
	for _, protocol := range one.GetProtocols() {
		family, _, _ := strings.Cut(protocol, "/")
		i := slices.IndexFunc(other.GetProtocols(), func(p string) bool { return strings.HasPrefix(p, family+"/") })
		if i >= 0 && !slices.Contains(other.Protocols, protocol) {
			return differ("speaks", protocol, other.Protocols[i])
		}
	}
	if one.GetFormat() != 0 && other.GetFormat() != 0 && one.Format != other.Format {
		return differ("stores metadata in", fmt.Sprint("format ", one.Format), fmt.Sprint("in format ", other.Format))
	}
	return nil
}

func release(name string, dialect *wire.Dialect) string {
	if dialect.GetRelease() == "" || dialect.Release == version.Unknown {
		return name
	}
	return name + " (" + dialect.Release + ")"
}

func (s *Server) tellDialect(conn *Conn) {
	_ = conn.SetWriteDeadline(time.Now().Add(Patience))
	_ = conn.SendMessage(s.Dialect)
	conn.Close()
}

// hearDialect returns why a server did not take a protocol.
func hearDialect(ctx context.Context, conn *Conn, wanted Protocol) error {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var theirs wire.Dialect
	if err := ReadMessage(conn, &theirs, maxGreetingSize); err != nil {
		return err
	}
	own := OwnDialect()
	own.Protocols = []string{string(wanted)}
	if err := Mismatch("this program", own, conn.Peer.Name, &theirs); err != nil {
		return err
	}
	return wire.Faultf(wire.Fault_UNAVAILABLE, "%s does not serve %s", conn.Peer.Name, wanted)
}
