package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gridfield/internal/wire"
)

// draft is the model of a content: its fragments by index.
type draft struct {
	id        []byte
	pieces    map[uint32]*wire.Fragment
	published bool
}

func (d *draft) whole() bool {
	return len(d.pieces) > 0 && int(slices.Max(slices.Collect(maps.Keys(d.pieces)))) == len(d.pieces)-1
}

// model is what the store should hold, as a plain tree.
type model struct {
	*ledger
	root   *node
	leases [][]byte
	// holders has the user of each open lease, and pins what it keeps.
	holders map[string]string
	pins    map[string][]*draft
	drafts  []*draft
	// unfreed has the fragments that were staged, and not yet reported as freed.
	unfreed        map[string]bool
	staff, removed map[string]bool
	// limits are of bytes and files, by the quota's key.
	limits  map[string][2]int64
	reasons []wire.Fault_Kind
}

// judge compares an outcome with the reasons that were noted, and reports whether it is a success.
func (m *model) judge(t *rapid.T, what any, fault *wire.Fault) bool {
	if fault == nil && m.reasons != nil || fault != nil && !slices.Contains(m.reasons, fault.Kind) {
		t.Fatalf("%v by %s: refused with %v, want one of %v", what, m.user, fault, m.reasons)
	}
	m.reasons = nil
	return fault == nil
}

func (m *model) ask(t *rapid.T, read func(*Access) error) bool {
	return m.judge(t, "a read", wire.AsFault(m.View(func(tx *Tx) error { return read(tx.As(m.user)) })))
}

func (m *model) step(t *rapid.T, op *wire.Op) bool {
	result := m.alone(t, op)
	for _, fragment := range result.Freed {
		if !m.unfreed[string(fragment.Id)] {
			t.Fatalf("fragment %x was freed twice", fragment.Id)
		}
		delete(m.unfreed, string(fragment.Id))
	}
	return m.judge(t, op, result.Refusals[0])
}

func (m *model) needLease(lease []byte) {
	m.object(m.holders[string(lease)] != m.user, wire.Fault_LAPSED)
}

func pickRecent[T any](t *rapid.T, from []T) T {
	if len(from) == 0 {
		t.Skip("nothing to pick")
	}
	return from[len(from)-1-rapid.IntRange(0, min(2, len(from)-1)).Draw(t, "age")]
}

func (m *model) open(t *rapid.T) {
	lease := m.newLease()
	m.step(t, open(lease))
	m.leases, m.holders[string(lease)] = append(m.leases, lease), m.user
}

func (m *model) release(t *rapid.T) {
	lease := pickRecent(t, m.leases)
	m.step(t, release(lease))
	delete(m.pins, string(lease))
	delete(m.holders, string(lease))
}

func (m *model) pin(t *rapid.T) {
	lease, p := pickRecent(t, m.leases), m.old(t)
	m.needLease(lease)
	s, ok := m.find(p, true)
	if ok {
		m.need(s.found, "r")
	}
	if m.step(t, &wire.Op{Op: &wire.Op_Pin{Pin: &wire.Pin{Lease: lease, Paths: [][]byte{[]byte(p)}}}}) && s.found.data != nil {
		m.pins[string(lease)] = append(m.pins[string(lease)], s.found.data)
	}
}

func (m *model) begin(t *rapid.T, lease []byte) {
	m.drafts = append(m.drafts, &draft{id: m.newID(lease), pieces: map[uint32]*wire.Fragment{}})
	m.stage(t, m.drafts[len(m.drafts)-1], 0)
}

func (m *model) stage(t *rapid.T, d *draft, first uint32) {
	lease := wire.LeaseOf(d.id)
	var fragments []*wire.Fragment
	for _, size := range rapid.SliceOfN(rapid.Int64Range(0, 99), 1, 3).Draw(t, "sizes") {
		fragments = append(fragments, m.fragment(lease, size))
	}
	m.needLease(lease)
	m.object(d.published, wire.Fault_INVALID)
	if m.step(t, stage(d.id, first, fragments...)) {
		for i, fragment := range fragments {
			d.pieces[first+uint32(i)], m.unfreed[string(fragment.Id)] = fragment, true
		}
		m.pins[string(lease)] = append(m.pins[string(lease)], d)
	}
}

