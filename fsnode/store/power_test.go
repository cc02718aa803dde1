package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

var (
	errLost       = errors.New("something acknowledged was lost")
	errWrongBytes = errors.New("a read gave wrong bytes")
	errFalseAck   = errors.New("a failed sync was acknowledged")
)

// slots is how many fragment IDs there are: few, so that operations meet.
const slots = 4

type content struct {
	data     []byte
	checksum uint32
}

// The last two have files of sums, and one size, so that either's stale sums could pass for the other's.
var contents = []*content{newContent(noise(1)), newContent(noise(5000)), newContent(noise(blocks.Size + 9)), newContent(noise(blocks.Size + 10)[1:])}

func newContent(data []byte) *content {
	digest := blocks.NewDigest()
	_ = blocks.Each(bytes.NewReader(data), digest.Add)
	return &content{data, digest.Fragment(nil).Checksum}
}

func (c *content) in(slot int) *wire.Fragment {
	return &wire.Fragment{Id: bytes.Repeat([]byte{byte(slot)}, wire.IDSize), Size: int64(len(c.data)), Checksum: c.checksum}
}

func (c *content) send(sink blocks.Sink) error { return blocks.Each(bytes.NewReader(c.data), sink) }

type operation string

const (
	opCommit  operation = "commit"
	opBatch   operation = "batch"
	opReplace operation = "replace"
	opRenew   operation = "renew"
	opRemove  operation = "remove"
	opReopen  operation = "reopen"
)

type mishap string

const (
	noMishap mishap = "none"
	// syncFails fails one sync with EIO.
	syncFails mishap = "EIO"
	// killed stops the process at a sync, and leaves the page cache.
	killed mishap = "kill"
	// powerCut comes at a sync, or after the operation if that has too few. A cut between two syncs
	// can leave nothing that a cut at the second cannot.
	powerCut mishap = "cut"
)

type step struct {
	Operation     operation
	Slot, Content int
	// Unfinished writes stop short of their commit.
	Unfinished bool
	Mishap     mishap
	// AtSync counts the syncs that pass before the mishap.
	AtSync int
	// Disk takes the new replicas, if there are several.
	Disk int
	Seed uint64
}

var histories = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
	return step{
		Operation:  rapid.SampledFrom([]operation{opCommit, opBatch, opReplace, opRenew, opRemove, opReopen}).Draw(t, "operation"),
		Slot:       rapid.IntRange(0, slots-1).Draw(t, "slot"),
		Content:    rapid.IntRange(0, len(contents)-1).Draw(t, "content"),
		Unfinished: rapid.SampledFrom([]bool{false, false, false, true}).Draw(t, "unfinished"),
		Mishap:     rapid.SampledFrom([]mishap{noMishap, powerCut, noMishap, syncFails, killed}).Draw(t, "mishap"),
		AtSync:     rapid.IntRange(0, 4).Draw(t, "sync"),
		Disk:       rapid.IntRange(0, 2).Draw(t, "disk"),
		Seed:       rapid.Uint64().Draw(t, "seed"),
	}
}), 4, 24)

// machine is a store on a forgetful disk, and all that the store has acknowledged.
type machine struct {
	t    *testing.T
	dir  string
	disk *forgetfulDisk
	// store is nil until an Open succeeds.
	store   *Store
	boots   int
	several bool

	diskID string
	acked  [slots]*content

	step   step
	syncs  int
	struck bool
	opened bool
}

// play returns the first promise that the store breaks in a history, which ends with a power cut.
func play(t *testing.T, history []step, ignored syncKind) error {
	return playOn(t, history, ignored, false)
}

func playOn(t *testing.T, history []step, ignored syncKind, several bool) error {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	m := &machine{t: t, dir: dir, several: several}
	root := filepath.Join(dir, "blank")
	must(t, os.Mkdir(root, 0o700))
	for _, disk := range m.disksUnder(root) {
		must(t, os.Mkdir(disk, 0o700))
	}
	m.disk = watchDisk(t, root, ignored, m.intercept)
	defer func() { m.disk.close() }()
	for i, s := range history {
		if err := m.take(s); err != nil {
			return fmt.Errorf("step %d, %+v: %w", i, s, err)
		}
	}
	m.cut()
	return m.boot()
}

func (m *machine) take(s step) error {
	m.step, m.syncs, m.struck, m.opened = s, 0, false, false
	err := m.operate(s)
	switch {
	case errors.Is(err, errLost):
		return err
	case m.struck && err == nil && m.store.LostDisks() > 0 && m.opened:
		// The store opened without the disk whose sync failed.
	case m.struck && !errors.Is(err, syscall.EIO):
		return errors.Join(errFalseAck, err)
	case !m.struck && err != nil && !isRefusal(s.Operation, err):
		return err
	}
	switch s.Mishap {
	case killed:
		m.store = nil
	case powerCut:
		if !m.struck {
			m.cut()
		}
		return m.boot()
	}
	if m.store != nil && m.store.LostDisks() > 0 {
		m.store = nil
	}
	m.disk.observe(m.disk.root)
	return nil
}

// isRefusal reports whether err is one that op may give on a sound disk.
func isRefusal(op operation, err error) bool {
	return op == opCommit && wire.IsKind(err, wire.Fault_EXISTS) ||
		op == opBatch && errors.Is(err, syscall.EEXIST) ||
		op == opRenew && wire.IsKind(err, wire.Fault_CORRUPT)
}

