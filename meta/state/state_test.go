package state

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

const accepted wire.Fault_Kind = -1

// tester is what testing and rapid have in common.
type tester interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal[T any](t tester, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// ledger is a store with the log that raft would keep.
type ledger struct {
	*Store
	log    []*wire.Command
	serial uint64
}

func newLedger(t tester) *ledger {
	s, err := Open("")
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return &ledger{Store: s}
}

func (l *ledger) play(t tester, i int) *Result {
	result, err := l.Apply(uint64(i+1), proto.CloneOf(l.log[i]))
	must(t, err)
	return result
}

func (l *ledger) expect(t tester, want wire.Fault_Kind, ops ...*wire.Op) *Result {
	t.Helper()
	l.log = append(l.log, &wire.Command{Version: Format, TimeNanos: int64(len(l.log)), User: "ann", Ops: ops})
	result := l.play(t, len(l.log)-1)
	if refused := result.Refused; refused == nil && want != accepted || refused != nil && refused.Kind != want {
		t.Fatalf("%v: refused with %v, want %v", ops, refused, want)
	}
	return result
}

func (l *ledger) view(t tester, read func(*Tx)) {
	must(t, l.View(func(tx *Tx) error { read(tx); return nil }))
}

// leftovers returns the keys that an empty cluster would not have.
func (l *ledger) leftovers(t tester) (keys []string) {
	l.view(t, func(tx *Tx) {
		for k := range tx.scan(nil, nil) {
			if !bytes.Equal(k, keyCounters) && !bytes.Equal(k, key(tableInodes, u64(rootInode))) {
				keys = append(keys, string(k))
			}
		}
	})
	return keys
}

func (l *ledger) newID(prefix []byte) []byte {
	l.serial++
	return binary.BigEndian.AppendUint64(slices.Clone(prefix), l.serial)
}

func (l *ledger) newLease() []byte { return l.newID(make([]byte, wire.LeaseIDSize-8)) }

func (l *ledger) fragment(lease []byte, size int64) *wire.Fragment {
	return &wire.Fragment{Id: l.newID(lease), Size: size, Sha256: make([]byte, 32), Copies: 2, Nodes: []uint32{uint32(2 + size%2), 1}}
}

// written returns a lease, and a content of one fragment staged under it.
func (l *ledger) written(t tester) (lease, content []byte) {
	lease = l.newLease()
	content = l.newID(lease)
	l.expect(t, accepted, open(lease), stage(content, 0, l.fragment(lease, 1)))
	return lease, content
}

func save(t tester, s *Store) []byte {
	snapshot := s.Snapshot()
	defer snapshot.Release()
	var saved bytes.Buffer
	must(t, snapshot.Save(&saved))
	return saved.Bytes()
}

func open(lease []byte) *wire.Op     { return &wire.Op{Op: &wire.Op_OpenLease{OpenLease: lease}} }
func release(lease []byte) *wire.Op  { return &wire.Op{Op: &wire.Op_ReleaseLease{ReleaseLease: lease}} }
func collect(budget uint32) *wire.Op { return &wire.Op{Op: &wire.Op_Collect{Collect: budget}} }

func mkdir(p string, parents bool) *wire.Op {
	return &wire.Op{Op: &wire.Op_Mkdir{Mkdir: &wire.Mkdir{Path: []byte(p), Parents: parents}}}
}

func remove(p string, recursive bool) *wire.Op {
	return &wire.Op{Op: &wire.Op_Remove{Remove: &wire.Remove{Path: []byte(p), Recursive: recursive}}}
}

func stage(content []byte, first uint32, fragments ...*wire.Fragment) *wire.Op {
	return &wire.Op{Op: &wire.Op_Stage{Stage: &wire.Stage{Content: content, First: first, Fragments: fragments}}}
}

func publish(content []byte, p string, fragments int) *wire.Op {
	return &wire.Op{Op: &wire.Op_Publish{Publish: &wire.Publish{Content: content, Path: []byte(p), Fragments: uint32(fragments)}}}
}

func mark(fragment []byte, node uint32, damaged bool) *wire.Op {
	return &wire.Op{Op: &wire.Op_MarkReplica{MarkReplica: &wire.MarkReplica{Fragment: fragment, Node: node, Damaged: damaged}}}
}

func set(key, value string) *wire.Op {
	return &wire.Op{Op: &wire.Op_Set{Set: &wire.Setting{Key: key, Value: value}}}
}

func TestRefusedCommandChangesNothing(t *testing.T) {
	l := newLedger(t)
	lease, content := l.written(t)
	twice, homeless := l.fragment(lease, 1), l.fragment(lease, 1)
	homeless.Nodes = nil
	before := save(t, l.Store)
	for kind, ops := range map[wire.Fault_Kind][]*wire.Op{
		wire.Fault_INVALID: {
			{}, remove("/", true), mkdir("/a/../b", true), publish(content, "/f", 2), publish(l.newID(lease), "/f", 0),
			stage(content, 1, l.fragment(l.newLease(), 1)), stage(content, 1, twice, twice), stage(content, 1, homeless),
			set("copies", "0"), set("tree.fanout", "1"), set("locality.wait", "-1s"), set("colour", "red"),
		},
		wire.Fault_LIMIT:  {stage(content, wire.MaxFragments, twice), mkdir("/"+strings.Repeat("x", 256), false)},
		wire.Fault_LAPSED: {stage([]byte("short"), 0, twice)},
	} {
		for _, op := range ops {
			l.expect(t, kind, mkdir("/first", false), op)
			equal(t, save(t, l.Store), before)
		}
	}
}

func TestGlob(t *testing.T) {
	l := newLedger(t)
	_, content := l.written(t)
	for _, p := range strings.Fields("/d/a.log /d/b.log /d/c.txt /d/.e.log /e/a.log /f /odd/[x] /odd/x /odd/*y") {
		l.expect(t, accepted, publish(content, p, 1))
	}
	for pattern, want := range map[string]string{
		"/d/*.log": "/d/a.log /d/b.log", "/*/a.log": "/d/a.log /e/a.log", "/?": "/d /e /f", "/d/.*": "/d/.e.log",
		"/d/[!a].*": "/d/b.log /d/c.txt", "/d/[a-b].lo?": "/d/a.log /d/b.log", "/odd/[x]": "/odd/[x]", `/odd/\**`: "/odd/*y",
		"/d/*.gz": "", "/d/[": "", "/f*/*": "", "/missing": "",
	} {
		var got []string
		err := l.View(func(tx *Tx) error {
			return tx.Glob(pattern, func(e *wire.Entry) error { got = append(got, string(e.Path)); return nil })
		})
		if strings.Join(got, " ") != want || wire.IsKind(err, wire.Fault_NOT_FOUND) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", pattern, got, err, want)
		}
	}
}

