package session

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

var ann, bob, node = Identity{Role: User, Name: "ann"}, Identity{Role: User, Name: "bob"}, Identity{Role: Node, Name: "n1"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCA(t *testing.T) *Authority {
	ca, err := NewAuthority()
	must(t, err)
	return ca
}

// issue returns credentials from one CA that trust another.
func issue(t *testing.T, from, trusted *Authority, id Identity) *Credentials {
	profile, err := from.Issue(id, []string{"unused"})
	must(t, err)
	profile.CA = trusted.KeyPair().Cert
	creds, err := profile.Credentials()
	must(t, err)
	return creds
}

// answer answers each message with the name of its sender.
func answer(conn *Conn) {
	defer conn.Close()
	for ReadMessage(conn, &wire.Peer{}, 99) == nil {
		_ = conn.SendMessage(&wire.Peer{Name: conn.Peer.String()})
	}
}

func greeter(t *testing.T, creds *Credentials) *Server {
	server, err := creds.Listen(t.Context(), "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { server.Close() })
	go server.Serve(map[Protocol]Handler{Fragments: answer})
	return server
}

func greet(conn *Conn) (string, error) {
	var answer wire.Peer
	err := conn.SendMessage(&wire.Peer{})
	if err == nil {
		err = ReadMessage(conn, &answer, 99)
	}
	return answer.Name, err
}

func TestBothEndsProveWhoTheyAre(t *testing.T) {
	ca, foreign := newCA(t), newCA(t)
	user, server := issue(t, ca, ca, ann), issue(t, ca, ca, node)
	for name, c := range map[string]struct {
		client, server *Credentials
		want           Identity
	}{
		"genuine":        {user, server, node},
		"foreign client": {issue(t, foreign, ca, ann), server, node},
		"foreign server": {user, issue(t, foreign, ca, node), node},
		"other node":     {user, server, Identity{Role: Node, Name: "n2"}},
		"node as meta":   {user, issue(t, ca, ca, Identity{Role: Node, Name: "meta"}), AnyMeta},
		"user as node":   {user, issue(t, ca, ca, Identity{Role: User, Name: "n1"}), node},
	} {
		var seen string
		conn, err := c.client.Dial(t.Context(), greeter(t, c.server).Addr().String(), c.want, Fragments)
		if err == nil {
			seen, err = greet(conn)
			conn.Close()
		}
		if name == "genuine" && seen != "user:ann" || name != "genuine" && (err == nil || Unreachable(err).Kind != wire.Fault_DENIED) {
			t.Errorf("%s: seen as %q, %v", name, seen, err)
		}
	}
}

func TestPoolKeepsOnlySoundConnections(t *testing.T) {
	ca := newCA(t)
	creds := issue(t, ca, ca, node)
	server, pool := greeter(t, creds), creds.NewPool(Fragments)
	defer pool.Close()
	for i, failure := range []error{nil, nil, io.ErrNoProgress, nil} {
		err := pool.Use(t.Context(), &wire.Peer{Name: node.Name, Address: server.Addr().String()}, func(conn *Conn) error {
			_, err := greet(conn)
			must(t, err)
			return failure
		})
		if (err == nil) != (failure == nil) || server.Handshakes() != uint64(1+i/3) {
			t.Errorf("use %d: %d handshakes, %v", i, server.Handshakes(), err)
		}
	}
}

func TestVerify(t *testing.T) {
	ca, now := newCA(t), time.Now()
	creds := issue(t, ca, ca, node)
	sign := func(by *Authority, holder Identity, lease []byte) *wire.SignedGrant {
		signed, err := by.Sign(holder, &wire.Grant{Job: 7, Lease: lease})
		must(t, err)
		return signed
	}
	read, write, forNodes := sign(ca, ann, nil), sign(ca, ann, []byte("lease")), sign(ca, AnyNode, nil)
	for i, c := range []struct {
		grant   *wire.SignedGrant
		peer    Identity
		age     time.Duration
		refusal string
	}{
		{read, ann, GrantRenewal, ""}, {write, node, 0, ""}, {forNodes, node, 0, ""},
		{read, ann, grantLife + time.Hour, "expired"},
		{read, bob, 0, "is for"}, {write, bob, 0, "is for"}, {read, node, 0, "is for"}, {forNodes, ann, 0, "is for"},
		{read, Identity{Role: Task, Name: "ann"}, 0, "is for"},
		{nil, ann, 0, "not signed"}, {sign(newCA(t), ann, nil), ann, 0, "not signed"},
		{&wire.SignedGrant{Grant: write.Grant, Signature: read.Signature}, ann, 0, "not signed"},
	} {
		grant, err := creds.Verify(c.grant, c.peer, now.Add(c.age))
		refused := wire.IsKind(err, wire.Fault_DENIED) && strings.Contains(err.Error(), c.refusal)
		if c.refusal == "" && grant.GetJob() != 7 || c.refusal != "" && !refused {
			t.Errorf("case %d: got %v, %v; want %q", i, grant, err, c.refusal)
		}
	}
}

func TestTokenIsForOneAttemptOnOneNode(t *testing.T) {
	ca, attempt := newCA(t), wire.AttemptKey{Job: 1, Index: 2, Attempt: 3}
	token := ca.TaskToken(attempt, "n1")
	restarted, err := LoadAuthority(ca.KeyPair())
	must(t, err)
	if got, ok := restarted.CheckToken(token, "n1"); !ok || got != attempt {
		t.Errorf("got %v, %v", got, ok)
	}
	for _, bad := range []string{"", "1-2-3-", "2" + token[1:], "0" + token, token + "0", ca.TaskToken(attempt, "n2"), newCA(t).TaskToken(attempt, "n1")} {
		if _, ok := ca.CheckToken(bad, "n1"); ok {
			t.Errorf("took %q", bad)
		}
	}
}

func FuzzReadMessage(f *testing.F) {
	for _, seed := range []string{
		"", "\x00\x00", "\x00\x00\x00\x00", "\x00\x00\x00\x02\x08\x07next", "\x00\x00\x00\x04\x08\x07", "\x00\x00\x00\x01\xff", "\xff\xff\xff\xffx",
		"\x00\x00\x00\x08\x12\x06abcdef", "\x00\x00\x00\x09\x12\x07abcdefg",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 8
		var got, want wire.Peer
		in := bytes.NewReader(data)
		err := ReadMessage(in, &got, limit)
		size, used := 0, len(data)-in.Len()
		if len(data) >= 4 {
			size = int(binary.BigEndian.Uint32(data))
		}
		var ok bool
		switch {
		case size > limit:
			ok = wire.IsKind(err, wire.Fault_LIMIT) && used == 4
		case 4+size > len(data) || proto.Unmarshal(data[4:4+size], &want) != nil:
			ok = err != nil
		default:
			ok = err == nil && used == 4+size && proto.Equal(&got, &want)
		}
		if !ok {
			t.Errorf("read %v from %d bytes: %v", &got, used, err)
		}
	})
}

func TestRevocationEndsOneProfile(t *testing.T) {
	ca, revocations := newCA(t), NewRevocations()
	revocations.Add(nil)
	server, err := issue(t, ca, ca, node).Listen(t.Context(), "127.0.0.1:0")
	must(t, err)
	defer server.Close()
	go server.Serve(map[Protocol]Handler{Fragments: revocations.Guard(answer)})
	dial := func(serial string) *Conn {
		creds := issue(t, ca, ca, Identity{Role: User, Name: "ann", Serial: serial})
		conn, err := creds.Dial(t.Context(), server.Addr().String(), node, Fragments)
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	open := dial("old")
	seen, err := greet(open)
	must(t, err)
	revocations.Add([]string{seen})
	for want, conns := range map[string][]*Conn{"": {open, dial("old")}, "user:ann#new": {dial("new")}} {
		for _, conn := range conns {
			if got, err := greet(conn); got != want {
				t.Errorf("served as %q, %v; want %q", got, err, want)
			}
		}
	}
}
