package state

import (
	"fmt"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"gridfield/internal/wire"
)

func TestOutlineLastsAsLongAsItsJob(t *testing.T) {
	l := newLedger(t)
	lease := l.newLease()
	submit := &wire.Submit{
		Job: &wire.Job{Lease: lease, Tasks: 12, Needs: &wire.Needs{Flow: true}}, Plan: &wire.JobPlan{},
		Outline: &wire.Outline{Steps: []*wire.StepOutline{{Tasks: 9}, {Tasks: 3}}},
	}
	save := func(op *wire.SaveTasks) *wire.Op { return &wire.Op{Op: &wire.Op_SaveTasks{SaveTasks: op}} }
	l.expect(t, accepted, open(lease), &wire.Op{Op: &wire.Op_Submit{Submit: submit}},
		save(&wire.SaveTasks{Job: 1, Fresh: []*wire.Range{{First: 0, Last: 1}}, Tasks: []*wire.Task{{Index: 2, Outcome: &wire.Outcome{}}}}),
		// A new leader finds the first tasks up to date again.
		save(&wire.SaveTasks{Job: 1, Fresh: []*wire.Range{{First: 0, Last: 1}, {First: 8, Last: 9}}, Tasks: []*wire.Task{{Index: 10, Step: 1, Running: true}}}),
		release(lease))
	l.view(t, func(tx *Tx) {
		outline, err := tx.Outline(tx.Job(1))
		must(t, err)
		first, second := outline.Steps[0], outline.Steps[1]
		equal(t, fmt.Sprint(first.Fresh, first.Succeeded, second.Fresh, second.Running, second.Stopped), "3 1 1 0 1")
	})

	must(t, l.db.Update(func(txn *badger.Txn) error {
		tx := &Tx{txn: txn}
		c := &change{Access: tx.As(admin), Command: &wire.Command{}, next: tx.counters()}
		c.forget(tx.Job(1))
		for _, table := range []byte{tableOutlines, tableFresh} {
			for range tx.scan(key(table), nil) {
				t.Errorf("table %d still has the job", table)
			}
		}
		return tx.broken
	}))
}
