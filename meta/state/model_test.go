package state

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"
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

// model is the namespace as a plain map, in which a directory is nil.
type model struct {
	*ledger
	paths  map[string]*draft
	leases [][]byte
	// pins has what each open lease keeps.
	pins   map[string][]*draft
	drafts []*draft
	// unfreed has the fragments that were staged, and not yet reported as freed.
	unfreed map[string]bool
}

var somePath = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "ab"}), 1, 3), func(parts []string) string {
	return "/" + strings.Join(parts, "/")
})

func (m *model) step(t *rapid.T, want wire.Fault_Kind, op *wire.Op) bool {
	for _, fragment := range m.expect(t, want, op).Freed {
		if !m.unfreed[string(fragment.Id)] {
			t.Fatalf("fragment %x was freed twice", fragment.Id)
		}
		delete(m.unfreed, string(fragment.Id))
	}
	return want == accepted
}

// find says whether p exists, or else why not.
func (m *model) find(p string) wire.Fault_Kind {
	if _, ok := m.paths[p]; ok {
		return accepted
	}
	for ; p != "/"; p = path.Dir(p) {
		if m.paths[p] != nil {
			return wire.Fault_NOT_DIR
		}
	}
	return wire.Fault_NOT_FOUND
}

func (m *model) create(p string, file *draft) {
	for m.paths[p] = file; p != "/"; m.paths[p] = nil {
		p = path.Dir(p)
	}
}

func (m *model) lapsed(lease []byte) bool {
	_, open := m.pins[string(lease)]
	return !open
}

func pickRecent[T any](t *rapid.T, from []T) T {
	if len(from) == 0 {
		t.Skip("nothing to pick")
	}
	return from[len(from)-1-rapid.IntRange(0, min(2, len(from)-1)).Draw(t, "age")]
}

func (m *model) mkdir(t *rapid.T) {
	p, parents := somePath.Draw(t, "path"), rapid.Bool().Draw(t, "parents")
	want := m.find(p)
	switch {
	case want == accepted && (!parents || m.paths[p] != nil):
		want = wire.Fault_EXISTS
	case want == wire.Fault_NOT_FOUND && (parents || m.find(path.Dir(p)) == accepted):
		want = accepted
	}
	if m.step(t, want, mkdir(p, parents)) {
		m.create(p, nil)
	}
}

func (m *model) remove(t *rapid.T) {
	p, recursive := somePath.Draw(t, "path"), rapid.Bool().Draw(t, "recursive")
	want := m.find(p)
	if want == accepted && m.paths[p] == nil && !recursive {
		want = wire.Fault_IS_DIR
	}
	if m.step(t, want, remove(p, recursive)) {
		maps.DeleteFunc(m.paths, func(other string, _ *draft) bool { return strings.HasPrefix(other+"/", p+"/") })
	}
}

func (m *model) open(t *rapid.T) {
	lease := m.newLease()
	m.step(t, accepted, open(lease))
	m.leases, m.pins[string(lease)] = append(m.leases, lease), nil
}

func (m *model) release(t *rapid.T) {
	lease := pickRecent(t, m.leases)
	m.step(t, accepted, release(lease))
	delete(m.pins, string(lease))
}

func (m *model) pin(t *rapid.T) {
	lease, p := pickRecent(t, m.leases), rapid.SampledFrom(slices.Sorted(maps.Keys(m.paths))).Draw(t, "path")
	want := accepted
	if m.lapsed(lease) {
		want = wire.Fault_LAPSED
	}
	if m.step(t, want, &wire.Op{Op: &wire.Op_Pin{Pin: &wire.Pin{Lease: lease, Paths: [][]byte{[]byte(p)}}}}) && m.paths[p] != nil {
		m.pins[string(lease)] = append(m.pins[string(lease)], m.paths[p])
	}
}

func (m *model) begin(t *rapid.T) {
	m.drafts = append(m.drafts, &draft{id: m.newID(pickRecent(t, m.leases)), pieces: map[uint32]*wire.Fragment{}})
	m.stage(t, m.drafts[len(m.drafts)-1], 0)
}

