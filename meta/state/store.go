// Package state is the metadata state machine: namespace, fragments, nodes, leases and the job ledger, on badger.
// It is deterministic. Times and random IDs arrive in commands.
package state

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"gridfield/internal/wire"
)

// Format is the version of the stored records and of the commands.
const Format = 3

// ErrOtherFormat is the error for records that this program cannot read.
var ErrOtherFormat = fmt.Errorf("this program reads format %d", Format)

// Store holds the applied state. Raft's log is the synced copy, so writes here are not synced one by one.
type Store struct {
	db *badger.DB
}

// Open opens the store in dir, or makes an empty one. With no dir it lives in memory.
func Open(dir string) (*Store, error) {
	db, err := badger.Open(badger.DefaultOptions(dir).
		WithInMemory(dir == "").
		WithLogger(badgerLog{}).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		WithMemTableSize(32 << 20).
		WithNumMemtables(2).
		WithNumCompactors(2).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithValueLogFileSize(16 << 20).
		WithVerifyValueChecksum(true).
		WithChecksumVerificationMode(options.OnTableRead))
	if err != nil {
		return nil, err
	}
	s := &Store{db: db}
	err = s.View(func(tx *Tx) error {
		if format := tx.counters().Format; format != 0 && format != Format {
			return fmt.Errorf("%s has format %d: %w", dir, format, ErrOtherFormat)
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// Close flushes and closes the store.
func (s *Store) Close() error { return s.db.Close() }

// View runs read on one unchanging version of the state.
func (s *Store) View(read func(*Tx) error) error {
	tx := &Tx{txn: s.db.NewTransaction(false)}
	defer tx.txn.Discard()
	err := read(tx)
	if tx.broken != nil {
		return tx.broken
	}
	return err
}

// Read is View for a function that returns a value.
func Read[T any](s *Store, read func(*Tx) (T, error)) (value T, err error) {
	err = s.View(func(tx *Tx) error {
		value, err = read(tx)
		return err
	})
	return value, err
}

// Applied returns the index of the last log entry in the store.
func (s *Store) Applied() (uint64, error) {
	return Read(s, func(tx *Tx) (uint64, error) { return tx.counters().Applied, nil })
}

// Compact returns the space of dead large values.
func (s *Store) Compact() {
	for s.db.RunValueLogGC(0.5) == nil {
		continue
	}
}

// Result is what a command did.
type Result struct {
	// Refused is why the command changed nothing.
	Refused *wire.Fault
	// Refusals are why some of its independent ops did, by their places.
	Refusals map[uint32]*wire.Fault
	// Repeats has the receipts of the requests that had been applied before, by the places of their first ops.
	Repeats map[uint32]*wire.Receipt
	// Made has the inodes that its Make ops made, by their places.
	Made map[uint32]uint64
	// Pins are the entries that it pinned, numbered from FirstPin.
	Pins     []*wire.Entry
	FirstPin uint32
	Node     *wire.Node
	// Jobs are those that it submitted, changed or ended.
	Jobs []*wire.Job
	// Freed fragments have left the catalogue, so their replicas can go.
	Freed []*wire.Fragment
	// Garbage is set while there is some to collect, and Replicas if any may now be out of line with their rules.
	Garbage, Replicas bool
}

// Apply applies the log entry at index, unless the store has it already.
// An error means that the store is broken, and the server must stop.
func (s *Store) Apply(index uint64, command *wire.Command) (*Result, error) {
	if command.Version != Format {
		return nil, fmt.Errorf("log entry %d has version %d, and this program reads version %d", index, command.Version, Format)
	}
	tx := &Tx{txn: s.db.NewTransaction(true)}
	defer tx.txn.Discard()
	c := &change{Access: tx.As(command.User), Command: command, next: tx.counters()}
	if index <= c.next.Applied {
		return &Result{}, tx.broken
	}
	refusal := c.applyRequests()
	c.next.Format, c.next.Applied = Format, index
	tx.put(keyCounters, c.next)
	switch {
	case errors.Is(tx.broken, badger.ErrTxnTooBig):
		return &Result{Refused: wire.Faultf(wire.Fault_LIMIT, "the change is too large for one step")}, nil
	case tx.broken != nil:
		return nil, tx.broken
	case refusal != nil:
		// The index is not stored: a replay meets the same state, and refuses again.
		return &Result{Refused: wire.AsFault(refusal)}, nil
	}
	c.result.Garbage = c.next.GarbageHead < c.next.GarbageTail
	return &c.result, tx.txn.Commit()
}

// change is a command on its way into the store.
type change struct {
	*Access
	*wire.Command
	next   *wire.Counters
	result Result
}

// apply changes nothing if it refuses an op that a client may send.
func (c *change) apply(whole *wire.Op) error {
	switch op := whole.Op.(type) {
	case *wire.Op_Mkdir:
		return c.mkdir(op.Mkdir)
	case *wire.Op_Make:
		return c.makeInode(op.Make)
	case *wire.Op_Remove:
		return c.remove(op.Remove)
	case *wire.Op_OpenLease:
		c.put(key(tableLeases, op.OpenLease), &wire.Lease{Id: op.OpenLease, User: c.User})
	case *wire.Op_ReleaseLease:
		c.release(op.ReleaseLease)
	case *wire.Op_Pin:
		return c.pin(op.Pin)
	case *wire.Op_Unpin:
		return c.unpin(op.Unpin)
	case *wire.Op_Share:
		return c.share(op.Share)
	case *wire.Op_Stage:
		return c.stage(op.Stage)
	case *wire.Op_Publish:
		return c.publish(op.Publish)
	case *wire.Op_Rename:
		return c.rename(op.Rename)
	case *wire.Op_Link:
		return c.link(op.Link)
	case *wire.Op_SetAttributes:
		return c.setAttributes(op.SetAttributes)
	case *wire.Op_SetXattr:
		return c.setXattr(op.SetXattr)
	case *wire.Op_AddUser:
		return c.addUser(op.AddUser)
	case *wire.Op_RemoveUser:
		return c.removeUser(op.RemoveUser)
	case *wire.Op_EditGroup:
		return c.editGroup(op.EditGroup)
	case *wire.Op_SetQuota:
		return c.setQuota(op.SetQuota)
	case *wire.Op_Collect:
		c.collect(int(op.Collect))
	case *wire.Op_Set:
		return c.set(op.Set)
	case *wire.Op_JoinNode:
		return c.joinNode(op.JoinNode)
	case *wire.Op_EnrolNode:
		return c.enrolNode(op.EnrolNode)
	case *wire.Op_NodeDown:
		c.nodeDown(op.NodeDown)
	case *wire.Op_Upkeep:
		return c.upkeep(op.Upkeep)
	case *wire.Op_SetRule:
		return c.setRule(op.SetRule)
	case *wire.Op_LapseLease:
		if lease, _ := c.Lease(op.LapseLease); !lease.GetDetached() {
			c.release(op.LapseLease)
		}
	default:
		return c.applyToJobs(whole)
	}
	return nil
}

type badgerLog struct{}

func (badgerLog) Errorf(format string, args ...any)   { slog.Error(fmt.Sprintf(format, args...)) }
func (badgerLog) Warningf(format string, args ...any) { slog.Warn(fmt.Sprintf(format, args...)) }
func (badgerLog) Infof(string, ...any)                {}
func (badgerLog) Debugf(string, ...any)               {}
