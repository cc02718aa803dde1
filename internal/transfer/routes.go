package transfer

import (
	"slices"
	"time"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

// route is a node to ask for a fragment. A relay has the holders that it is to fetch from.
type route struct {
	*wire.Peer
	holders []*wire.Peer
}

// routes returns the nodes to try: this one, those on its machine, the holders in its site, the site's relay, the other
// holders, and last those that lately failed.
func (c *Client) routes(page *wire.Page, fragment *wire.Fragment) []route {
	holders := Holders(page, fragment)
	site := c.Site
	if site == "" && c.GuessSite != nil && slices.ContainsFunc(holders, func(p *wire.Peer) bool { return p.Site != holders[0].Site }) {
		site = c.GuessSite(holders)
	}
	var here, near, far []route
	for _, node := range holders {
		switch {
		case node.Name == c.Self:
			here = slices.Insert(here, 0, route{Peer: node})
		case node.Host == ownHost() && (node.Site == site || site == ""):
			here = append(here, route{Peer: node})
		case node.Site == site:
			near = append(near, route{Peer: node})
		default:
			far = append(far, route{Peer: node})
		}
	}
	if relay := c.relayFor(page, fragment); relay != nil && far != nil {
		near = append(near, route{relay, holders})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var good, suspect []route
	for _, r := range slices.Concat(here, near, far) {
		if r.Name != c.Self && time.Since(c.failed[r.Name]) < suspicion {
			suspect = append(suspect, r)
		} else {
			good = append(good, r)
		}
	}
	return append(good, suspect...)
}

// relayFor returns the node that every reader in this site picks for the fragment, or nil.
func (c *Client) relayFor(page *wire.Page, fragment *wire.Fragment) *wire.Peer {
	var ours []*wire.Peer
	for _, relay := range page.Relays {
		if relay.Site == c.Site {
			ours = append(ours, relay)
		}
	}
	if ours == nil {
		return nil
	}
	return ours[blocks.CRC(fragment.Id)%uint32(len(ours))]
}
