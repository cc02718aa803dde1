package fsnode

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"gridfield/fsnode/store"
	"gridfield/internal/blocks"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func issue(t *testing.T, ca *session.Authority, role session.Role, name string) *session.Credentials {
	profile, err := ca.Issue(session.Identity{Role: role, Name: name}, []string{"unused"})
	must(t, err)
	creds, err := profile.Credentials()
	must(t, err)
	return creds
}

func listen(t *testing.T, creds *session.Credentials, handler session.Handler) string {
	server, err := creds.Listen(t.Context(), "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { server.Close() })
	go server.Serve(map[session.Protocol]session.Handler{session.Fragments: handler})
	return server.Addr().String()
}

// rig is three nodes, and a user with a fragment to write to them.
type rig struct {
	ca       *session.Authority
	peers    []*wire.Peer
	stores   []*store.Store
	client   *transfer.Client
	data     []byte
	fragment *wire.Fragment
	lease    *wire.SignedGrant
}

func newRig(t *testing.T) *rig {
	ca, err := session.NewAuthority()
	must(t, err)
	r := &rig{ca: ca, client: transfer.NewClient(issue(t, ca, session.User, "ann")), data: make([]byte, 2*blocks.Size+5)}
	t.Cleanup(r.client.Close)
	_, _ = rand.NewChaCha8([32]byte{}).Read(r.data)
	digest := blocks.NewDigest()
	must(t, r.source(digest.Add))
	r.fragment = digest.Fragment(bytes.Repeat([]byte{1}, wire.IDSize))
	r.lease = r.sign(t, "ann", &wire.Grant{Lease: wire.LeaseOf(r.fragment.Id)})
	for id := range uint32(3) {
		creds := issue(t, ca, session.Node, "n"+strconv.Itoa(int(id)))
		s, err := store.Open(t.TempDir())
		must(t, err)
		server := &Server{Store: s, Credentials: creds, Peers: transfer.NewClient(creds), Scratch: t.TempDir()}
		t.Cleanup(server.Peers.Close)
		r.peers = append(r.peers, &wire.Peer{Id: id, Name: creds.Self.Name, Address: listen(t, creds, server.Serve)})
		r.stores, r.fragment.Nodes = append(r.stores, s), append(r.fragment.Nodes, id)
	}
	return r
}

func (r *rig) source(sink blocks.Sink) error { return blocks.Each(bytes.NewReader(r.data), sink) }

func (r *rig) sign(t *testing.T, user string, grant *wire.Grant) *wire.SignedGrant {
	signed, err := r.ca.Sign(session.Identity{Role: session.User, Name: user}, grant)
	must(t, err)
	return signed
}

func (r *rig) write(t *testing.T, grant *wire.SignedGrant) error {
	return r.client.Write(t.Context(), r.peers, grant, r.fragment.Id, r.source)
}

func (r *rig) read(t *testing.T, grant *wire.SignedGrant) ([]byte, error) {
	var got bytes.Buffer
	err := r.client.Read(t.Context(), &wire.Page{Peers: r.peers, Grant: grant}, r.fragment, blocks.To(&got))
	return got.Bytes(), err
}

func TestChainStoresEveryCopyOnce(t *testing.T) {
	r := newRig(t)
	must(t, r.write(t, r.lease))
	want := r.data
	r.data = []byte("other")
	if err := r.write(t, r.lease); !wire.IsKind(err, wire.Fault_EXISTS) {
		t.Errorf("a second write gave %v", err)
	}
	for i, s := range r.stores {
		if got, err := os.ReadFile(s.Path(r.fragment.Id)); !bytes.Equal(got, want) {
			t.Errorf("node %d has other bytes: %v", i, err)
		}
	}
}

func TestChainBlamesTheNodeThatFailed(t *testing.T) {
	r := newRig(t)
	r.peers[2].Address = listen(t, issue(t, r.ca, session.Node, "n2"), func(conn *session.Conn) { conn.Close() })
	if err := r.write(t, r.lease); transfer.AtFault(err) != "n2" {
		t.Errorf("got %v", err)
	}
}

func TestFailedSourceLeavesNoReplica(t *testing.T) {
	r, broken := newRig(t), errors.New("broken")
	err := r.client.Write(t.Context(), r.peers, r.lease, r.fragment.Id, func(sink blocks.Sink) error {
		return errors.Join(sink(r.data[:blocks.Size], blocks.CRC(r.data[:blocks.Size])), broken)
	})
	if !errors.Is(err, broken) || transfer.AtFault(err) != "" {
		t.Errorf("got %v", err)
	}
	// A replica that was kept would refuse this.
	must(t, r.write(t, r.lease))
}

func TestGrantsAreEnforced(t *testing.T) {
	r := newRig(t)
	// In a chain, a later node's refusal would hide the first one's consent.
	r.peers = r.peers[:1]
	must(t, r.write(t, r.lease))
	listed := [][]byte{r.fragment.Id}
	for name, grant := range map[string]*wire.SignedGrant{
		"none":           nil,
		"read":           r.sign(t, "ann", &wire.Grant{Fragments: listed}),
		"other fragment": r.sign(t, "ann", &wire.Grant{Fragments: [][]byte{make([]byte, wire.IDSize)}}),
		"other lease":    r.sign(t, "ann", &wire.Grant{Lease: make([]byte, wire.LeaseIDSize)}),
		"other user":     r.sign(t, "bob", &wire.Grant{Fragments: listed, Lease: wire.LeaseOf(r.fragment.Id)}),
	} {
		if err := r.write(t, grant); !wire.IsKind(err, wire.Fault_DENIED) {
			t.Errorf("%s: a write gave %v", name, err)
		}
		got, err := r.read(t, grant)
		if name == "read" && !bytes.Equal(got, r.data) || name != "read" && (len(got) > 0 || !wire.IsKind(err, wire.Fault_DENIED)) {
			t.Errorf("%s: a read gave %d bytes and %v", name, len(got), err)
		}
	}
}

func TestReadCarriesOnFromAnotherReplica(t *testing.T) {
	r := newRig(t)
	must(t, r.write(t, r.lease))
	for i, s := range r.stores {
		if got, err := r.read(t, r.lease); err != nil || !bytes.Equal(got, r.data) {
			t.Errorf("with %d bad replicas: %d bytes, %v", i, len(got), err)
		}
		bad := bytes.Clone(r.data)
		bad[blocks.Size]++
		must(t, os.Remove(s.Path(r.fragment.Id)))
		must(t, os.WriteFile(s.Path(r.fragment.Id), bad, 0o600))
	}
	if got, err := r.read(t, r.lease); !wire.IsKind(err, wire.Fault_CORRUPT) || !bytes.HasPrefix(r.data, got) {
		t.Errorf("with no good replica: %d bytes, %v", len(got), err)
	}
}

func TestCopyReturnsTheRange(t *testing.T) {
	r := newRig(t)
	must(t, r.write(t, r.lease))
	edges := []int64{0, 1, blocks.Size - 1, blocks.Size, blocks.Size + 1, 2 * blocks.Size, r.fragment.Size}
	for i, from := range edges {
		for _, to := range edges[i:] {
			var got bytes.Buffer
			if err := r.client.Copy(t.Context(), &got, &wire.Page{Peers: r.peers, Grant: r.lease}, r.fragment, from, to); err != nil || !bytes.Equal(got.Bytes(), r.data[from:to]) {
				t.Errorf("%d to %d: %d bytes, %v", from, to, got.Len(), err)
			}
		}
	}
}

func TestBatch(t *testing.T) {
	r := newRig(t)
	contents := [][]byte{[]byte("a"), r.data, r.data[:blocks.Size]}
	var batch []*wire.Fragment
	for _, data := range contents {
		digest := blocks.NewDigest()
		must(t, blocks.Each(bytes.NewReader(data), digest.Add))
		fragment := digest.Fragment(wire.NewID(wire.LeaseOf(r.fragment.Id)))
		fragment.Nodes, batch = []uint32{2}, append(batch, fragment)
	}
	write := func(fragments []*wire.Fragment, contents ...[]byte) error {
		return r.client.Relay(t.Context(), r.peers, &wire.FragmentRequest{Grant: r.lease, Batch: fragments}, func(sink blocks.Sink) (err error) {
			for _, data := range contents {
				err = errors.Join(err, blocks.Each(bytes.NewReader(data), sink))
			}
			return err
		})
	}
	foreign := &wire.Fragment{Id: make([]byte, wire.IDSize), Size: 1}
	if err := write([]*wire.Fragment{batch[0], foreign}, contents[0], contents[0]); !wire.IsKind(err, wire.Fault_DENIED) {
		t.Errorf("a batch that strays from its lease gave %v", err)
	}
	if err := write([]*wire.Fragment{{Id: r.fragment.Id, Size: 1}}); !wire.IsKind(err, wire.Fault_INVALID) {
		t.Errorf("a batch that was cut short gave %v", err)
	}
	must(t, write(batch, contents...))
	must(t, os.Remove(r.stores[2].Path(batch[2].Id)))
	var got [][]byte
	left := r.client.ReadBatch(t.Context(), &wire.Page{Peers: r.peers, Grant: r.lease}, batch, func(_ int, data []byte) { got = append(got, bytes.Clone(data)) })
	if !slices.EqualFunc(got, contents[:2], bytes.Equal) || !slices.Equal(left, []int{2}) {
		t.Errorf("%d fragments came, and %v were left", len(got), left)
	}
}

// The grant for an empty file lists a fragment with no ID.
func TestRequestForNoFragmentIsRefused(t *testing.T) {
	r := newRig(t)
	pool := issue(t, r.ca, session.User, "ann").NewPool(session.Fragments)
	defer pool.Close()
	request := &wire.FragmentRequest{Grant: r.sign(t, "ann", &wire.Grant{Fragments: [][]byte{nil}})}
	if err := transfer.Download(t.Context(), pool, r.peers[0], request, blocks.To(&bytes.Buffer{})); !wire.IsKind(err, wire.Fault_DENIED) {
		t.Errorf("got %v", err)
	}
}
