package torture

import (
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"gridfield/client"
	"gridfield/torture/rig"
)

// A cut that dropped nothing would let every other test pass.
func TestCutDropsOneWayOnly(t *testing.T) {
	play(t, 1, 1, func(s *scene) {
		node := s.Nodes[0]
		s.must(node.Kill())
		standIn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(node.GossipAddress))
		s.check(err)
		caller, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		s.check(err)
		arrives := func(from, to *net.UDPConn) bool {
			_, err := from.WriteTo([]byte("?"), to.LocalAddr())
			s.check(err)
			s.check(to.SetReadDeadline(time.Now().Add(200 * time.Millisecond)))
			for {
				// The metadata server is probing the same port.
				if _, sender, err := to.ReadFrom(make([]byte, 1)); err != nil || sender.String() == from.LocalAddr().String() {
					return err == nil
				}
			}
		}
		there, back := rig.Link{From: rig.Clients, To: node.Name}, rig.Link{From: node.Name, To: rig.Clients}
		for _, cut := range []rig.Link{{From: "m1", To: node.Name}, there, back} {
			undo := s.must(s.Network.Cut(cut))
			if went, came := arrives(caller, standIn), arrives(standIn, caller); went == (cut == there) || came == (cut == back) {
				t.Errorf("with %v cut, a packet went: %v, and one came back: %v", cut, went, came)
			}
			s.check(undo())
		}
	})
}

func TestClientNamesTheLeaderThatItIsCutFrom(t *testing.T) {
	play(t, 3, 1, func(s *scene) {
		status, err := rig.Query[client.Status](t.Context(), s.Cluster, "status")
		s.check(err)
		s.must(s.Network.Cut(rig.Both(status.Leader, rig.Clients)...))
		if _, err := s.client.Stat(t.Context(), "/"); !errors.Is(err, client.ErrNoServer) || !strings.Contains(err.Error(), status.Leader) {
			t.Fatalf("got %v, which should name %s", err, status.Leader)
		}
	})
}
