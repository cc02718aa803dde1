package client

import (
	"cmp"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"gridfield/internal/wire"
)

// keepToOneSite has a cluster of several sites take each shipped file in one sending, as a chain of two copies
// in the given site or else the caller's. The nodes bring it to the other sites, if it is needed there.
func (w *writer) keepToOneSite(site string) {
	targets := w.placement.Targets
	if !slices.ContainsFunc(targets, func(p *wire.Peer) bool { return p.Site != targets[0].Site }) {
		return
	}
	site = cmp.Or(site, os.Getenv("GF_SITE"), nearestSite(targets))
	w.placement.Rule = &wire.Rule{Copies: 2, Sites: []*wire.SiteCopies{{Site: site, Copies: 2}}}
}

func nearestSite(nodes []*wire.Peer) string { return nearest(nodes, ownAddresses()).Site }

var ownAddresses = sync.OnceValue(func() (own []netip.Addr) {
	// Without them, any site will do.
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own
})

// nearest returns the node whose address starts most like one of own.
func nearest(nodes []*wire.Peer, own []netip.Addr) *wire.Peer {
	likeness := func(node *wire.Peer) (bits int) {
		theirs, _ := netip.ParseAddrPort(node.Address)
		for _, ours := range own {
			for netip.PrefixFrom(ours, bits+1).Contains(theirs.Addr()) {
				bits++
			}
		}
		return bits
	}
	return slices.MaxFunc(nodes, func(a, b *wire.Peer) int { return likeness(a) - likeness(b) })
}
