package repair

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
	"gridfield/launch/tree"
	"gridfield/meta/roster"
	"gridfield/meta/state"
)

// judgeInventories answers what nodes ask about their replicas.
func (r *Repairer) judgeInventories(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.roster.Inventories.Bell:
		}
		// All the nodes ask at once after an election, and one reading of the tally serves them all.
		var reading time.Duration
		stocks := sync.OnceValues(func() (map[uint32]*wire.Stock, error) {
			defer func(began time.Time) { reading = time.Since(began) }(time.Now())
			return r.Stocks()
		})
		for _, event := range r.roster.Inventories.Take() {
			verdict, err := r.answer(event, stocks)
			if err != nil {
				return err
			}
			r.roster.Tree.Send(tree.Delivery{Session: event.Session, Orders: &wire.Orders{Verdict: verdict}})
			if verdict.Differs {
				go r.lookForLost(ctx, event.Node)
			}
		}
		pause(ctx, changeFactor*reading)
	}
}

func (r *Repairer) answer(event roster.Event, stocks func() (map[uint32]*wire.Stock, error)) (*wire.Verdict, error) {
	node, inventory := event.Node, event.Report.Inventory
	verdict := &wire.Verdict{}
	var marks []*wire.MarkReplica
	err := r.group.State.View(func(tx *state.Tx) error {
		verdict.Mark, verdict.Stranger = tx.Mark(), slices.ContainsFunc(inventory.Marks, func(m *wire.Mark) bool { return !tx.HasPassed(m) })
		marks = judge(tx, node, inventory, verdict)
		return nil
	})
	if err == nil && inventory.Stock != nil {
		var all map[uint32]*wire.Stock
		all, err = stocks()
		listed := &wire.Stock{Replicas: all[node.Id].GetReplicas(), Digest: all[node.Id].GetDigest()}
		verdict.Differs = verdict.Stranger || !proto.Equal(listed, inventory.Stock)
	}
	if err == nil {
		_, err = r.mark(marks)
	}
	if err == nil && verdict.Delete != nil {
		// A deposed leader does not know of the newest leases.
		err = r.group.Verify()
	}
	return verdict, err
}

// judge condemns only the replicas of fragments that the catalogue does not have. One that it has may be the last
// good copy, whether or not it is listed, so it is left for repair to keep or drop.
func judge(tx *state.Tx, node *wire.Node, inventory *wire.Inventory, verdict *wire.Verdict) (marks []*wire.MarkReplica) {
	for _, expected := range inventory.Damaged {
		// A reader that asked for the wrong checksum proves nothing about the replica.
		if f := tx.Fragment(expected.Id); slices.Contains(f.GetNodes(), node.Id) && f.Size == expected.Size && f.Checksum == expected.Checksum {
			marks = append(marks, damage(f, node.Id, wire.Faultf(wire.Fault_CORRUPT, "a read failed on node %s", node.Name)))
		}
	}
	for _, id := range inventory.Held {
		if f := tx.Fragment(id); f == nil {
			if _, ended := tx.Lease(wire.LeaseOf(id)); ended == nil {
				verdict.Undecided = append(verdict.Undecided, id)
			} else {
				verdict.Delete = append(verdict.Delete, id)
			}
		} else if !slices.Contains(f.Nodes, node.Id) && !slices.Contains(f.Damaged, node.Id) {
			marks = append(marks, &wire.MarkReplica{Fragment: id, Node: node.Id, State: wire.MarkReplica_FOUND})
		}
	}
	return marks
}

// lookForLost finds the replicas that are listed on a node and are not there. If it is cut short, the next session starts it again.
func (r *Repairer) lookForLost(ctx context.Context, node *wire.Node) {
	page := errands{}
	look := func() error {
		defer clear(page)
		marks, err := r.audit(ctx, page, 0)
		if err == nil {
			_, err = r.mark(marks)
		}
		return err
	}
	// One version of the catalogue, since other nodes' marks move fragments from set to set meanwhile.
	err := r.group.State.View(func(tx *state.Tx) error {
		for set := range tx.ReplicaSets() {
			if !slices.Contains(set.Nodes, node.Id) {
				continue
			}
			for f := range tx.Members(set, nil) {
				if page.add(glance, f, node.Id); len(page[errand{node.Id, glance}]) < pageSize {
					continue
				} else if err := look(); err != nil {
					return err
				}
			}
		}
		return look()
	})
	if err != nil && ctx.Err() == nil {
		slog.Warn("cannot compare a node's replicas with the catalogue", "node", node.Name, "error", err)
	}
}