// publish sends the one fragment of a small file with the op, and takes a nil draft for an empty file.
func (m *model) publish(t *rapid.T, d *draft, small bool) {
	p, exclusive, file := m.fresh(t), rapid.Bool().Draw(t, "exclusive"), &node{data: d, mode: someMode.Draw(t, "mode") & 0o777}
	op := publish(nil, p, 0)
	if d != nil {
		op = publish(d.id, p, len(d.pieces))
		m.needLease(wire.LeaseOf(d.id))
		m.object(!d.whole(), wire.Fault_INVALID)
	}
	if op.GetPublish().Exclusive, op.GetPublish().Mode = exclusive, file.mode; small {
		op.GetPublish().Only = d.pieces[0]
	}
	if _, write := m.needWrite(t, p, exclusive, file); m.step(t, op) && write().data != nil {
		if d.published = true; small {
			m.unfreed[string(d.pieces[0].Id)] = true
		}
	}
}

func (m *model) put(t *rapid.T) {
	m.open(t)
	switch lease := m.leases[len(m.leases)-1]; rapid.SampledFrom([]string{"staged", "small", "empty"}).Draw(t, "how") {
	case "staged":
		m.begin(t, lease)
		m.publish(t, m.drafts[len(m.drafts)-1], false)
	case "small":
		m.publish(t, &draft{id: m.newID(lease), pieces: map[uint32]*wire.Fragment{0: m.fragment(lease, rapid.Int64Range(1, 99).Draw(t, "size"))}}, true)
	default:
		m.publish(t, nil, false)
	}
}

func (m *model) mark(t *rapid.T) {
	m.step(t, mark(pickRecent(t, m.drafts).pieces[0].GetId(), rapid.Uint32Range(1, 3).Draw(t, "node"), rapid.Bool().Draw(t, "damaged")))
}

// checkContent sees that the store has all of a content's fragments.
func (m *model) checkContent(t *rapid.T, tx *Tx, d *draft) {
	for index, want := range d.pieces {
		if got := tx.Fragments(d.id, index, 1)[0]; !bytes.Equal(got.Id, want.Id) || !m.unfreed[string(want.Id)] {
			t.Fatalf("fragment %d of %x is %x or was freed, want %x", index, d.id, got.Id, want.Id)
		}
	}
}

func (m *model) checkTree(t *rapid.T, tx *Tx) {
	type row struct {
		path, target, owner, group, xattr, content string
		dir                                        bool
		mode                                       uint32
		size                                       int64
		// firstName shows which names are one file.
		firstName string
	}
	var got, want []row
	numbers, nodes := map[uint64]string{}, map[*node]string{}
	root, err := tx.As("").Stat("/", false)
	must(t, err)
	must(t, tx.As("").Tree(root, func(e *wire.Entry) error {
		p, n, xattr := string(e.Path), e.Inode, ""
		for _, x := range tx.xattrs(step{number: e.Number}).Xattrs {
			xattr += string(x.Value)
		}
		numbers[e.Number] = cmp.Or(numbers[e.Number], p)
		got = append(got, row{p, string(n.Target), n.Owner, n.Group, xattr, string(n.Content), n.Dir, n.Mode, n.Size, numbers[e.Number]})
		return nil
	}))
	m.root.each("/", func(p string, n *node) {
		d := cmp.Or(n.data, &draft{})
		m.checkContent(t, tx, d)
		nodes[n] = cmp.Or(nodes[n], p)
		want = append(want, row{p, n.target, n.owner, n.group, n.xattr, string(d.id), n.isDir(), n.mode, n.size(), nodes[n]})
	})
	equal(t, got, want)
}

// recount checks the stored counts against the tables, which include what is waiting to be collected.
func recount(t tester, tx *Tx) {
	children, links, usage := map[uint64]uint64{}, map[uint64]uint32{}, map[string][2]int64{}
	firstNames, otherNames := map[uint64]int{rootInode: 1}, 0
	for k, value := range tx.scan(key(tableEntries), nil) {
		dir, child := binary.BigEndian.Uint64(k), binary.BigEndian.Uint64(value)
		s := tx.step(string(k[8:]), child)
		if _, other := tx.raw(otherNameKey(dir, s)); !other {
			equal(t, s.Parent, &dir)
			firstNames[child]++
		} else {
			otherNames++
		}
		if children[dir]++; tx.step("", child).Dir {
			links[dir]++
		} else {
			links[child]++
		}
	}
	for range tx.scan(key(tableOtherNames), nil) {
		otherNames--
	}
	equal(t, otherNames, 0)
	for k := range tx.scan(key(tableInodes), nil) {
		s := tx.step("", binary.BigEndian.Uint64(k))
		equal(t, firstNames[s.number], 1)
		equal(t, []any{s.Children, s.Links}, []any{children[s.number], links[s.number]})
		for _, who := range []string{"u" + s.Owner, "g" + s.Group} {
			usage[who] = [2]int64{usage[who][0] + s.Size, usage[who][1] + 1}
		}
	}
	charged := map[string][2]int64{}
	for q := range records[wire.Quota](tx, key(tableQuotas)) {
		if q.Bytes != 0 || q.Files != 0 {
			charged[string(quotaKey(q)[1:])] = [2]int64{q.Bytes, q.Files}
		}
	}
	equal(t, charged, usage)
}

