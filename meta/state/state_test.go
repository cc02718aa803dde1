package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

const (
	accepted wire.Fault_Kind = -1
	admin                    = "ann"
)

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
	// user sends the commands.
	user string
}

func newLedger(t tester) *ledger {
	s, err := Open("")
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	l := &ledger{Store: s}
	l.expect(t, accepted, &wire.Op{Op: &wire.Op_AddUser{AddUser: &wire.User{Name: admin, Admin: true, Owner: true}}})
	l.user = admin
	return l
}

func (l *ledger) play(t tester, i int) *Result {
	// Encoding turns nil messages into empty ones, as it does in the real log.
	var command wire.Command
	data, err := proto.Marshal(l.log[i])
	must(t, errors.Join(err, proto.Unmarshal(data, &command)))
	result, err := l.Apply(uint64(i+1), &command)
	must(t, err)
	return result
}

func (l *ledger) expect(t tester, want wire.Fault_Kind, ops ...*wire.Op) *Result {
	t.Helper()
	l.log = append(l.log, &wire.Command{Version: Format, TimeNanos: int64(len(l.log)), User: l.user, Ops: ops})
	result := l.play(t, len(l.log)-1)
	if refused := result.Refused; refused == nil && want != accepted || refused != nil && refused.Kind != want {
		t.Fatalf("%v: refused with %v, want %v", ops, refused, want)
	}
	return result
}

