package fsnode

import (
	"bytes"
	"os"
	"testing"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

func TestAReplicaIsLentOnlyUnderAGrant(t *testing.T) {
	r := newRig(t)
	r.data = bytes.Repeat(r.data, 3)
	digest := blocks.NewDigest()
	must(t, r.source(digest.Add))
	nodes := r.fragment.Nodes
	r.fragment = digest.Fragment(r.fragment.Id)
	r.fragment.Nodes = nodes
	must(t, r.write(t, r.lease))
	page := &wire.Page{Peers: r.peers, Grant: r.lease}
	if r.client.Borrow(t.Context(), page, r.fragment) != nil {
		t.Fatal("a node on another host was asked")
	}

	for _, peer := range r.peers {
		peer.Host, _ = os.Hostname()
	}
	replica := r.client.Borrow(t.Context(), page, r.fragment)
	if replica == nil {
		t.Fatal("nothing was lent")
	}
	defer replica.Close()
	got := make([]byte, len(r.data))
	if must(t, replica.ReadBlocks(got, 0)); !bytes.Equal(got, r.data) {
		t.Error("it has other bytes")
	}
	page.Grant = r.sign(t, "ann", &wire.Grant{Fragments: [][]byte{bytes.Repeat([]byte{2}, wire.IDSize)}})
	if r.client.Borrow(t.Context(), page, r.fragment) != nil {
		t.Error("it was lent under a grant for another")
	}
}
