package consensus

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// openMember runs a member until stop is called.
func openMember(t *testing.T, ca *session.Authority, name, dir string, first bool) (g *Group, address string, stop func()) {
	profile, err := ca.Issue(session.Identity{Role: session.Meta, Name: name}, []string{"unused"})
	must(t, err)
	creds, err := profile.Credentials()
	must(t, err)
	server, err := creds.Listen(context.Background(), "127.0.0.1:0")
	must(t, err)
	inbox := session.NewInbox(server.Addr())
	go server.Serve(map[session.Protocol]session.Handler{session.Raft: inbox.Deliver})
	g, err = Open(Config{Storage: Storage{dir, filepath.Join(dir, "log")}, Credentials: creds, Inbox: inbox, Bootstrap: first, Join: !first})
	must(t, err)
	return g, server.Addr().String(), func() { must(t, g.Close(), server.Close()) }
}

func TestMemberBehindASnapshotCatchesUp(t *testing.T) {
	ca, err := session.NewAuthority()
	must(t, err)
	leader, _, stopLeader := openMember(t, ca, "m1", t.TempDir(), true)
	defer stopLeader()
	await(t, "a leader", func() bool { return leader.raft.State() == raft.Leader })
	commit := func(op *wire.Op) {
		_, err := leader.Commit("", op)
		must(t, err)
	}
	has := func(g *Group, path string) bool {
		_, err := state.Read(g.State, func(tx *state.Tx) (*wire.Entry, error) { return tx.As("").Stat(path, false) })
		return err == nil
	}
	dir := t.TempDir()
	late, address, stop := openMember(t, ca, "m2", dir, false)
	must(t, leader.raft.AddNonvoter("m2", raft.ServerAddress(address), 0, 0).Error())
	commit(&wire.Op{Op: &wire.Op_Mkdir{Mkdir: &wire.Mkdir{Path: []byte("/old")}}})
	await(t, "the first entry applied", func() bool { return has(late, "/old") })
	stop()

	commit(&wire.Op{Op: &wire.Op_Rename{Rename: &wire.Rename{From: []byte("/old"), To: []byte("/new")}}})
	options := leader.raft.ReloadableConfig()
	options.TrailingLogs = 0
	must(t, leader.raft.ReloadConfig(options), leader.raft.Snapshot().Error())
	late, address, stop = openMember(t, ca, "m2", dir, false)
	defer stop()
	must(t, leader.Add(t.Context(), "m2", address))
	if !has(late, "/new") || has(late, "/old") {
		t.Fatal("it votes without the snapshot's state")
	}
}

func TestOnlyFreshAnswersOfVotersProveLeadership(t *testing.T) {
	asked := time.Now()
	servers := []raft.Server{{ID: "m1"}, {ID: "m2"}, {ID: "m3"}, {ID: "m4", Suffrage: raft.Nonvoter}}
	for name, test := range map[string]struct {
		from   raft.ServerID
		answer contact
		proves bool
	}{
		"fresh":                    {"m2", contact{sent: asked.Add(1), term: 2}, true},
		"already on its way":       {"m2", contact{sent: asked.Add(-1), term: 2}, false},
		"from another term":        {"m2", contact{sent: asked.Add(1), term: 1}, false},
		"from one who has no vote": {"m4", contact{sent: asked.Add(1), term: 2}, false},
	} {
		g := &Group{self: "m1", contacts: contacts{last: map[raft.ServerID]contact{test.from: test.answer}}}
		if g.hasMajority(servers, asked, 2) != test.proves {
			t.Errorf("an answer that is %s: want %v", name, test.proves)
		}
	}
}