// alone applies an independent op. Its command is committed even if it is refused, so it must have changed nothing.
func (l *ledger) alone(t tester, op *wire.Op) *Result {
	t.Helper()
	dump := func() (all []byte) {
		l.view(t, func(tx *Tx) {
			counters := tx.counters()
			counters.Applied = 0
			all = []byte(counters.String())
			for k, value := range tx.scan(nil, keyCounters) {
				all = append(append(all, k...), value...)
			}
		})
		return all
	}
	before := dump()
	l.log = append(l.log, &wire.Command{Version: Format, TimeNanos: int64(len(l.log)), User: l.user, Ops: []*wire.Op{op}, Independent: true})
	result := l.play(t, len(l.log)-1)
	if must(t, result.Refused.Err()); result.Refusals != nil && (result.Freed != nil || !bytes.Equal(dump(), before)) {
		t.Fatalf("%v was refused with %v, and changed the state", op, result.Refusals[0])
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
			kept := []byte{tableCounters, tableUsers, tableGroups, tableRevoked, tableQuotas}
			if !slices.Contains(kept, k[0]) && !bytes.Equal(k, inodeKey(rootInode)) && !bytes.Equal(k, xattrsKey(rootInode)) {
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
	return &wire.Fragment{Id: l.newID(lease), Size: size, Sha256: make([]byte, 32), Rule: &wire.Rule{Copies: 2}, Nodes: []uint32{uint32(2 + size%2), 1}}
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

func remove(p string, scope wire.Remove_Scope) *wire.Op {
	return &wire.Op{Op: &wire.Op_Remove{Remove: &wire.Remove{Path: []byte(p), Scope: scope}}}
}

func stage(content []byte, first uint32, fragments ...*wire.Fragment) *wire.Op {
	return &wire.Op{Op: &wire.Op_Stage{Stage: &wire.Stage{Content: content, First: first, Fragments: fragments}}}
}

func publish(content []byte, p string, fragments int) *wire.Op {
	return &wire.Op{Op: &wire.Op_Publish{Publish: &wire.Publish{Content: content, Path: []byte(p), Fragments: uint32(fragments)}}}
}

func mark(fragment []byte, node uint32, damaged bool) *wire.Op {
	mark := &wire.MarkReplica{Fragment: fragment, Node: node}
	if damaged {
		mark.State = wire.MarkReplica_DAMAGED
	}
	return (&wire.Upkeep{Op: &wire.Upkeep_MarkReplica{MarkReplica: mark}}).AsOp()
}

func set(key, value string) *wire.Op {
	return &wire.Op{Op: &wire.Op_Set{Set: &wire.Setting{Key: key, Value: value}}}
}

func link(kind wire.Link_Kind, from, to string, exclusive bool) *wire.Op {
	return &wire.Op{Op: &wire.Op_Link{Link: &wire.Link{Kind: kind, From: []byte(from), To: []byte(to), Exclusive: exclusive}}}
}

func setAttributes(op *wire.SetAttributes) *wire.Op {
	return &wire.Op{Op: &wire.Op_SetAttributes{SetAttributes: op}}
}

func setXattr(p string, x *wire.Xattr) *wire.Op {
	return &wire.Op{Op: &wire.Op_SetXattr{SetXattr: &wire.SetXattr{Path: []byte(p), Xattr: x}}}
}

func addUser(name string) *wire.Op {
	return &wire.Op{Op: &wire.Op_AddUser{AddUser: &wire.User{Name: name, Serial: "of " + name}}}
}

func removeUser(name string) *wire.Op { return &wire.Op{Op: &wire.Op_RemoveUser{RemoveUser: name}} }

func editGroup(action wire.EditGroup_Action, name string, members ...string) *wire.Op {
	return &wire.Op{Op: &wire.Op_EditGroup{EditGroup: &wire.EditGroup{Action: action, Group: &wire.Group{Name: name, Members: members}}}}
}

func TestRefusedCommandChangesNothing(t *testing.T) {
	l := newLedger(t)
	lease, content := l.written(t)
	twice, homeless := l.fragment(lease, 1), l.fragment(lease, 1)
	homeless.Nodes = nil
	before := save(t, l.Store)
	for kind, ops := range map[wire.Fault_Kind][]*wire.Op{
		wire.Fault_INVALID: {
			{}, remove("/", wire.Remove_TREE), mkdir("/a/../b", true), publish(content, "/f", 2), publish(l.newID(lease), "/f", 0),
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
			return tx.As(admin).Glob(pattern, func(e *wire.Entry) error { got = append(got, string(e.Path)); return nil })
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
		finish := &wire.Op{Op: &wire.Op_SaveTasks{SaveTasks: &wire.SaveTasks{Job: 1, Tasks: []*wire.Task{{Outcome: &wire.Outcome{LocalBytes: 7}}}}}}
		l.expect(t, accepted, mkdir("/dir", false), submit, finish, finish)
		l.expect(t, wire.Fault_EXISTS, submit)
		l.expect(t, accepted, &wire.Op{Op: &wire.Op_EndJob{EndJob: &wire.EndJob{Job: 1, State: wire.Job_DONE, Outputs: []*wire.Publish{
			publish(content, "/out", 1).GetPublish(), publish(content, second, 1).GetPublish(),
		}}}})
		equal(t, bytes.Contains(save(t, l.Store), []byte("private")), true)
		l.expect(t, accepted, release(lease))
		// A failed job keeps it, for a retry.
		equal(t, bytes.Contains(save(t, l.Store), []byte("private")), want == wire.Job_FAILED)
		l.expect(t, accepted, &wire.Op{Op: &wire.Op_Expire{Expire: &wire.Expire{RetriesBeforeNanos: 1 << 62}}})
		equal(t, bytes.Contains(save(t, l.Store), []byte("private")), false)
		l.view(t, func(tx *Tx) {
			_, err := tx.As(admin).Stat("/out", true)
			job := tx.Job(1)
			equal(t, []any{job.State, err == nil, job.TasksFinished, job.Use.GetLocalBytes()}, []any{want, want == wire.Job_DONE, uint32(1), int64(7)})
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

// A panic or an error in Apply would come again at every start.
func TestMalformedOpsAreRefused(t *testing.T) {
	l := newLedger(t)
	lease, content := l.written(t)
	l.expect(t, accepted, publish(content, "/f", 1), link(wire.Link_SYMBOLIC, strings.Repeat("x", 256), "/long", true))
	// Badger takes keys of up to 65,000 bytes.
	long := strings.Repeat("x", 70_000)
	for _, op := range []*wire.Op{
		{Op: &wire.Op_Mkdir{}}, {Op: &wire.Op_Remove{}}, {Op: &wire.Op_Rename{}}, {Op: &wire.Op_Link{}}, {Op: &wire.Op_Pin{}},
		{Op: &wire.Op_Stage{}}, {Op: &wire.Op_Publish{}}, {Op: &wire.Op_SetAttributes{}}, {Op: &wire.Op_SetXattr{}},
		{Op: &wire.Op_AddUser{}}, {Op: &wire.Op_EditGroup{}}, {Op: &wire.Op_SetQuota{}}, {Op: &wire.Op_Set{}},
		mkdir("/"+long, true), mkdir("/long", true), publish(nil, "/long", 0), publish([]byte(long), "/g", 1),
		stage([]byte(long), 0), stage(l.newID(lease), 0, nil), stage(l.newID(lease), 1<<32-1, l.fragment(lease, 1)),
		link(wire.Link_SYMBOLIC, long, "/g", true), link(wire.Link_SYMBOLIC, "", "/g", true), link(wire.Link_SYMBOLIC, "a\x00", "/g", true),
		setXattr("/f", nil), setXattr("/f", &wire.Xattr{Name: []byte(long)}), setXattr("/f", &wire.Xattr{Name: []byte("k"), Value: []byte(long)}),
		setAttributes(&wire.SetAttributes{Path: []byte("/f"), Owner: long}), setAttributes(&wire.SetAttributes{Path: []byte("/f"), Group: long}),
		addUser(long), addUser("a/b"), addUser(admin), removeUser(long), removeUser(admin), set(long, "1"),
		editGroup(wire.EditGroup_ADD, long), editGroup(wire.EditGroup_ADD, "g", admin, long), editGroup(wire.EditGroup_REMOVE, admin),
		{Op: &wire.Op_SetQuota{SetQuota: &wire.Quota{Name: long}}}, {Op: &wire.Op_SetQuota{SetQuota: &wire.Quota{Name: long, Group: true}}},
		{Op: &wire.Op_AddUser{AddUser: &wire.User{Name: "second", Owner: true}}},
		{Op: &wire.Op_Publish{Publish: &wire.Publish{Path: []byte("/g"), Records: &wire.Records{Format: []byte(long)}}}},
		{Op: &wire.Op_Publish{Publish: &wire.Publish{Path: []byte("/g"), Content: l.newID(lease), Only: &wire.Fragment{}}}},
	} {
		if l.alone(t, op).Refusals == nil {
			t.Errorf("%.200v was accepted", op)
		}
	}
}

// The collector would take the new content's fragment for the old one's, and leave a file that has none.
func TestContentIsNotReusedBeforeItIsCollected(t *testing.T) {
	l := newLedger(t)
	lease, _ := l.written(t)
	content := l.newID(lease)
	small := func() *wire.Op {
		op := publish(content, "/f", 1)
		op.GetPublish().Only = l.fragment(lease, 1)
		return op
	}
	l.expect(t, accepted, small(), remove("/f", wire.Remove_NOT_DIR))
	l.expect(t, wire.Fault_INVALID, small())
	l.expect(t, wire.Fault_INVALID, stage(content, 0, l.fragment(lease, 1)))
}

func TestOutputsKeepOneHeader(t *testing.T) {
	l := newLedger(t)
	lease, content := l.written(t)
	headed := func(sum string) *wire.Fragment {
		f := l.fragment(lease, 10)
		f.Skip, f.HeaderSha256 = 4, []byte(sum)
		return f
	}
	l.expect(t, accepted, stage(content, 2, headed("same")), stage(content, 1, headed("same")))
	l.expect(t, wire.Fault_INVALID, stage(content, 3, headed("other")))
	l.expect(t, accepted, publish(content, "/f", 3), publish(content, "/g", 3))
	l.view(t, func(tx *Tx) {
		entry, err := tx.As(admin).Stat("/g", true)
		must(t, err)
		fragments := tx.Fragments(content, 0, 3)
		equal(t, []int64{entry.Inode.Size, fragments[1].Skip, fragments[2].Skip}, []int64{1 + 10 + 6, 0, 4})
	})
}

// These need more set-up than random histories often give.
func TestRightsOverOthersEntries(t *testing.T) {
	l := newLedger(t)
	made := func(p string, mode uint32) *wire.Op {
		return &wire.Op{Op: &wire.Op_Mkdir{Mkdir: &wire.Mkdir{Path: []byte(p), Mode: mode}}}
	}
	rename := func(from, to string) *wire.Op {
		return &wire.Op{Op: &wire.Op_Rename{Rename: &wire.Rename{From: []byte(from), To: []byte(to)}}}
	}
	l.expect(t, accepted, addUser("bob"), made("/open", 0o777), made("/open/anns", 0o755), made("/open/sticky", 0o1777), publish(nil, "/open/sticky/f", 0))
	l.user = "bob"
	l.expect(t, wire.Fault_DENIED, rename("/open/anns", "/home/bob/d"))
	l.expect(t, accepted, rename("/open/anns", "/open/renamed"))
	equal(t, l.View(func(tx *Tx) error { return tx.As("bob").CanRemoveTree("/open") }).Error(), "/open/sticky/f: permission denied")
}

func TestAccounts(t *testing.T) {
	l := newLedger(t)
	limit := func(bytes, files *int64) *wire.Op {
		return &wire.Op{Op: &wire.Op_SetQuota{SetQuota: &wire.Quota{Name: "bob", MaxBytes: bytes, MaxFiles: files}}}
	}
	l.expect(t, accepted, addUser("bob"), addUser("cy"), editGroup(wire.EditGroup_ADD, "staff", "bob"), editGroup(wire.EditGroup_ADD, "gone", "bob"),
		editGroup(wire.EditGroup_REMOVE, "gone"), limit(new(int64(5)), new(int64(7))), limit(new(int64(-1)), nil))
	// The user's files would be open to the group's members.
	l.expect(t, wire.Fault_EXISTS, addUser("staff"))
	seen := func() (rows []string) {
		l.view(t, func(tx *Tx) {
			for _, q := range tx.As("bob").Accounts().Quotas {
				rows = append(rows, fmt.Sprint(q.Name, " ", q.Group, q.Files, q.GetMaxFiles(), q.GetMaxBytes()))
			}
		})
		return rows
	}
	equal(t, seen(), []string{"bob false 1 7 0", "bob true 1 0 0", "staff true 0 0 0"})
	l.expect(t, accepted, removeUser("bob"))
	equal(t, seen(), nil)
	l.expect(t, accepted, addUser("bob"))
	equal(t, seen(), []string{"bob false 1 7 0", "bob true 1 0 0"})
}