func (m *model) check(t *rapid.T, tx *Tx) {
	m.checkTree(t, tx)
	recount(t, tx)
	for _, pinned := range m.pins {
		for _, d := range pinned {
			m.checkContent(t, tx, d)
		}
	}
	var tallied, replicas int64
	for set := range tx.ReplicaSets() {
		tallied, replicas = tallied+set.Fragments, replicas+set.Fragments*int64(len(set.Nodes))
	}
	for id := range m.unfreed {
		tallied, replicas = tallied-1, replicas-int64(len(tx.Fragment([]byte(id)).GetNodes()))
	}
	if tallied != 0 || replicas != 0 {
		t.Fatalf("the tally is off by %d fragments and %d replicas", tallied, replicas)
	}
}

func (m *model) checkNothingLeaks(t *rapid.T) {
	m.user = admin
	for _, lease := range m.leases {
		m.step(t, release(lease))
	}
	for _, name := range slices.Sorted(maps.Keys(m.root.kids)) {
		m.step(t, remove("/"+name, wire.Remove_TREE))
	}
	for budget := rapid.Uint32Range(1, 9).Draw(t, "budget"); m.expect(t, accepted).Garbage; {
		m.step(t, collect(budget))
	}
	equal(t, len(m.unfreed), 0)
	equal(t, m.leftovers(t), nil)
	m.view(t, func(tx *Tx) { recount(t, tx) })
}

func newModel(t *rapid.T, l *ledger) *model {
	dir := func(owner string, mode uint32) *node {
		return &node{kids: map[string]*node{}, owner: owner, group: owner, mode: mode}
	}
	m := &model{
		ledger: l, root: dir(admin, 0o777), holders: map[string]string{}, pins: map[string][]*draft{}, unfreed: map[string]bool{},
		staff: map[string]bool{"bob": true, "cy": true}, removed: map[string]bool{}, limits: map[string][2]int64{},
	}
	l.expect(t, accepted, addUser("bob"), addUser("cy"), editGroup(wire.EditGroup_ADD, "staff", "bob", "cy"),
		setAttributes(&wire.SetAttributes{Path: []byte("/"), Mode: new(m.root.mode)}))
	m.root.kids["home"] = dir(admin, 0o755)
	for _, user := range []string{admin, "bob", "cy"} {
		m.root.kids["home"].kids[user] = dir(user, 0o700)
	}
	return m
}

// play runs a random history, and checks the store against the model at each step.
func play(t *rapid.T, l *ledger, snapshot func(*rapid.T)) *model {
	m := newModel(t, l)
	m.open(t)
	m.begin(t, m.leases[0])
	actions := map[string]func(*rapid.T){
		"mkdir": m.mkdir, "remove": m.remove, "rename": m.rename, "link": m.link, "symlink": m.symlink, "copy": m.copy,
		"attributes": m.setAttributes, "xattr": m.setXattr, "look": m.look, "administer": m.administer,
		"put": m.put, "release": m.release, "pin": m.pin, "mark": m.mark, "snapshot": snapshot,
		"begin":   func(t *rapid.T) { m.begin(t, pickRecent(t, m.leases)) },
		"publish": func(t *rapid.T) { m.publish(t, pickRecent(t, m.drafts), false) },
		"stage":   func(t *rapid.T) { m.stage(t, pickRecent(t, m.drafts), rapid.Uint32Range(0, 4).Draw(t, "first")) },
		"collect": func(t *rapid.T) { m.step(t, collect(rapid.Uint32Range(0, 9).Draw(t, "budget"))) },
	}
	for name, action := range actions {
		actions[name] = func(t *rapid.T) {
			// A user mostly stays, so as to use their own leases.
			m.user = rapid.SampledFrom([]string{m.user, m.user, m.user, "bob", "cy", admin}).Draw(t, "user")
			action(t)
		}
	}
	actions[""] = func(t *rapid.T) { l.view(t, func(tx *Tx) { m.check(t, tx) }) }
	t.Repeat(actions)
	return m
}

func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newLedger(t)
		snapshot := save(t, l.Store)
		m := play(t, l, func(t *rapid.T) { snapshot = save(t, l.Store) })
		m.checkNothingLeaks(t)
		emptied := save(t, l.Store)

		// A restart replays entries that the store has, and a follower those on both sides of a snapshot.
		must(t, l.Restore(bytes.NewReader(snapshot)))
		equal(t, save(t, l.Store), snapshot)
		for range 2 {
			for i := range l.log {
				l.play(t, i)
			}
			equal(t, save(t, l.Store), emptied)
		}
	})
}
