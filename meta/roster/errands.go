package roster

import (
	"context"
	"time"

	"gridfield/internal/wire"
	"gridfield/launch/tree"
	"gridfield/replica"
)

// View returns the nodes for a planner, with those that have been down for patience as lost, and the time until the next will be.
func (r *Roster) View(patience time.Duration) (view *replica.View, nextLoss time.Duration) {
	var nodes []replica.Node
	for _, status := range r.Nodes() {
		n := replica.Node{Peer: status.Node.Peer(), Draining: status.Draining, Used: status.Usage.GetBytesUsed(), Free: status.Usage.GetBytesFree()}
		switch left := patience - r.downFor(n.Id); {
		case status.Ready:
		case !status.Node.Down:
			n.Standing = replica.Away
		case left <= 0:
			n.Standing = replica.Lost
		default:
			if n.Standing = replica.Down; nextLoss == 0 || left < nextLoss {
				nextLoss = left
			}
		}
		nodes = append(nodes, n)
	}
	return replica.NewView(nodes), nextLoss
}

func (r *Roster) downFor(id uint32) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.byID[id]; e != nil {
		return time.Since(e.downSince)
	}
	return 0
}

// Delete tells a node to delete replicas that the catalogue no longer lists. If it misses this, it finds out when it next takes inventory.
func (r *Roster) Delete(node uint32, fragments [][]byte) {
	_, session := r.Up(node)
	r.Tree.Send(tree.Delivery{Session: session, Orders: &wire.Orders{Verdict: &wire.Verdict{Delete: fragments}}})
}

// errand awaits its result.
type errand struct {
	session uint64
	result  chan *wire.ErrandResult
}

// Ask sends a node on an errand, and waits for as long as its session lasts. It returns the faults by the fragments' places.
func (r *Roster) Ask(ctx context.Context, id uint32, order *wire.Errand) (map[uint32]*wire.Fault, error) {
	node, session := r.Up(id)
	if session == 0 {
		return nil, errNoSession(node)
	}
	waiting := errand{session, make(chan *wire.ErrandResult, 1)}
	r.mu.Lock()
	r.lastErrand++
	order.Id, r.errands[r.lastErrand] = r.lastErrand, waiting
	changed := r.changed
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.errands, order.Id)
	}()
	r.Tree.Send(tree.Delivery{Session: session, Orders: &wire.Orders{Errand: order}})
	for {
		if _, now := r.Up(id); now != session {
			return nil, errNoSession(node)
		}
		select {
		case result := <-waiting.result:
			return result.Faults, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-changed:
			r.mu.Lock()
			changed = r.changed
			r.mu.Unlock()
		}
	}
}

func errNoSession(node *wire.Node) error {
	if node == nil {
		return wire.Faultf(wire.Fault_UNAVAILABLE, "a node went down")
	}
	return wire.Blame(node.Name, wire.Faultf(wire.Fault_UNAVAILABLE, "it does not answer"))
}

func (r *Roster) takeResults(event Event) {
	for _, result := range event.Report.Errands {
		if waiting := r.errands[result.Id]; waiting.session == event.Session {
			delete(r.errands, result.Id)
			waiting.result <- result
		}
	}
}
