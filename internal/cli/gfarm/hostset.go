package gfarm

import (
	"slices"
	"strings"

	"gridfield/client"
)

// hostSet is the hosts that some flags pick. It is nil if none of them was given, which picks all.
type hostSet map[string]bool

func (s hostSet) has(host string) bool { return s == nil || s[host] }

// split returns the hosts that are in the set, and the others.
func (s hostSet) split(hosts []string) (in, out []string) {
	for _, host := range hosts {
		if s.has(host) {
			in = append(in, host)
		} else {
			out = append(out, host)
		}
	}
	return in, out
}

func setOf(nodes []client.Node, picks func(client.Node) bool) hostSet {
	set := hostSet{}
	for _, n := range nodes {
		if picks(n) {
			set[n.Name] = true
		}
	}
	return set
}

func inDomain(n client.Node, domain string) bool {
	return domain != "" && (n.Site == domain || strings.HasSuffix("."+n.Name, "."+domain))
}

// pickHosts returns the nodes that meet all that was given: a domain, a host file, and hosts by name.
func pickHosts(nodes []client.Node, domain, file flag, named ...string) (hostSet, error) {
	if domain.letter == 0 && file.letter == 0 && named == nil {
		return nil, nil
	}
	if file.letter != 0 {
		listed, err := readHosts(file.value)
		if err != nil {
			return nil, err
		}
		named = slices.Concat(named, listed)
	}
	if _, err := among(nodes, named); err != nil {
		return nil, err
	}
	set := setOf(nodes, func(n client.Node) bool {
		return (named == nil || slices.Contains(named, n.Name)) && (domain.letter == 0 || inDomain(n, domain.value))
	})
	if len(set) == 0 {
		return nil, about(domain.value, errNoNode)
	}
	return set, nil
}
