package sim

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/client"
	"gridfield/internal/wire"
)

const (
	fragmentSize = 1 << 20
	// Churn restarts one node in churnShare, in that many waves.
	churnShare = 100
	churnWaves = 10
)

// Trouble is what each event cost, in a cluster with a task and two replicas on every node.
type Trouble struct {
	// Churn lasts until the nodes are back and their tasks run again, and Restart from the leader's start until all have rejoined.
	Churn, Restart Cost
	// Site lasts until the lost site's tasks run elsewhere and its replicas have been made again.
	Site Cost
	// Listing is that of gf nodes.
	Listing Cost
}

// Endure takes a queued array and a stored file through churn, a restart of the leader and the loss of the last site, and checks both.
func (c *Cluster) Endure() (t Trouble, err error) {
	var id client.JobID
	c.holding = true
	if err := c.store(); err != nil {
		return t, err
	}
	if id, err = c.submit(c.Nodes); err == nil {
		err = c.recover(c.Nodes)
	}
	for _, step := range []struct {
		cost *Cost
		do   func() error
	}{{&t.Churn, c.churn}, {&t.Restart, c.restart}, {&t.Site, c.loseSite}, {&t.Listing, c.list}} {
		if err == nil {
			*step.cost, err = c.measure(step.do)
		}
	}
	if err != nil {
		return t, err
	}
	c.holding = false
	for _, n := range c.nodes {
		for _, running := range n.tasks {
			n.attachment.work(func() { n.finish(running, false) })
		}
	}
	if err := c.wait(id); err != nil {
		return t, err
	}
	return t, errors.Join(c.checkLedger(id, c.Nodes), c.checkReplicas())
}

// Stream runs a queued array of trivial tasks, and checks their results.
func (c *Cluster) Stream(tasks int) (Cost, error) {
	var id client.JobID
	cost, err := c.measure(func() (err error) {
		if id, err = c.submit(tasks); err != nil {
			return err
		}
		return c.wait(id)
	})
	if err != nil {
		return cost, err
	}
	return cost, c.checkLedger(id, tasks)
}

func (c *Cluster) submit(tasks int) (id client.JobID, err error) {
	job := trivialJob()
	job.Array = []client.Range{{First: 1, Last: uint32(tasks)}}
	err = c.call("a job to be queued", func() error {
		info, err := c.client.Submit(c.ctx, job)
		id = info.ID
		return err
	})
	return id, err
}

func (c *Cluster) wait(id client.JobID) error {
	return c.call("the job's end", func() error {
		_, err := c.client.Wait(c.ctx, id)
		return err
	})
}

func (c *Cluster) checkLedger(id client.JobID, tasks int) error {
	var results []client.Task
	err := c.call("the job's tasks", func() error {
		for t, err := range c.client.Tasks(c.ctx, id) {
			if err != nil {
				return err
			}
			results = append(results, t)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.check(results, tasks, 1)
}

// recover waits until that many nodes are connected, and every task runs.
func (c *Cluster) recover(nodes int) error {
	return c.until("every task to run", func() bool { return c.connected == nodes && c.running == c.Nodes })
}

func (c *Cluster) churn() error {
	for range churnWaves {
		for _, i := range c.random.Perm(c.Nodes)[:max(1, c.Nodes/churnShare/churnWaves)] {
			c.nodes[i].kill()
			c.nodes[i].boot()
		}
		if err := c.recover(c.Nodes); err != nil {
			return err
		}
	}
	return nil
}

// restart is what an election is to the nodes: a leader that knows only the ledger.
func (c *Cluster) restart() error {
	c.killLeader()
	for _, n := range c.nodes {
		n.attachment.end()
	}
	if err := c.startLeader(); err != nil {
		return err
	}
	return c.recover(c.Nodes)
}

func (c *Cluster) loseSite() error {
	err := c.call("a setting", func() error { return c.client.Set(c.ctx, client.Setting{Key: "repair.delay", Value: "0s"}) })
	if err != nil {
		return err
	}
	left, replicas := c.Nodes, c.replicas
	for _, n := range c.nodes {
		if n.site == c.Sites-1 {
			n.kill()
			left, c.replicas = left-1, c.replicas-len(n.held)
		}
	}
	if err := c.recover(left); err != nil {
		return err
	}
	if err := c.until("the copies", func() bool { return c.replicas >= replicas }); err != nil {
		return err
	}
	return c.call("repair to end", func() error {
		for ; ; time.Sleep(100 * time.Millisecond) {
			if status, err := c.client.Status(c.ctx); err != nil || status.NodesUp == left && status.UnderReplicated == 0 {
				return err
			}
		}
	})
}

func (c *Cluster) list() error {
	var listed []client.Node
	err := c.call("the list of nodes", func() (err error) {
		listed, err = c.client.Nodes(c.ctx)
		return err
	})
	wrong := func(n client.Node) bool { return c.byName[n.Name].alive != (n.State == client.NodeUp) }
	if err == nil && (len(listed) != c.Nodes || slices.ContainsFunc(listed, wrong)) {
		err = errors.New("the list of nodes is not true")
	}
	return err
}

// store commits a file with a fragment for each node, whose second copy is in another site.
func (c *Cluster) store() error {
	lease := wire.RandomBytes(wire.LeaseIDSize)
	content := wire.NewID(lease)
	var fragments []*wire.Fragment
	for _, first := range c.nodes {
		second := first
		for second.site == first.site {
			second = c.nodes[c.random.IntN(c.Nodes)]
		}
		f := &wire.Fragment{
			Id: wire.NewID(lease), Size: fragmentSize, Sha256: make([]byte, sha256.Size), Rule: &wire.Rule{Copies: 2}, Nodes: []uint32{first.id, second.id},
		}
		first.held[string(f.Id)], second.held[string(f.Id)] = true, true
		fragments, c.replicas = append(fragments, f), c.replicas+2
	}
	ops := []*wire.Op{{Op: &wire.Op_OpenLease{OpenLease: lease}}}
	for first := 0; first < len(fragments); first += wire.PageSize {
		page := fragments[first:min(first+wire.PageSize, len(fragments))]
		ops = append(ops, &wire.Op{Op: &wire.Op_Stage{Stage: &wire.Stage{Content: content, First: uint32(first), Fragments: page}}})
	}
	publish := &wire.Publish{Content: content, Path: []byte("/data"), Mode: 0o644, Fragments: uint32(len(fragments))}
	ops = append(ops, &wire.Op{Op: &wire.Op_Publish{Publish: publish}}, &wire.Op{Op: &wire.Op_ReleaseLease{ReleaseLease: lease}})
	data, err := proto.Marshal(&wire.Command{Ops: ops})
	if err != nil {
		return err
	}
	return c.call("a file to be stored", func() error { return c.leader.Call("Server.Commit", data, &struct{}{}) })
}

// checkReplicas fails unless the catalogue lists two live nodes for each fragment, which have it.
func (c *Cluster) checkReplicas() error {
	var holders map[string][]uint32
	if err := c.leader.Call("Server.Holders", struct{}{}, &holders); err != nil {
		return err
	} else if len(holders) != c.Nodes {
		return fmt.Errorf("%d fragments are left of %d", len(holders), c.Nodes)
	}
	byID := map[uint32]*node{}
	for _, n := range c.nodes {
		byID[n.id] = n
	}
	for fragment, ids := range holders {
		if good := slices.DeleteFunc(ids, func(id uint32) bool { return !byID[id].alive || !byID[id].held[fragment] }); len(good) < 2 {
			return fmt.Errorf("fragment %x has %d good copies", fragment, len(good))
		}
	}
	return nil
}
