package gfarm

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"gridfield/client"
)

var errHolderDown = errors.New("a host that may have a replica is down")

// removal is what gfrm was asked for, when that is replicas and not files.
type removal struct {
	from hostSet
	// keep is how many replicas stay on those hosts.
	keep int
	// someDown is set if one of them is down, and mustHold if it is an error that they have no replica.
	someDown, mustHold bool
}

func rmReplicas(c *call) error {
	keep, err := c.count("N", 0, 0)
	if err = cmp.Or(err, c.apart("h", "H")); err != nil {
		return err
	}
	nodes, err := c.Cluster.Nodes(c.Ctx)
	if err != nil {
		return err
	}
	from, err := pickHosts(nodes, c.last("D"), c.last("H"), c.values("h")...)
	if err != nil {
		return err
	}
	r := removal{
		from: from, keep: keep, mustHold: c.has("h") && !c.has("NRfr"),
		someDown: slices.ContainsFunc(nodes, func(n client.Node) bool { return from[n.Name] && isDown(n) }),
	}
	return (&arranger{call: c, plan: r.plan, parallel: defaultParallel}).arrange(c.has("rR"))
}

func (r removal) plan(_ *client.File, fragments []client.Fragment) (l layout, _ error) {
	changes := false
	for _, f := range fragments {
		inside, outside := r.from.split(f.Nodes)
		kept := inside[:min(len(inside), r.keep)]
		if len(kept)+len(outside) == 0 {
			return l, errLastReplica
		} else if r.someDown && f.Copies > len(f.Nodes) {
			return l, errHolderDown
		}
		changes = changes || len(kept) < len(inside)
		off := slices.DeleteFunc(slices.Collect(maps.Keys(r.from)), func(host string) bool { return slices.Contains(kept, host) })
		l.place(f, slices.Concat(kept, outside), off)
	}
	if changes {
		return l, nil
	} else if r.mustHold {
		return l, errNoObject
	}
	return layout{}, nil
}
