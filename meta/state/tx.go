package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

// Each key starts with its table, so tables are only ever added at the end. The comments give the rest of the key and the value.
const (
	tableCounters    = 'A' + iota // → Counters
	tableInodes                   // inode → Inode
	tableEntries                  // directory's inode, name → inode
	tableContents                 // content → Content
	tablePieces                   // content, index → fragment, then keepsHeader if it does
	tableFragments                // fragment → Fragment
	tableReplicaSets              // rule and nodes → ReplicaSet
	tableSetMembers               // hash of a set's key, fragment → nothing
	tableBonds                    // bond, fragment → nothing
	tableScrub                    // → Scrub
	tableReigns                   // reign → Mark at its end
	tableDrains                   // node's name → Drain
	tableGone                     // ID of a node that was removed or wiped → nothing
	tableRemoved                  // node's name, serial → Node
	tableLeases                   // lease → Lease
	tablePins                     // lease, index → Entry
	tableGarbage                  // sequence number → Garbage
	tableNodes                    // name → Node
	tableSettings                 // key → Setting
	tableJobs                     // job → Job
	tablePlans                    // job → JobPlan
	tableTasks                    // job, index → Task
	tableUsersJobs                // user, NUL, complement of job → nothing
	tableExpiries                 // 'r' for a retry or 'l' for logs, job's end, job → nothing
	tableTotals                   // day, user, NUL, queue → Account
	tableQueues                   // name → Queue
	tableResources                // name → Resource
	tableXattrs                   // inode → Xattrs
	tableUsers                    // name → User
	tableGroups                   // name → Group, whose members are kept with the users
	tableRevoked                  // serial → User
	tableQuotas                   // 'u' or 'g', name → Quota
	tableReceipts                 // request → Receipt
	tableBundles                  // sequence number → ReceiptBundle
	tableFlowPages                // lease, index → FlowPage
	tableOrigins                  // content → Origin
	tableEstimates                // two bytes of a kind → Estimate
	tableOutlines                 // job → Outline
	tableFresh                    // job → a bit for each task that was up to date
	tableOtherNames               // inode, directory's inode, name → nothing, for each name but the one in the inode's parent
)

var keyCounters = key(tableCounters)

func key(table byte, parts ...[]byte) []byte {
	return append([]byte{table}, slices.Concat(parts...)...)
}

func u32(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
func u64(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// Tx reads one version of the state. A failure of the storage itself is kept and ends the whole
// transaction, so that methods return only the errors that a user can cause.
type Tx struct {
	txn    *badger.Txn
	broken error
	// recent has values that were read lately, since the paths of a batch mostly go through the same directories.
	recent map[string]recalled
}

// recalled is what a key has, if it exists.
type recalled struct {
	value  []byte
	exists bool
}

// A transaction recalls at most maxRecalled values, of up to maxRecalledSize bytes.
const (
	maxRecalled     = 256
	maxRecalledSize = 4 << 10
)

func (tx *Tx) check(err error) {
	if tx.broken == nil {
		tx.broken = err
	}
}

// raw returns the value at key, which the caller must not change.
func (tx *Tx) raw(key []byte) ([]byte, bool) {
	if known, ok := tx.recent[string(key)]; ok {
		return known.value, known.exists
	}
	value, exists := tx.load(key)
	if tx.recent == nil {
		tx.recent = map[string]recalled{}
	} else if len(tx.recent) == maxRecalled {
		clear(tx.recent)
	}
	if len(value) <= maxRecalledSize {
		tx.recent[string(key)] = recalled{value, exists}
	}
	return value, exists
}

func (tx *Tx) load(key []byte) ([]byte, bool) {
	item, err := tx.txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, false
	}
	var value []byte
	if err == nil {
		value, err = item.ValueCopy(nil)
	}
	tx.check(err)
	return value, err == nil
}

// get fills m and reports whether the key exists.
func (tx *Tx) get(key []byte, m proto.Message) bool {
	value, ok := tx.raw(key)
	tx.check(proto.Unmarshal(value, m))
	return ok
}

type message[T any] interface {
	*T
	proto.Message
}

// find returns the record at key, or nil.
func find[T any, P message[T]](tx *Tx, key []byte) P {
	if m := P(new(T)); tx.get(key, m) {
		return m
	}
	return nil
}

// need returns a record that another refers to. Its absence means that the store is damaged.
func need[T any, P message[T]](tx *Tx, key []byte) P {
	m := P(new(T))
	if !tx.get(key, m) {
		tx.check(wire.Faultf(wire.Fault_CORRUPT, "the metadata lacks the record %x", key))
	}
	return m
}

func (tx *Tx) put(key []byte, m proto.Message) {
	value, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	tx.check(err)
	tx.putRaw(key, value)
}

func (tx *Tx) putRaw(key, value []byte) {
	delete(tx.recent, string(key))
	tx.check(tx.txn.Set(key, value))
}

func (tx *Tx) delete(key []byte) {
	delete(tx.recent, string(key))
	tx.check(tx.txn.Delete(key))
}

// scan yields the rest of each key under prefix that sorts after after, with its value.
func (tx *Tx) scan(prefix, after []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		it := tx.txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
		defer it.Close()
		for it.Seek(slices.Concat(prefix, after)); it.Valid(); it.Next() {
			rest := it.Item().KeyCopy(nil)[len(prefix):]
			if len(after) > 0 && bytes.Equal(rest, after) {
				continue
			}
			value, err := it.Item().ValueCopy(nil)
			tx.check(err)
			if err != nil || !yield(rest, value) {
				return
			}
		}
	}
}

// records yields the records under prefix, in key order.
func records[T any, P message[T]](tx *Tx, prefix []byte) iter.Seq[P] {
	return recordsAfter[T, P](tx, prefix, nil)
}

func recordsAfter[T any, P message[T]](tx *Tx, prefix, after []byte) iter.Seq[P] {
	return func(yield func(P) bool) {
		for _, value := range tx.scan(prefix, after) {
			m := P(new(T))
			tx.check(proto.Unmarshal(value, m))
			if !yield(m) {
				return
			}
		}
	}
}

func (tx *Tx) counters() *wire.Counters {
	var counters wire.Counters
	tx.get(keyCounters, &counters)
	return &counters
}
