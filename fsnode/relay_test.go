package fsnode

import (
	"bytes"
	"os"
	"testing"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/blocks"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// relayRig has the fragment on n0, in one site. n1 is the relay of another, from which a node reads.
type relayRig struct {
	*rig
	t      *testing.T
	reader *transfer.Client
}

func newRelayRig(t *testing.T) *relayRig {
	r := &relayRig{rig: newRig(t), t: t}
	must(t, r.client.Write(t.Context(), r.peers[:1], r.lease, r.fragment.Id, r.source))
	r.fragment.Nodes, r.peers[0].Site, r.peers[1].Site = []uint32{0}, "a", "b"
	r.reader = transfer.NewClient(issue(t, r.ca, session.Node, "reader"))
	r.reader.Site = "b"
	t.Cleanup(r.reader.Close)
	return r
}

// newPage is what a job's launch has.
func (r *relayRig) newPage() *wire.Page {
	grant, err := r.ca.Sign(session.AnyNode, &wire.Grant{Fragments: [][]byte{r.fragment.Id}})
	must(r.t, err)
	return &wire.Page{Peers: r.peers[:1], Relays: r.peers[1:2], Grant: grant}
}

func (r *relayRig) reads(page *wire.Page, from int64) bool {
	var got bytes.Buffer
	err := r.reader.Copy(r.t.Context(), &got, page, r.fragment, from, r.fragment.Size)
	if err == nil && !bytes.Equal(got.Bytes(), r.data[from:]) {
		r.t.Fatal("a read gave wrong bytes")
	}
	return err == nil
}

func TestRelayFetchesOncePerGrant(t *testing.T) {
	r := newRelayRig(t)
	page := r.newPage()
	if !r.reads(page, 0) {
		t.Fatal("the first read failed")
	}
	must(t, os.Remove(r.stores[0].Path(r.fragment.Id)))
	if !r.reads(page, blocks.Size+1) {
		t.Error("the second read needed the holder")
	}
	if r.reads(r.newPage(), 0) {
		t.Error("another job was given the first one's copy")
	}
}

func TestReaderGoesRoundARelayThatDies(t *testing.T) {
	r := newRelayRig(t)
	r.peers[1].Address = listen(t, issue(t, r.ca, session.Node, "n1"), func(conn *session.Conn) {
		defer conn.Close()
		if session.ReadMessage(conn, &wire.FragmentRequest{}, 1<<16) == nil {
			_ = transfer.SendBlock(conn, r.data[:blocks.Size], blocks.CRC(r.data[:blocks.Size]))
		}
	})
	if !r.reads(r.newPage(), 0) {
		t.Error("the read did not go on from the holder")
	}
}

func TestRelayRefusals(t *testing.T) {
	r := newRelayRig(t)
	other := proto.CloneOf(r.fragment)
	other.Checksum++
	for name, c := range map[string]struct {
		role    session.Role
		request *wire.FragmentRequest
		want    wire.Fault_Kind
	}{
		"a user":         {session.User, &wire.FragmentRequest{Grant: r.lease, Fragment: r.fragment}, wire.Fault_DENIED},
		"no grant":       {session.Node, &wire.FragmentRequest{Fragment: r.fragment}, wire.Fault_DENIED},
		"a bad offset":   {session.Node, &wire.FragmentRequest{Grant: r.newPage().Grant, Fragment: r.fragment, Offset: -blocks.Size}, wire.Fault_INVALID},
		"a bad checksum": {session.Node, &wire.FragmentRequest{Grant: r.newPage().Grant, Fragment: other}, wire.Fault_CORRUPT},
	} {
		pool := issue(t, r.ca, c.role, "ann").NewPool(session.Fragments)
		c.request.Holders = r.peers[:1]
		if err := transfer.Download(t.Context(), pool, r.peers[1], c.request, blocks.Discard); !wire.IsKind(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		pool.Close()
	}
}

func TestReadPrefersTheSite(t *testing.T) {
	r := newRig(t)
	must(t, r.write(t, r.lease))
	r.client.Site, r.peers[2].Site = "b", "b"
	r.peers[0].Address = listen(t, issue(t, r.ca, session.Node, "n0"), func(conn *session.Conn) {
		t.Error("a holder in another site was asked first")
		conn.Close()
	})
	_, err := r.read(t, r.lease)
	must(t, err)
}
