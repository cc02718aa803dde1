package replica

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gridfield/internal/wire"
)

func TestNarrowLeavesEachNamedSiteAChoice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ring []*wire.Peer
		bySite := map[string][]*wire.Peer{}
		for i, site := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "a", "b", "c"}), 1, 80).Draw(t, "sites") {
			ring = append(ring, &wire.Peer{Id: uint32(i + 1), Site: site})
			bySite[site] = append(bySite[site], ring[i])
		}
		const size = 8
		start := rapid.Uint64().Draw(t, "start")
		rule := &wire.Rule{Copies: 2, Sites: []*wire.SiteCopies{{Site: "b", Copies: 1}, {Site: "c", Copies: 1}}}
		narrow := Narrow(ring, start, bySite, rule, size)
		distinct := len(slices.Compact(slices.Sorted(slices.Values(idsOf(narrow)))))
		if narrow[0] != ring[start%uint64(len(ring))] || distinct != len(narrow) || distinct < min(size, len(ring)) || distinct > 2*size {
			t.Fatalf("from %d of %d nodes: %v", start, len(ring), idsOf(narrow))
		}
		for _, s := range rule.Sites {
			if got := countIn(s.Site, narrow); got < min(size/2, len(bySite[s.Site])) {
				t.Fatalf("site %s has %d of its %d nodes", s.Site, got, len(bySite[s.Site]))
			}
		}
	})
}
