package cluster

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gridfield/internal/daemondir"
	"gridfield/internal/lazy"
)

var siteAndCount = lazy.Regexp(`^(` + daemondir.SitePattern + `)=([0-9]+)$`)

// ParseSites reads a list such as a=2,b=2, and returns the site of each node, n1 first.
func ParseSites(text string) (sites []string, err error) {
	for item := range strings.SplitSeq(text, ",") {
		match := siteAndCount().FindStringSubmatch(item)
		if match == nil {
			return nil, fmt.Errorf("want sites and their node counts, such as a=2,b=2")
		}
		count, err := strconv.Atoi(match[2])
		if err != nil || count < 1 || count > MaxNodes-len(sites) {
			return nil, fmt.Errorf("want at least 1 node in each site, and at most %d in all", MaxNodes)
		}
		sites = append(sites, slices.Repeat(match[1:2], count)...)
	}
	return sites, nil
}

// siteAt returns the site that is asked for a node, if one is. The first has index 0.
func (o Options) siteAt(index int) string {
	if index >= len(o.Sites) {
		return o.Site
	}
	return o.Sites[index]
}

// localSite is siteAt for a node on this machine. Sites is about the other hosts, if there are any.
func (o Options) localSite(name string) string {
	if o.Hosts != nil || o.Allocation != nil {
		return o.Site
	}
	return o.siteAt(nodeNumber(name) - 1)
}
