package cluster

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gridfield/internal/daemondir"
)

var siteAndCount = regexp.MustCompile(`^(` + daemondir.SitePattern + `)=([0-9]+)$`)

// ParseSites reads a list such as a=2,b=2, and returns the site of each node, n1 first.
func ParseSites(text string) (sites []string, err error) {
	for item := range strings.SplitSeq(text, ",") {
		match := siteAndCount.FindStringSubmatch(item)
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

// siteOf returns the site that is asked for a node, if one is.
func (o Options) siteOf(number int) string {
	if number > len(o.Sites) {
		return ""
	}
	return o.Sites[number-1]
}
