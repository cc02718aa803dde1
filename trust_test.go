package gridfield_test

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"

	"gridfield/client"
	"gridfield/internal/daemondir"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

func TestForeignCertificatesAreRefused(t *testing.T) {
	c := newCluster(t, 1)
	own, err := session.ReadProfile(c.profile())
	c.check(err)
	stranger, err := session.NewAuthority()
	c.check(err)
	foreign, err := stranger.Issue(session.Identity{Role: session.User, Name: "root"}, own.Servers)
	c.check(err)
	c.check(daemondir.WriteSecret(c.path("foreign.json"), foreign))
	c.fails(1, []string{"its certificate is not the one this profile trusts", "GF_CONFIG"}, "env", "GF_CONFIG=foreign.json", "gf", "ls")

	foreign.CA = own.CA
	c.check(daemondir.WriteSecret(c.path("unknown.json"), foreign))
	c.fails(125, []string{"it refused this profile's certificate"}, "env", "GF_CONFIG=unknown.json", "gfrun", "true")

	node, err := daemondir.Dir(c.dir + "/n1").Config()
	c.check(err)
	c.check(daemondir.WriteSecret(c.path("node.json"), node.Profile))
	c.fails(125, []string{"node:n1#", "may not make this call"}, "env", "GF_CONFIG=node.json", "gfrun", "true")
}

func TestMalformedMessagesHarmNoDaemon(t *testing.T) {
	c := newCluster(t, 1)
	profile, err := session.ReadProfile(c.profile())
	c.check(err)
	creds, err := profile.Credentials()
	c.check(err)
	node := query[[]client.Node](c, "nodes")[0]
	pids := [2]int{c.pid("m1"), c.pid("n1")}
	for _, garbage := range [][]byte{[]byte("\xff\xff\xff\xff"), []byte("\x00\x00\x00\x03\xff\xff\xff"), make([]byte, 4), []byte("GET / HTTP/1.0\r\n\r\n")} {
		garbage = append(garbage, bytes.Repeat([]byte{0xff}, 64)...)
		for address, peer := range map[string]session.Identity{profile.Servers[0]: session.AnyMeta, node.Address: {Role: session.Node, Name: "n1"}} {
			plain, err := net.Dial("tcp", address)
			c.check(err)
			sendAndHangUp(plain, plain.(*net.TCPConn).CloseWrite, garbage)
			for _, protocol := range []session.Protocol{session.Calls, session.Raft, session.Tree, session.Fragments, session.Stdio} {
				// Each daemon speaks only some of them.
				if conn, err := creds.Dial(t.Context(), address, peer, protocol); err == nil {
					sendAndHangUp(conn, conn.CloseWrite, garbage)
				}
			}
		}
	}

	meta := creds.DialMeta(profile.Servers, "")
	defer meta.Close()
	change := func(op *wire.Op) func() error {
		return func() error {
			refusals, err := meta.Change(t.Context(), &wire.Changes{Ops: []*wire.Op{op}})
			c.check(err)
			return refusals.Faults[0].Err()
		}
	}
	for name, call := range map[string]func() error{
		"stage":     change(&wire.Op{Op: &wire.Op_Stage{}}),
		"remove":    change(&wire.Op{Op: &wire.Op_Remove{Remove: &wire.Remove{Path: []byte("a/../..")}}}),
		"node down": change(&wire.Op{Op: &wire.Op_NodeDown{NodeDown: "n1"}}),
		"locate":    func() error { _, err := meta.Locate(t.Context(), &wire.LocateRequest{}); return meta.Explain(err) },
		"huge": func() error {
			_, err := meta.Stat(t.Context(), &wire.PathRequest{Path: make([]byte, 9<<20)})
			return meta.Explain(err)
		},
		"run": func() error {
			stream, err := meta.DryRun(t.Context(), &wire.RunRequest{})
			if err == nil {
				_, err = stream.Recv()
			}
			return meta.Explain(err)
		},
	} {
		if fault := wire.AsFault(call()); fault == nil || fault.Kind == wire.Fault_INTERNAL || strings.Contains(fault.Message, "\n") {
			t.Errorf("%s: got %v", name, fault)
		}
	}
	c.same(c.run("gfrun", "echo", "well"), "well\n")
	if now := [2]int{c.pid("m1"), c.pid("n1")}; now != pids {
		t.Fatalf("the daemons were %v, and are %v", pids, now)
	}
}

func sendAndHangUp(conn net.Conn, closeWrite func() error, message []byte) {
	defer conn.Close()
	_, _ = conn.Write(message)
	_ = closeWrite()
	_, _ = io.Copy(io.Discard, conn)
}
