package daemon

import (
	"errors"
	"log/slog"
	"time"

	"gridfield/internal/monitor"
	"gridfield/internal/wire"
	"gridfield/meta"
)

func (n *node) Health() error {
	if err := n.creds.Expired(); err != nil {
		return err
	}
	if branch := n.branch.Load(); branch != nil {
		select {
		case <-branch.Done():
		default:
			return nil
		}
	}
	return errors.New("no session with the leader")
}

func (n *node) disks() []*wire.DiskSpace {
	disks := spaceOf(string(n.dir))
	for _, disk := range n.store.Disks() {
		if disk.Trouble != nil {
			disks = append(disks, &wire.DiskSpace{Path: disk.Dir, Trouble: disk.Trouble})
		} else if string(disk.Dir) != string(n.dir) {
			disks = append(disks, spaceOf(string(disk.Dir))...)
		}
	}
	return disks
}

func (n *node) Measure(m monitor.Meter) {
	n.measure(m, n.disks())
	m.Gauge("disks_out_of_service", "The node's disks that are missing, wiped or failing.", float64(n.store.LostDisks()))
	m.Gauge("replica_bytes", "The bytes in the node's replicas.", float64(n.store.Used()))
	m.Gauge("replica_room_bytes", "The bytes that replicas may still take.", float64(n.store.Free()))
	m.Gauge("set_aside_bytes", "The bytes in replicas that restored metadata did not know.", float64(n.keeper.AsideBytes()))
	m.Gauge("clock_skew_seconds", "How far the node's clock is ahead of the leader's.", n.agent.Clock.WallOffset().Seconds())
}

// metaServer is a metadata server as it is monitored.
type metaServer struct {
	*daemon
	*meta.Server
}

func (s metaServer) Health() error {
	if err := s.creds.Expired(); err != nil {
		return err
	} else if s.Group.Greeting().Leader == "" {
		return errors.New("no metadata server leads")
	}
	return nil
}

func (s metaServer) Measure(m monitor.Meter) {
	s.measure(m, spaceOf(string(s.dir)))
	group := s.Group.Greeting()
	m.Counter("raft_term", "Grows with each election.", float64(group.Term))
	overview, err := s.Overview()
	if err != nil {
		slog.Warn("cannot measure the cluster", "error", err)
	}
	if m.Flag("leader", "Whether this metadata server leads. Only the leader has the gridfield_cluster metrics.", overview != nil); overview == nil {
		return
	}
	metas := map[string]float64{"up": 0, "down": 0}
	for _, member := range group.Members {
		metas[map[bool]string{true: "up", false: "down"}[member.Reachable]]++
	}
	byState(m, "cluster_metas", "Metadata servers.", metas)
	measureCluster(m, overview)
}

func measureCluster(m monitor.Meter, o *meta.Overview) {
	nodes, slots := map[string]float64{"up": 0, "draining": 0, "down": 0}, map[string]float64{"busy": 0, "free": 0}
	var used, room int64
	var skew time.Duration
	for _, n := range o.Nodes {
		switch {
		case n.Node.Down:
			nodes["down"]++
			continue
		case n.Draining:
			nodes["draining"]++
		default:
			nodes["up"]++
			slots["free"] += max(0, float64(n.Node.Slots)-float64(n.SlotsUsed))
		}
		slots["busy"] += float64(n.SlotsUsed)
		used, room = used+n.Usage.GetBytesUsed(), room+n.Usage.GetBytesFree()
		skew = max(skew, time.Duration(n.Usage.GetClockOffsetNanos()).Abs())
	}
	byState(m, "cluster_nodes", "Nodes.", nodes)
	byState(m, "cluster_slots", "Slots on nodes that are up.", slots)
	byState(m, "cluster_jobs", "Jobs that are not over.", map[string]float64{"waiting": float64(o.Load.Waiting), "running": float64(o.Load.Running)})
	m.Gauge("cluster_tasks", "Tasks that nodes have been given.", float64(o.Load.Tasks))
	m.Gauge("cluster_fragments_short", "Fragments with too few good copies on nodes that are up.", float64(o.Short))
	m.Gauge("cluster_fragments_missing", "Fragments with no good copy on a node that is up.", float64(o.Missing))
	m.Gauge("cluster_replica_bytes", "The bytes in replicas on nodes that are up.", float64(used))
	m.Gauge("cluster_replica_room_bytes", "The bytes that replicas may still take there.", float64(room))
	m.Gauge("cluster_clock_skew_seconds", "The furthest that a node's clock is from the leader's.", skew.Seconds())
}

func byState(m monitor.Meter, name, help string, counts map[string]float64) {
	for state, count := range counts {
		m.With("state", state).Gauge(name, help, count)
	}
}
