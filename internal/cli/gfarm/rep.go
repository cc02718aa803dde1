package gfarm

import (
	"cmp"
	"errors"
	"slices"

	"gridfield/client"
	"gridfield/internal/cli"
)

var errSomeFailed = errors.New("error happens during operations")

// replication is what gfrep or gfprep was asked for.
type replication struct {
	nodes    []client.Node
	from, to hostSet
	// count is how many replicas the hosts in to should have, and index the one fragment to work on, or -1.
	count, index int
	trim, move   bool
	// moveAll empties the hosts in from, whatever the count.
	moveAll bool
}

func rep(c *call) error {
	a, err := c.replicator(c.has("Sh"))
	if err != nil {
		return err
	}
	a.announce = !c.has("q")
	if err := a.arrange(true); err != nil || !c.failed {
		return err
	}
	return errSomeFailed
}

func prep(c *call) error {
	a, err := c.replicator(true)
	if err != nil {
		return err
	}
	a.announce = c.last("qv").letter == 'v'
	return a.arrange(true)
}

// replicator reads the flags. movesAll says what -m does without -N.
func (c *call) replicator(movesAll bool) (*arranger, error) {
	count, countErr := c.count("N", 1, 1)
	index, indexErr := c.count("I", 0, -1)
	parallel, parallelErr := c.count("j", 1, defaultParallel)
	switch err := cmp.Or(countErr, indexErr, parallelErr, c.apart("I", "Nx"), c.apart("m", "x")); {
	case err != nil:
		return nil, err
	case c.has("I") && !c.has("m"):
		return nil, cli.Usagef("-I needs -m, since all of a file's fragments have one count")
	case c.has("m") && !c.has("SDhH"):
		return nil, cli.Usagef("-m needs one of -S, -h, -D and -H")
	case len(c.values("m")) > 1:
		return nil, unsupported("-mm")
	case c.last("h").value == "-" && c.last("H").value == "-":
		return nil, cli.Usagef("stdin cannot hold both lists of hosts")
	}
	nodes, err := c.Cluster.Nodes(c.Ctx)
	if err != nil {
		return nil, err
	}
	from, fromErr := pickHosts(nodes, c.last("S"), c.last("h"))
	to, toErr := pickHosts(nodes, c.last("D"), c.last("H"))
	r := &replication{
		nodes: nodes, from: from, to: to, count: count, index: index,
		trim: c.has("x"), move: c.has("m"), moveAll: movesAll && c.has("m") && !c.has("N"),
	}
	if r.move && from == nil {
		r.from = setOf(nodes, func(n client.Node) bool { return !to.has(n.Name) })
	} else if r.move {
		r.to = setOf(nodes, func(n client.Node) bool { return to.has(n.Name) && !from.has(n.Name) })
	}
	return &arranger{call: c, plan: r.plan, parallel: parallel}, cmp.Or(fromErr, toErr)
}

func (r *replication) plan(file *client.File, fragments []client.Fragment) (l layout, _ error) {
	if r.index >= file.Fragments {
		return l, errNoObject
	}
	changes, wanted := false, false
	for _, f := range fragments {
		onto, off := f.Nodes, []string(nil)
		if slices.ContainsFunc(f.Nodes, r.from.has) && (r.index < 0 || r.index == f.Index) {
			var short bool
			onto, off, short = r.hostsFor(f)
			l.short, wanted = l.short || short, true
		}
		changes = changes || !sameHosts(onto, f.Nodes)
		l.place(f, onto, off)
	}
	if !r.trim {
		l.copies = max(l.copies, file.Rule.Copies)
	}
	switch {
	case !wanted || !changes && l.copies == file.Rule.Copies:
		l.steps = nil
	case r.from == nil && r.to == nil:
		l.steps = []client.MendOptions{{}}
	}
	return l, nil
}

func sameHosts(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// hostsFor returns all the hosts that are to hold a fragment, and those that must not.
func (r *replication) hostsFor(f client.Fragment) (onto, off []string, short bool) {
	inside, outside := r.to.split(f.Nodes)
	sources, others := r.from.split(outside)
	missing := max(0, r.count-len(inside))
	if r.moveAll {
		missing = len(sources)
	}
	added := r.book(f, missing)
	if inside = append(inside, added...); r.move {
		moved := min(len(added), len(sources))
		off, sources = sources[:moved], sources[moved:]
	}
	if r.trim {
		inside = inside[:min(len(inside), r.count)]
		for host := range r.to {
			if !slices.Contains(inside, host) {
				off = append(off, host)
			}
		}
	}
	return slices.Concat(inside, others, sources), off, len(added) < missing
}

// book picks up to count more hosts for a fragment: on machines that lack it if it can, and the emptiest first.
func (r *replication) book(f client.Fragment, count int) (added []string) {
	size := f.Header + f.Size
	for range count {
		holds := func(n client.Node) bool { return slices.Contains(f.Nodes, n.Name) || slices.Contains(added, n.Name) }
		copiesOn := map[string]int{}
		var able []*client.Node
		for i, n := range r.nodes {
			if holds(n) {
				copiesOn[n.Host]++
			} else if r.to.has(n.Name) && n.State == client.NodeUp && n.BytesFree > size {
				able = append(able, &r.nodes[i])
			}
		}
		if able == nil {
			break
		}
		best := slices.MinFunc(able, func(a, b *client.Node) int {
			return cmp.Or(cmp.Compare(copiesOn[a.Host], copiesOn[b.Host]), cmp.Compare(a.BytesUsed, b.BytesUsed))
		})
		best.BytesUsed, best.BytesFree, added = best.BytesUsed+size, best.BytesFree-size, append(added, best.Name)
	}
	return added
}
