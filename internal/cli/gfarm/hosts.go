package gfarm

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
)

var (
	errNoHost = errors.New("no such host")
	errNoNode = errors.New("no filesystem node")
)

func isDown(n client.Node) bool { return n.State == client.NodeDown }

// nodesNamed returns those nodes, or all if none is named.
func (c *call) nodesNamed(hosts []string) ([]client.Node, error) {
	all, err := c.Cluster.Nodes(c.Ctx)
	if err != nil || len(hosts) == 0 {
		return all, err
	}
	return among(all, hosts)
}

func among(all []client.Node, hosts []string) (named []client.Node, _ error) {
	for _, host := range hosts {
		i := slices.IndexFunc(all, func(n client.Node) bool { return n.Name == host })
		if i < 0 {
			return nil, about(host, errNoHost)
		}
		named = append(named, all[i])
	}
	return named, nil
}

func (c *call) liveNodes() ([]client.Node, error) {
	all, err := c.Cluster.Nodes(c.Ctx)
	return slices.DeleteFunc(all, isDown), err
}

func host(c *call) error {
	if err := c.apart("M", "l"); err != nil {
		return err
	}
	nodes, err := c.nodesNamed(c.operands)
	for _, n := range nodes {
		address, port, _ := net.SplitHostPort(n.Address)
		arch := cmp.Or(map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[n.Arch], n.Arch, "unknown")
		record := fmt.Sprintf("%s %d %s %s 0", arch, n.CPUs, n.Name, cmp.Or(port, "0"))
		switch {
		case c.has("M"):
			c.printf("%s\n", record)
		case c.has("l") && c.has("U"):
			c.printf("%s %s(%s)\n", loadOf(n), record, address)
		case c.has("l") && isDown(n):
			c.printf("%s - %s(%s)\n", loadOf(n), record, address)
		case c.has("l"):
			c.printf("%s s %s(%s)\n", loadOf(n), record, address)
		case !isDown(n):
			c.printf("%s\n", n.Name)
		}
	}
	return err
}

func loadOf(n client.Node) string {
	if isDown(n) {
		return "-.--/-.--/-.--"
	}
	var load [3]float32
	copy(load[:], n.Load)
	return fmt.Sprintf("%.2f/%.2f/%.2f", load[0], load[1], load[2])
}

func df(c *call) error {
	nodes, err := c.liveNodes()
	if err != nil {
		return err
	}
	if c.last("Sn").letter == 'S' {
		slices.SortStableFunc(nodes, func(a, b client.Node) int { return cmp.Compare(a.BytesFree, b.BytesFree) })
	}
	if c.has("r") {
		slices.Reverse(nodes)
	}
	first, other, show := 13, 13, func(size int64) string { return strconv.FormatInt(size>>10, 10) }
	if base := map[rune]float64{'h': 1024, 'H': 1000}[c.last("hH").letter]; base != 0 {
		first, other, show = 9, 6, func(size int64) string { return humanize(size, base) }
	}
	row := func(used, free int64, host string) {
		c.printf("%*s %*s %*s %3.0f%% %s\n", first, show(used+free), other, show(used), other, show(free),
			100*float64(used)/float64(max(1, used+free)), host)
	}
	c.printf("%*s %*s %*s Use%% Host\n", first, "1K-blocks", other, "Used", other, "Avail")
	var used, free int64
	for _, n := range nodes {
		if used, free = used+n.BytesUsed, free+n.BytesFree; !c.has("a") {
			row(n.BytesUsed, n.BytesFree, n.Name)
		}
	}
	if !c.has("a") {
		c.printf("%s\n", strings.Repeat("-", first+2*other+len("   Use%")))
	}
	row(used, free, "")
	return nil
}

func sched(c *call) error {
	if len(c.operands) == 1 {
		return c.schedFragments(c.operands[0])
	} else if c.has("I") {
		return cli.Usagef("-I needs a file")
	}
	count, err := c.count("nN", 1, 0)
	if err = cmp.Or(err, c.apart("n", "N")); err != nil {
		return err
	}
	nodes, err := c.liveNodes()
	if err == nil && c.has("f") {
		nodes, err = c.holders(c.last("f").value, nodes)
	}
	if c.has("w") {
		nodes = slices.DeleteFunc(nodes, func(n client.Node) bool { return n.State != client.NodeUp || n.BytesFree <= 0 })
	}
	if err != nil || len(nodes) == 0 {
		return cmp.Or(err, errNoNode)
	}
	slices.SortStableFunc(nodes, func(a, b client.Node) int { return cmp.Compare(a.SlotsUsed*b.Slots, b.SlotsUsed*a.Slots) })
	if !c.has("N") {
		count = min(cmp.Or(count, len(nodes)), len(nodes))
	}
	for i := range count {
		if n := nodes[i%len(nodes)]; c.has("l") {
			_, port, _ := net.SplitHostPort(n.Address)
			c.printf("%s\t%s\n", n.Name, port)
		} else {
			c.printf("%s\n", n.Name)
		}
	}
	return nil
}

// holders keeps the nodes that have any of a file's fragments. Every node has all of an empty file.
func (c *call) holders(name string, nodes []client.Node) ([]client.Node, error) {
	err := c.withFile(name, func(file *client.File) error {
		all, err := c.fragments(file)
		holds := map[string]bool{}
		for _, fragment := range all {
			for _, node := range fragment.Nodes {
				holds[node] = true
			}
		}
		nodes = slices.DeleteFunc(nodes, func(n client.Node) bool { return file.Size > 0 && !holds[n.Name] })
		return err
	})
	return nodes, err
}

// schedFragments prints where gfrun would run the task of each fragment.
func (c *call) schedFragments(name string) error {
	index, err := c.count("I", 0, -1)
	if err != nil {
		return err
	} else if c.has("Nflnw") {
		return cli.Usagef("-%c does not go with the operand FILE", c.last("Nflnw").letter)
	}
	job := client.Job{Args: []string{"true"}, Inputs: []string{remote(name)}}
	if index >= 0 {
		job.Only = []client.Range{{First: uint32(index), Last: uint32(index)}}
	}
	for task, err := range c.Cluster.DryRun(c.Ctx, job) {
		if err != nil {
			return err
		}
		c.printf("%s\n", task.Node)
	}
	return nil
}
