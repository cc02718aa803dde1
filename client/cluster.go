package client

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
)

// Status is the health of the whole cluster.
type Status struct {
	Leader  string   `json:"leader"`
	Metas   []string `json:"metas"`
	Nodes   int      `json:"nodes"`
	NodesUp int      `json:"nodes_up"`
	// UnderReplicated and Missing count the fragments with too few good copies on nodes that are up, and with none.
	UnderReplicated int64 `json:"under_replicated"`
	Missing         int64 `json:"missing"`
	// Handshakes counts the TLS handshakes between daemons so far.
	Handshakes uint64 `json:"handshakes"`
	// ClockSkew is the largest ClockSkew of a node that is up, and SkewedNode that node.
	ClockSkew  float64 `json:"clock_skew_seconds"`
	SkewedNode string  `json:"clock_skew_node"`
}

// Status returns the cluster's health.
func (c *Client) Status(ctx context.Context) (Status, error) {
	s, err := c.meta.Status(ctx, &wire.Empty{})
	if err != nil {
		return Status{}, c.meta.Explain(err)
	}
	return Status{
		Leader: s.Leader, Metas: s.Metas, Nodes: int(s.Nodes), NodesUp: int(s.NodesUp),
		UnderReplicated: s.UnderReplicated, Missing: s.Missing, Handshakes: s.Handshakes,
		ClockSkew: time.Duration(s.SkewNanos).Seconds(), SkewedNode: s.SkewedNode,
	}, nil
}

// NodeState says whether a node takes part in the cluster.
type NodeState string

// The states of a node.
const (
	NodeUp   NodeState = "up"
	NodeDown NodeState = "down"
	// A node that is draining takes no new replica or task. It is drained once it has none.
	NodeDraining NodeState = "draining"
	NodeDrained  NodeState = "drained"
)

// Node is a daemon that stores fragments and runs tasks.
type Node struct {
	Name      string    `json:"name"`
	Site      string    `json:"site"`
	State     NodeState `json:"state"`
	Slots     int       `json:"slots"`
	SlotsUsed int       `json:"slots_used"`
	BytesUsed int64     `json:"bytes_used"`
	BytesFree int64     `json:"bytes_free"`
	// BytesSetAside are in replicas that the metadata did not know after a restore.
	BytesSetAside int64  `json:"bytes_set_aside"`
	Host          string `json:"host"`
	Address       string `json:"address"`
	PID           int    `json:"pid"`
	// Restarting is set while it takes no new task, so that it can restart.
	Restarting bool `json:"restarting"`
	// Disks are where it keeps replicas.
	Disks []Disk `json:"disks"`
	// Version is that of its gfd.
	Version string `json:"version"`
	// Arch is as Go names it. Load is the host's, over 1, 5 and 15 minutes, as it was up to 30 s ago.
	Arch string `json:"arch"`
	CPUs int    `json:"cpus"`
	// Memory is the bytes that its tasks may ask for in all.
	Memory int64     `json:"memory"`
	Load   []float32 `json:"load"`
	// Connected is set while its session in the launch tree is open. Parent is the node above it there, if any.
	Connected bool   `json:"connected"`
	Parent    string `json:"parent"`
	// ClockSkew is the seconds by which its clock was ahead of the leader's up to a minute ago, or behind if negative.
	ClockSkew float64 `json:"clock_skew_seconds"`
}

// longList has room for a million nodes. The limit of other calls holds about 40,000.
var longList = grpc.MaxCallRecvMsgSize(256 << 20)

// Disk is one of a node's directories of replicas.
type Disk struct {
	Dir       string `json:"dir"`
	BytesUsed int64  `json:"bytes_used"`
	BytesFree int64  `json:"bytes_free"`
	// Trouble says why it is out of service, if it is.
	Trouble string `json:"trouble"`
}

// Nodes returns every node, in name order.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	list, err := c.meta.Nodes(ctx, &wire.Empty{}, longList)
	return convert(list.GetNodes(), func(s *wire.NodeStatus) Node {
		n := Node{
			Name: s.Node.Name, Site: s.Node.Site, State: NodeUp, Slots: int(s.Node.Slots), SlotsUsed: int(s.SlotsUsed),
			BytesUsed: s.Usage.GetBytesUsed(), BytesFree: s.Usage.GetBytesFree(), BytesSetAside: s.Usage.GetBytesSetAside(),
			Host: s.Node.Host, Address: s.Node.Address, PID: int(s.Node.Pid), Connected: s.Ready, Parent: s.Parent,
			Arch: s.Node.Arch, CPUs: int(s.Node.Cpus), Memory: s.Node.Memory, Load: s.Usage.GetLoad(), Version: s.Node.Version, Restarting: s.Restarting,
			ClockSkew: time.Duration(s.Usage.GetClockOffsetNanos()).Seconds(),
		}
		n.Disks = convert(s.Usage.GetDisks(), func(d *wire.Disk) Disk { return Disk{string(d.Dir), d.BytesUsed, d.BytesFree, string(d.Trouble)} })
		switch {
		case s.Node.Down:
			n.State = NodeDown
		case s.Drained():
			n.State = NodeDrained
		case s.Draining:
			n.State = NodeDraining
		}
		return n
	}), c.meta.Explain(err)
}

// RemovedNode is one whose certificate, which had that serial, no longer counts.
type RemovedNode struct{ Name, Serial string }

// RemovedNodes returns them all.
func (c *Client) RemovedNodes(ctx context.Context) ([]RemovedNode, error) {
	list, err := c.meta.Nodes(ctx, &wire.Empty{}, longList)
	return convert(list.GetRemoved(), func(n *wire.Node) RemovedNode { return RemovedNode{n.Name, n.Serial} }), c.meta.Explain(err)
}

// Setting is one of the cluster's settings.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Settings returns every setting.
func (c *Client) Settings(ctx context.Context) ([]Setting, error) {
	list, err := c.meta.Settings(ctx, &wire.Empty{})
	return convert(list.GetSettings(), func(s *wire.Setting) Setting { return Setting{s.Key, s.Value} }), c.meta.Explain(err)
}

// Set changes a setting, and returns when it has taken effect.
func (c *Client) Set(ctx context.Context, s Setting) error {
	_, err := c.meta.Set(ctx, &wire.Setting{Key: text(s.Key), Value: text(s.Value)})
	return c.meta.Explain(err)
}
