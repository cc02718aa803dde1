package rig

import (
	"os"
	"strings"
	"testing"
)

// Hosts that shared more than they should would let other tests pass.
func TestHostsShareOnlyTheBridgeAndMnt(t *testing.T) {
	lan := LANFor(t, LANOptions{Hosts: []string{"a"}, Bare: []string{"b"}, Rate: "1gbit"}, "gf")
	a, b := lan.Host("a"), lan.Host("b")
	expect := func(h *Host, user, script, want string) {
		t.Helper()
		if got, err := h.Shell(user, script); err != nil || strings.Join(strings.Fields(got), " ") != want {
			t.Errorf("%s: got %q, %v; want %q", script, got, err, want)
		}
	}
	expect(a, Alice, "uname -n; id -un; pwd; command -v gf; touch own /tmp/own /var/tmp/own /mnt/ours", "a alice /home/alice /usr/local/bin/gf")
	expect(b, Root, "find /home /tmp /var/tmp /mnt /usr/local/bin -type f", "/mnt/ours")
	expect(b, Bob, "ip -o link | wc -l; ip route show default; ip -6 route show default", "2")
	for _, address := range []string{"a", a.IPv4.String(), a.IPv6.String()} {
		expect(b, Bob, "LC_ALL=C bash -c ': </dev/tcp/"+address+"/9' 2>&1 | grep -om1 refused", "refused")
	}
	if _, err := os.Stat(a.Path("/home/alice/own")); err != nil {
		t.Error(err)
	}
	if sent, err := lan.SentBytes(); sent == 0 {
		t.Errorf("no bytes were counted: %v", err)
	}
	if len(a.Processes("cat")) != 1 {
		t.Errorf("a host should see its own first process, and no other's: %v", a.Processes("cat"))
	}
}