func (m *model) stage(t *rapid.T, d *draft, first uint32) {
	lease := wire.LeaseOf(d.id)
	var fragments []*wire.Fragment
	for _, size := range rapid.SliceOfN(rapid.Int64Range(0, 99), 1, 3).Draw(t, "sizes") {
		fragments = append(fragments, m.fragment(lease, size))
	}
	want := accepted
	if m.lapsed(lease) {
		want = wire.Fault_LAPSED
	} else if d.published {
		want = wire.Fault_INVALID
	}
	if m.step(t, want, stage(d.id, first, fragments...)) {
		for i, fragment := range fragments {
			d.pieces[first+uint32(i)], m.unfreed[string(fragment.Id)] = fragment, true
		}
		m.pins[string(lease)] = append(m.pins[string(lease)], d)
	}
}

func (m *model) publish(t *rapid.T) {
	d, p, exclusive := pickRecent(t, m.drafts), somePath.Draw(t, "path"), rapid.Bool().Draw(t, "exclusive")
	want := accepted
	switch found := m.find(p); {
	case m.lapsed(wire.LeaseOf(d.id)):
		want = wire.Fault_LAPSED
	case found == wire.Fault_NOT_DIR:
		want = found
	case found == accepted && m.paths[p] == nil:
		want = wire.Fault_IS_DIR
	case found == accepted && exclusive:
		want = wire.Fault_EXISTS
	case !d.whole():
		want = wire.Fault_INVALID
	}
	op := publish(d.id, p, len(d.pieces))
	op.GetPublish().Exclusive = exclusive
	if m.step(t, want, op) {
		d.published = true
		m.create(p, d)
	}
}

func (m *model) mark(t *rapid.T) {
	m.step(t, accepted, mark(pickRecent(t, m.drafts).pieces[0].GetId(), rapid.Uint32Range(1, 3).Draw(t, "node"), rapid.Bool().Draw(t, "damaged")))
}

// size returns the bytes of a content, once it has seen that the store has all its fragments.
func (m *model) size(t *rapid.T, tx *Tx, d *draft) (size int64) {
	for index, want := range d.pieces {
		if got := tx.Fragments(d.id, index, 1)[0]; !bytes.Equal(got.Id, want.Id) || !m.unfreed[string(want.Id)] {
			t.Fatalf("fragment %d of %x is %x or was freed, want %x", index, d.id, got.Id, want.Id)
		}
		size += want.Size
	}
	return size
}

func (m *model) check(t *rapid.T, tx *Tx) {
	var seen []string
	root, err := tx.Stat("/")
	must(t, err)
	must(t, tx.Tree(root, func(e *wire.Entry) error {
		seen = append(seen, string(e.Path))
		d := m.paths[string(e.Path)]
		if e.Inode.Dir != (d == nil) || d != nil && (!bytes.Equal(e.Inode.Content, d.id) || e.Inode.Size != m.size(t, tx, d)) {
			t.Fatalf("got %v, want %v", e, d)
		}
		return nil
	}))
	equal(t, seen, slices.Sorted(maps.Keys(m.paths)))
	for _, pinned := range m.pins {
		for _, d := range pinned {
			m.size(t, tx, d)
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
	for _, lease := range m.leases {
		m.step(t, accepted, release(lease))
	}
	for _, p := range []string{"/a", "/ab"} {
		m.step(t, m.find(p), remove(p, true))
	}
	for budget := rapid.Uint32Range(1, 9).Draw(t, "budget"); m.expect(t, accepted).Garbage; {
		m.step(t, accepted, collect(budget))
	}
	equal(t, len(m.unfreed), 0)
	equal(t, m.leftovers(t), nil)
}

// play runs a random history, and checks the store against the model at each step.
func play(t *rapid.T, l *ledger, snapshot func(*rapid.T)) *model {
	m := &model{ledger: l, paths: map[string]*draft{"/": nil}, pins: map[string][]*draft{}, unfreed: map[string]bool{}}
	m.open(t)
	m.begin(t)
	t.Repeat(map[string]func(*rapid.T){
		"mkdir": m.mkdir, "remove": m.remove, "open": m.open, "release": m.release, "pin": m.pin,
		"begin": m.begin, "publish": m.publish, "mark": m.mark, "snapshot": snapshot,
		"put":     func(t *rapid.T) { m.begin(t); m.publish(t) },
		"stage":   func(t *rapid.T) { m.stage(t, pickRecent(t, m.drafts), rapid.Uint32Range(0, 4).Draw(t, "first")) },
		"collect": func(t *rapid.T) { m.step(t, accepted, collect(rapid.Uint32Range(0, 9).Draw(t, "budget"))) },
		"":        func(t *rapid.T) { l.view(t, func(tx *Tx) { m.check(t, tx) }) },
	})
	return m
}

func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newLedger(t)
		l.expect(t, accepted)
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
