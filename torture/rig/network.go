package rig

import (
	"fmt"
	"os/exec"
	"strings"
	"sync"
)

// Clients is the end of a link that stands for the test's own process.
const Clients = "clients"

// Link is one direction between two daemons, or between a daemon and Clients.
type Link struct{ From, To string }

// Both returns the links in both directions between one party and each of the others.
func Both(party string, others ...string) (links []Link) {
	for _, other := range others {
		if other != party {
			links = append(links, Link{party, other}, Link{other, party})
		}
	}
	return links
}

// Network drops packets silently. Everything shares one loopback, so a connection is marked with
// the group of the process that opened it, and its other end is known by its port.
type Network struct {
	daemons []*Daemon
	mu      sync.Mutex
	cuts    map[Link]int
}

const clientsMark = 1

func (n *Network) install() error {
	var script strings.Builder
	script.WriteString("add table ip rig\n" +
		"add chain ip rig marks { type filter hook output priority 0; }\n" +
		"add chain ip rig cuts { type filter hook input priority 0; }\n")
	fmt.Fprintf(&script, "add rule ip rig marks ct state new meta skgid 0 ct mark set %d\n", clientsMark)
	for _, d := range n.daemons {
		fmt.Fprintf(&script, "add rule ip rig marks ct state new meta skgid %d ct mark set %[1]d\n", d.group())
	}
	return nft(script.String())
}

// Cut drops every packet that travels along the links, whichever end opened its connection.
func (n *Network) Cut(links ...Link) (Undo, error) {
	return func() error { return n.change(links, -1) }, n.change(links, 1)
}

func (n *Network) change(links []Link, by int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, link := range links {
		if n.cuts[link] += by; n.cuts[link] == 0 {
			delete(n.cuts, link)
		}
	}
	var script strings.Builder
	script.WriteString("flush chain ip rig cuts\n")
	drop := func(direction, opener, port, listener string) {
		if d := n.daemon(listener); d != nil {
			fmt.Fprintf(&script, "add rule ip rig cuts ct direction %s ct mark %d meta l4proto { tcp, udp } th %s { %d, %d } drop\n",
				direction, n.mark(opener), port, d.Address.Port(), d.GossipAddress.Port())
		}
	}
	for link := range n.cuts {
		drop("original", link.From, "dport", link.To)
		drop("reply", link.To, "sport", link.From)
	}
	return nft(script.String())
}

func (n *Network) daemon(name string) *Daemon {
	for _, d := range n.daemons {
		if d.Name == name {
			return d
		}
	}
	return nil
}

func (n *Network) mark(party string) uint32 {
	if party == Clients {
		return clientsMark
	}
	return n.daemon(party).group()
}

// nft applies a script as one transaction.
func nft(script string) error {
	command := exec.Command("nft", "-f", "-")
	command.Stdin = strings.NewReader(script)
	if out, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("nft: %w: %s", err, out)
	}
	return nil
}
