package tree

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gridfield/internal/session"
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

func listen(t *testing.T, creds *session.Credentials, protocol session.Protocol, handler session.Handler) string {
	server, err := creds.Listen(t.Context(), "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { server.Close() })
	go server.Serve(map[session.Protocol]session.Handler{protocol: handler})
	return server.Addr().String()
}

// events is a Listener that words what it hears.
type events chan string

func (e events) Attached(n *wire.Node, _ uint64, parent string, _ *wire.Report) {
	e <- n.Name + " under " + parent
}
func (e events) Reported(n *wire.Node, _ uint64, r *wire.Report) {
	e <- fmt.Sprint(n.Name, " says ", r.Jobs)
}
func (e events) Detached(n *wire.Node, _ uint64) { e <- n.Name + " gone" }

func (e events) expect(t *testing.T, want ...string) {
	t.Helper()
	for _, next := range want {
		if got := <-e; got != next {
			t.Fatalf("got %q, want %q", got, next)
		}
	}
}

type rig struct {
	*Root
	ca      *session.Authority
	address string
	heard   events
	nodes   []*testNode
}

type testNode struct {
	*Branch
	ticket *wire.Ticket
	obeyed events
	ended  chan error
}

// newRig builds the first nodes of the tree 0(2(6) 3) 1(4 5).
func newRig(t *testing.T, nodes int) *rig {
	ca, err := session.NewAuthority()
	must(t, err)
	r := &rig{ca: ca, heard: make(events, 100)}
	r.Root = NewRoot(2, r.heard)
	t.Cleanup(r.Close)
	r.address = listen(t, issue(t, ca, session.Meta, "m"), session.Tree, r.Serve)
	for i, parent := range []string{"", "", "0", "0", "1", "1", "2"}[:nodes] {
		r.nodes = append(r.nodes, r.join(t, strconv.Itoa(i), "", parent))
	}
	return r
}

func (r *rig) join(t *testing.T, name, site, parent string) *testNode {
	creds, ready := issue(t, r.ca, session.Node, name), make(chan struct{})
	var n *testNode
	address := listen(t, creds, session.Tree, func(conn *session.Conn) {
		<-ready
		_ = n.Serve(conn)
	})
	ticket, err := r.Admit(t.Context(), &wire.Node{Name: name, Site: site, Address: address})
	must(t, err)
	n = r.connect(t, creds, ticket)
	close(ready)
	r.heard.expect(t, name+" under "+parent)
	n.obeyed.expect(t, "")
	return n
}

func (r *rig) connect(t *testing.T, creds *session.Credentials, ticket *wire.Ticket) *testNode {
	address, want := r.address, session.AnyMeta
	if ticket.Parent != nil {
		address, want = ticket.Parent.Address, session.Identity{Role: session.Node, Name: ticket.Parent.Name}
	}
	conn, err := creds.Dial(t.Context(), address, want, session.Tree)
	must(t, err)
	n := &testNode{ticket: ticket, obeyed: make(events, 100), ended: make(chan error, 1)}
	n.Branch, err = NewBranch(conn, ticket)
	must(t, err)
	t.Cleanup(n.Close)
	must(t, n.Report(&wire.Report{}))
	go func() {
		n.ended <- n.Run(func(orders *wire.Orders, launches []*wire.Launch) {
			var text string
			for _, launch := range launches {
				text += launch.User
			}
			if orders != nil {
				text += fmt.Sprint(orders.EndedJobs)
			}
			n.obeyed <- text
		})
	}()
	return n
}

func (n *testNode) delivery(job uint64, attachments ...*Attachment) Delivery {
	return Delivery{Session: n.session, Orders: &wire.Orders{EndedJobs: []uint64{job}}, Attachments: attachments}
}

func attach(t *testing.T, user string) *Attachment {
	attachment, err := Attach(&wire.Launch{User: user})
	must(t, err)
	return attachment
}

func TestOrdersAndReportsCrossRelaysInOrder(t *testing.T) {
	r := newRig(t, 7)
	ann, bob := attach(t, "ann"), attach(t, "bob")
	var deliveries []Delivery
	for i, n := range r.nodes {
		deliveries = append(deliveries, n.delivery(uint64(i), ann, bob), n.delivery(99))
	}
	r.Send(deliveries...)
	for i, n := range r.nodes {
		n.obeyed.expect(t, "ann", fmt.Sprintf("bob[%d]", i), "[99]")
		must(t, n.Report(&wire.Report{Jobs: []uint64{1}}))
		must(t, n.Report(&wire.Report{Jobs: []uint64{2}}))
		r.heard.expect(t, fmt.Sprint(i, " says [1]"), fmt.Sprint(i, " says [2]"))
	}
}

func TestEachSiteHasItsOwnSubtree(t *testing.T) { newRig(t, 3).join(t, "far", "elsewhere", "") }

func TestDeadRelayEndsOnlyItsSubtree(t *testing.T) {
	r := newRig(t, 7)
	r.nodes[2].Close()
	r.heard.expect(t, "2 gone", "6 gone")
	<-r.nodes[6].Done()
	r.nodes[6] = r.join(t, "6", "", "0")
	for _, n := range slices.Delete(r.nodes, 2, 3) {
		r.Send(n.delivery(1))
		n.obeyed.expect(t, "[1]")
	}
}

func TestEvictedNodeFindsOut(t *testing.T) {
	r := newRig(t, 3)
	r.Evict("2")
	r.heard.expect(t, "0 gone", "2 gone")
	<-r.nodes[2].Done()
}

func TestTicketIsForItsNodeAlone(t *testing.T) {
	r := newRig(t, 0)
	ticket, err := r.Admit(t.Context(), &wire.Node{Name: "0"})
	must(t, err)
	other := r.connect(t, issue(t, r.ca, session.Node, "other"), ticket)
	select {
	case event := <-r.heard:
		t.Fatal(event)
	case <-other.Done():
	}
	r.connect(t, issue(t, r.ca, session.Node, "0"), ticket)
	r.heard.expect(t, "0 under ")
}

func TestRelayCannotTamperWithLetters(t *testing.T) {
	// sealed returns an envelope as the holder of key would make it for the turn of that number.
	sealed := func(key []byte, way direction, turn uint64, letter *wire.Letter) *wire.Envelope {
		c, err := newChannel(key, way)
		must(t, err)
		c.count = turn - 1
		text, err := c.seal(letter)
		must(t, err)
		return &wire.Envelope{Sealed: text}
	}
	r, genuine := newRig(t, 2), attach(t, "ann")
	relay, letter := r.nodes[0], &wire.Letter{Keys: []*wire.AttachmentKey{genuine.key}}
	resealed := sealed(genuine.key.Key, attached, 1, &wire.Letter{}).Sealed
	for name, c := range map[string]struct {
		relaysKey  bool
		way        direction
		turn       uint64
		attachment []byte
	}{
		"genuine": {false, down, 2, genuine.sealed}, "forged": {true, down, 2, genuine.sealed},
		"replayed": {false, down, 1, genuine.sealed}, "early": {false, down, 3, genuine.sealed},
		"reflected": {false, up, 2, genuine.sealed}, "swapped": {false, down, 2, resealed},
	} {
		n := r.join(t, name, "", "0")
		key := n.ticket.Key
		if c.relaysKey {
			key = relay.ticket.Key
		}
		envelope := sealed(key, c.way, c.turn, letter)
		envelope.Route = []uint64{n.session}
		relay.relay([]item{{envelope: envelope, attachments: [][]byte{c.attachment}}})
		select {
		case got := <-n.obeyed:
			if name != "genuine" || got != "ann" {
				t.Errorf("%s: obeyed %q", name, got)
			}
		case err := <-n.ended:
			if name == "genuine" || !strings.Contains(err.Error(), "forged") {
				t.Errorf("%s: %v", name, err)
			}
		}
		n.Close()
		r.heard.expect(t, name+" gone")
	}
}

func TestRelayCannotSpeakForOthers(t *testing.T) {
	r := newRig(t, 3)
	r.nodes[1].Up.put(item{lost: r.nodes[2].session})
	r.heard.expect(t, "1 gone")
	r.nodes[0].Up.put(item{envelope: &wire.Envelope{Session: r.nodes[2].session, Sealed: make([]byte, 32)}})
	r.heard.expect(t, "0 gone", "2 gone")
}

func TestAttachmentCrossesALinkOnce(t *testing.T) {
	shared := [][]byte{[]byte("launch")}
	packet, _ := pack([]item{{envelope: &wire.Envelope{}, attachments: shared}, {envelope: &wire.Envelope{}, attachments: shared}})
	if items, err := unpack(packet); err != nil || len(packet.Attachments) != 1 || string(items[1].attachments[0]) != "launch" {
		t.Errorf("packed %v: %v", packet, err)
	}
	packet.Attachments = nil
	if _, err := unpack(packet); err == nil {
		t.Error("took a packet that lacks its attachment")
	}
}

func TestNodeWaitsForAPlaceUntilAParentAttaches(t *testing.T) {
	r := newRig(t, 0)
	first, err := r.Admit(t.Context(), &wire.Node{Name: "0"})
	must(t, err)
	_, err = r.Admit(t.Context(), &wire.Node{Name: "1"})
	must(t, err)
	ended, end := context.WithCancel(t.Context())
	end()
	if ticket, err := r.Admit(ended, &wire.Node{Name: "impatient"}); err == nil {
		t.Fatalf("got a place under %v, which has not attached", ticket.Parent)
	}
	parents := make(events)
	for _, name := range []string{"2", "3"} {
		go func() {
			ticket, _ := r.Admit(t.Context(), &wire.Node{Name: name})
			parents <- ticket.GetParent().GetName()
		}()
	}
	r.connect(t, issue(t, r.ca, session.Node, "0"), first)
	parents.expect(t, "0", "0")
}
