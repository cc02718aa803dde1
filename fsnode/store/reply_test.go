package store_test

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gridfield/fsnode"
	"gridfield/fsnode/store"
	"gridfield/internal/blocks"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// The server is tested from here because only this package's tests can reach a store's syncs.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func issue(t *testing.T, ca *session.Authority, who session.Identity) *session.Credentials {
	profile, err := ca.Issue(who, []string{"unused"})
	must(t, err)
	creds, err := profile.Credentials()
	must(t, err)
	return creds
}

func serve(t *testing.T, ca *session.Authority, id uint32, sync func() error) *wire.Peer {
	creds := issue(t, ca, session.Identity{Role: session.Node, Name: fmt.Sprint("n", id)})
	s, err := store.Open(t.TempDir())
	must(t, err)
	s.ReplaceSyncs(sync)
	server := &fsnode.Server{Store: s, Credentials: creds, Peers: transfer.NewClient(creds)}
	t.Cleanup(server.Peers.Close)
	listener, err := creds.Listen(t.Context(), "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go listener.Serve(map[session.Protocol]session.Handler{session.Fragments: server.Serve})
	return &wire.Peer{Id: id, Name: creds.Self.Name, Address: listener.Addr().String()}
}

// writeThrough writes one byte to a chain with a node for each of syncs.
func writeThrough(t *testing.T, batch bool, syncs [2]func() error) error {
	ca, err := session.NewAuthority()
	must(t, err)
	user := session.Identity{Role: session.User, Name: "ann"}
	client := transfer.NewClient(issue(t, ca, user))
	defer client.Close()
	fragment := &wire.Fragment{Id: bytes.Repeat([]byte{1}, wire.IDSize), Size: 1}
	grant, err := ca.Sign(user, &wire.Grant{Lease: wire.LeaseOf(fragment.Id)})
	must(t, err)
	chain := []*wire.Peer{serve(t, ca, 0, syncs[0]), serve(t, ca, 1, syncs[1])}
	source := func(sink blocks.Sink) error { return blocks.Each(bytes.NewReader([]byte{7}), sink) }
	if batch {
		return client.Relay(t.Context(), chain, &wire.FragmentRequest{Grant: grant, Batch: []*wire.Fragment{fragment}}, source)
	}
	return client.Write(t.Context(), chain, grant, fragment.Id, source)
}

func TestServerRepliesOnlyAfterEverySync(t *testing.T) {
	for _, c := range []struct {
		batch bool
		sync  int32
	}{{false, 1}, {false, 2}, {true, 1}} {
		for node := range 2 {
			var calls atomic.Int32
			syncs := [2]func() error{func() error { return nil }, func() error { return nil }}
			// A reply that did not wait for this slow sync could not know that it fails.
			syncs[node] = func() error {
				if calls.Add(1) != c.sync {
					return nil
				}
				time.Sleep(20 * time.Millisecond)
				return syscall.EIO
			}
			if err := writeThrough(t, c.batch, syncs); transfer.AtFault(err) != fmt.Sprint("n", node) || calls.Load() != c.sync {
				t.Errorf("%+v failing on node %d: %d syncs, then %v", c, node, calls.Load(), err)
			}
		}
	}
}
