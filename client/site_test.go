package client

import (
	"net/netip"
	"testing"

	"gridfield/internal/wire"
)

func TestNearestNodeSharesTheLongestPrefix(t *testing.T) {
	nodes := []*wire.Peer{{Address: "a.example:1"}, {Address: "10.1.0.7:1"}, {Address: "10.2.0.7:1"}, {Address: "[fd00::7]:1"}}
	for own, want := range map[string]int{"10.1.3.3": 1, "10.2.0.7": 2, "fd00::1": 3} {
		if got := nearest(nodes, []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr(own)}); got != nodes[want] {
			t.Errorf("nearest to %s is %s", own, got.Address)
		}
	}
}