// intercept fails every sync after a kill or a cut, which is how the operation comes to an end.
func (m *machine) intercept() error {
	if m.struck && m.step.Mishap != syncFails {
		return syscall.EIO
	}
	if m.syncs++; m.step.Mishap == noMishap || m.syncs != m.step.AtSync+1 {
		return nil
	}
	if m.struck = true; m.step.Mishap == powerCut {
		m.cut()
	}
	return syscall.EIO
}

func (m *machine) operate(s step) error {
	c := contents[s.Content]
	if m.store != nil {
		m.steer()
	}
	switch {
	case m.store == nil || s.Operation == opReopen:
		return m.open()
	case s.Operation == opBatch:
		return m.batch(s)
	case s.Operation == opRemove:
		m.acked[s.Slot] = nil
		return m.store.Remove(c.in(s.Slot).Id)
	case s.Operation == opRenew:
		if held := m.acked[s.Slot]; held != nil {
			c = held
		}
		return m.ack(s.Slot, c, m.store.Renew(c.in(s.Slot)))
	}
	w, err := m.store.Create(c.in(s.Slot).Id)
	if err != nil {
		return err
	}
	if err := c.send(w.Add); err != nil || s.Unfinished {
		return errors.Join(err, w.file.Close())
	}
	defer w.Close()
	if s.Operation == opCommit {
		return m.ack(s.Slot, c, w.Commit())
	}
	// Other bytes stand for a damaged replica, which is owed nothing.
	if m.acked[s.Slot] != c {
		m.acked[s.Slot] = nil
	}
	return m.ack(s.Slot, c, w.Replace(c.in(s.Slot)))
}

func (m *machine) batch(s step) error {
	first, second, next := contents[s.Content], contents[(s.Content+1)%len(contents)], (s.Slot+1)%slots
	lone, fragments := s.Seed%2 == 1, []*wire.Fragment{first.in(s.Slot), second.in(next)}
	if lone {
		fragments = fragments[:1]
	}
	b, err := m.store.CreateBatch(fragments)
	if err != nil {
		return err
	}
	defer b.Close()
	if err := first.send(b.Add); err != nil || s.Unfinished {
		return err
	} else if lone {
		return m.ack(s.Slot, first, b.Commit())
	}
	if err := second.send(b.Add); err != nil {
		return err
	}
	return m.ack(s.Slot, first, m.ack(next, second, b.Commit()))
}

func (m *machine) ack(slot int, c *content, err error) error {
	if err == nil {
		m.acked[slot] = c
	}
	return err
}

func (m *machine) open() (err error) {
	if m.store, err = openOn(m.disk, filepath.Join(m.disk.root, "cluster", "node"), m.disksUnder(m.disk.root)...); err != nil {
		m.store = nil
		return err
	}
	if m.diskID != "" && m.diskID != m.store.Disk {
		return fmt.Errorf("%w: disk %q became %q", errLost, m.diskID, m.store.Disk)
	}
	m.diskID, m.opened = m.store.Disk, true
	return nil
}

func (m *machine) disksUnder(root string) []string {
	if !m.several {
		return nil
	}
	return []string{filepath.Join(root, "a"), filepath.Join(root, "b")}
}

// steer leaves the store one disk to choose, so that a history repeats, and replicas are replaced across disks.
func (m *machine) steer() {
	for i, d := range m.store.disks {
		d.takesNew = i == m.step.Disk%len(m.store.disks)
	}
}

func (m *machine) nextRoot() string { return filepath.Join(m.dir, strconv.Itoa(m.boots)) }

func (m *machine) cut() {
	m.disk.cut(m.nextRoot(), rand.New(rand.NewPCG(m.step.Seed, uint64(m.boots))))
}

// boot opens what the last cut left, and reads every slot as every fragment that it could have been.
func (m *machine) boot() error {
	m.disk.close()
	m.disk = watchDisk(m.t, m.nextRoot(), m.disk.ignored, m.intercept)
	m.boots++
	m.step.Mishap, m.struck = noMishap, false
	if err := m.open(); err != nil {
		return err
	}
	for slot, acked := range m.acked {
		for _, c := range contents {
			got, err := read(m.store, c.in(slot), 0)
			switch {
			case !bytes.HasPrefix(c.data, got) || err == nil && len(got) != len(c.data):
				return fmt.Errorf("%w: slot %d", errWrongBytes, slot)
			case err != nil && c == acked:
				return fmt.Errorf("%w: slot %d: %w", errLost, slot, err)
			case err != nil && !wire.IsKind(err, wire.Fault_CORRUPT):
				return err
			}
		}
	}
	return nil
}

func TestAcknowledgedSurvivesAPowerCut(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		if err := playOn(t, histories.Draw(r, "history"), "", rapid.Bool().Draw(r, "several disks")); err != nil {
			r.Fatal(err)
		}
	})
}

// The second Open finds a marker, and must not take that to mean that the first one synced it.
func TestOpenFinishesAnInterruptedOpen(t *testing.T) {
	for at := range 5 {
		for seed := range uint64(4) {
			must(t, play(t, []step{
				{Operation: opReopen, Mishap: killed, AtSync: at},
				{Operation: opReopen, Mishap: noMishap, Seed: seed},
			}, ""))
		}
	}
}

func TestEveryKindOfSyncIsMissedWhenIgnored(t *testing.T) {
	for _, kind := range []syncKind{syncOfMarker, syncOfReplica, syncOfFragments, syncOfAncestor, syncOfFilesystem} {
		var err error
		for seed := 0; seed < 100 && err == nil; seed++ {
			err = play(t, histories.Example(seed), kind)
		}
		if !errors.Is(err, errLost) {
			t.Errorf("with each %s sync ignored: %v", kind, err)
		}
	}
}
