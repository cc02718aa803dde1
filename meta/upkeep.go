package meta

import (
	"context"
	"encoding/hex"
	"log/slog"
	"slices"
	"time"

	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/launch/tree"
	"gridfield/meta/roster"
	"gridfield/meta/state"
)

const (
	collectBudget = 512
	// collectPause lets garbage gather, and keeps collection out of the way of the command that made it.
	collectPause  = 100 * time.Millisecond
	compactPeriod = 10 * time.Minute
)

// collect frees what nothing refers to: first its records, then its bytes.
func (s *Server) collect(t *term) error {
	compact := time.NewTicker(compactPeriod)
	defer compact.Stop()
	for {
		if err := s.collectAll(t.ctx, t); err != nil {
			return err
		}
		select {
		case <-t.ctx.Done():
			return nil
		case <-compact.C:
			s.Group.State.Compact()
		case <-s.Group.Garbage:
			time.Sleep(collectPause)
		}
	}
}

func (s *Server) collectAll(ctx context.Context, t *term) error {
	for more := true; more && ctx.Err() == nil; {
		result, err := s.Group.Commit("", &wire.Op{Op: &wire.Op_Collect{Collect: collectBudget}})
		if err != nil {
			return err
		}
		t.roster.Free(result.Freed)
		more = result.Garbage
	}
	return nil
}

// judgeInventories tells nodes which of their replicas to delete, and where to get good copies of damaged ones.
func (s *Server) judgeInventories(t *term) error {
	for {
		select {
		case <-t.ctx.Done():
			return nil
		case <-t.roster.Inventories.Bell:
		}
		for _, event := range t.roster.Inventories.Take() {
			if err := s.markReplicas(event); err != nil {
				return err
			}
			verdict, err := state.Read(s.Group.State, func(tx *state.Tx) (*wire.Verdict, error) { return judge(tx, t.roster, event) })
			if err == nil {
				// A deposed leader does not know of the newest leases.
				err = s.Group.Verify()
			}
			if err != nil {
				return err
			}
			t.roster.Tree.Send(tree.Delivery{Session: event.Session, Orders: &wire.Orders{Verdict: verdict}})
		}
	}
}

// markReplicas commits what a node says of the health of its own replicas.
func (s *Server) markReplicas(event roster.Event) error {
	node, inventory := event.Node, event.Report.Inventory
	var ops []*wire.Op
	mark := func(id []byte, damaged bool) {
		ops = append(ops, &wire.Op{Op: &wire.Op_MarkReplica{MarkReplica: &wire.MarkReplica{Fragment: id, Node: node.Id, Damaged: damaged}}})
	}
	err := s.Group.State.View(func(tx *state.Tx) error {
		for _, id := range inventory.Healed {
			if slices.Contains(tx.Fragment(id).GetDamaged(), node.Id) {
				mark(id, false)
			}
		}
		for _, expected := range inventory.Damaged {
			// A reader that asked for the wrong checksum proves nothing about the replica.
			f := tx.Fragment(expected.Id)
			if slices.Contains(f.GetNodes(), node.Id) && f.Size == expected.Size && f.Checksum == expected.Checksum {
				slog.Warn("a replica is damaged", "node", node.Name, "fragment", hex.EncodeToString(f.Id))
				mark(f.Id, true)
			}
		}
		return nil
	})
	for command := range slices.Chunk(ops, collectBudget) {
		if err == nil {
			_, err = s.Group.Commit("", command...)
		}
	}
	return err
}

func judge(tx *state.Tx, nodes *roster.Roster, event roster.Event) (*wire.Verdict, error) {
	verdict := &wire.Verdict{Answer: true}
	ids := slices.Concat(event.Report.Inventory.Held, event.Report.Inventory.Healed)
	for _, fragment := range event.Report.Inventory.Damaged {
		ids = append(ids, fragment.Id)
	}
	for _, id := range ids {
		switch fragment := tx.Fragment(id); {
		case slices.Contains(fragment.GetNodes(), event.Node.Id):
		case slices.Contains(fragment.GetDamaged(), event.Node.Id):
			page, err := nodes.Page(session.AnyNode, []*wire.Fragment{fragment})
			if err != nil {
				return nil, err
			}
			verdict.Heal = append(verdict.Heal, page)
		case fragment == nil && beingWritten(tx, id):
			verdict.Undecided = append(verdict.Undecided, id)
		case fragment == nil:
			verdict.Delete = append(verdict.Delete, id)
		}
	}
	return verdict, nil
}

func beingWritten(tx *state.Tx, id []byte) bool {
	_, err := tx.Lease(wire.LeaseOf(id))
	return err == nil
}