func TestJobOutputsAppearTogether(t *testing.T) {
	for second, want := range map[string]wire.Job_State{"/err": wire.Job_DONE, "/dir": wire.Job_FAILED} {
		l := newLedger(t)
		lease, content := l.written(t)
		submit := &wire.Op{Op: &wire.Op_Submit{Submit: &wire.Submit{
			Job: &wire.Job{Lease: lease, Tasks: 1}, Plan: &wire.JobPlan{Spec: &wire.JobSpec{Env: [][]byte{[]byte("A=private")}}},
		}}}
		finish := &wire.Op{Op: &wire.Op_SaveTask{SaveTask: &wire.SaveTask{Job: 1, Task: &wire.Task{Outcome: &wire.Outcome{LocalBytes: 7}}}}}
		l.expect(t, accepted, mkdir("/dir", false), submit, finish, finish)
		l.expect(t, wire.Fault_EXISTS, submit)
		l.expect(t, accepted, &wire.Op{Op: &wire.Op_EndJob{EndJob: &wire.EndJob{Job: 1, State: wire.Job_DONE, Outputs: []*wire.Publish{
			publish(content, "/out", 1).GetPublish(), publish(content, second, 1).GetPublish(),
		}}}})
		equal(t, bytes.Contains(save(t, l.Store), []byte("private")), true)
		l.expect(t, accepted, release(lease))
		equal(t, bytes.Contains(save(t, l.Store), []byte("private")), false)
		l.view(t, func(tx *Tx) {
			_, err := tx.Stat("/out")
			job := tx.Job(1)
			equal(t, []any{job.State, err == nil, job.TasksFinished, job.LocalBytes}, []any{want, want == wire.Job_DONE, uint32(1), int64(7)})
		})
	}
}

func TestWipedDiskIsAnotherNode(t *testing.T) {
	l := newLedger(t)
	var ids []uint32
	for _, disk := range []string{"old", "old", "new"} {
		ids = append(ids, l.expect(t, accepted, &wire.Op{Op: &wire.Op_JoinNode{JoinNode: &wire.Node{Name: "n", Disk: disk}}}).Node.Id)
	}
	equal(t, ids, []uint32{1, 1, 2})
}

func TestCutRestoreClaimsNoEntries(t *testing.T) {
	l := newLedger(t)
	l.written(t)
	saved := save(t, l.Store)
	equal(t, l.Restore(bytes.NewReader(saved[:len(saved)-1])) != nil, true)
	applied, err := l.Applied()
	must(t, err)
	equal(t, applied, 0)
}
