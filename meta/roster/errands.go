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
	r.mu.Lock()
	nodes := make([]replica.Node, 0, len(r.byID))
	now := time.Now()
	for _, e := range r.inOrder() {
		n := replica.Node{Peer: e.peer, Draining: e.draining, Used: e.usage.GetBytesUsed(), Free: e.usage.GetBytesFree()}
		switch left := patience - now.Sub(e.downSince); {
		case e.session != 0:
		case !e.node.Down:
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
	r.mu.Unlock()
	return replica.NewView(nodes), nextLoss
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
	r.mu.Lock()
	e := r.byID[id]
	if session == 0 || e == nil || e.session != session {
		r.mu.Unlock()
		return nil, errNoSession(node)
	}
	waiting, ended := errand{session, make(chan *wire.ErrandResult, 1)}, e.ended
	r.lastErrand++
	order.Id, r.errands[r.lastErrand] = r.lastErrand, waiting
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.errands, order.Id)
	}()
	r.Tree.Send(tree.Delivery{Session: session, Orders: &wire.Orders{Errand: order}})
	select {
	case result := <-waiting.result:
		return result.Faults, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-ended:
		return nil, errNoSession(node)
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
