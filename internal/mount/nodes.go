package mount

import (
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"gridfield/client"
	"gridfield/internal/names"
)

// slot is a name in a directory.
type slot struct {
	dir  client.Handle
	name string
}

func (s slot) path() string { return s.dir.At(s.name) }

// node is an inode that the kernel knows. The table's lock guards all but the first four fields.
type node struct {
	inode  uint64
	handle client.Handle
	file   openFile
	sweep  sweep

	lookups uint64
	entry   client.Entry
	// asked is when the entry was asked for, and changed when this mount last changed the inode.
	asked, changed time.Time
	// slot is where it was last seen. Until trusted, the kernel may go by that without asking.
	slot    slot
	trusted time.Time
}

func (n *node) path() string { return n.handle.At("") }

// nodes is what the kernel has been told. A node's ID is its inode number, but for the root's.
type nodes struct {
	root *node

	mu      sync.Mutex
	byInode map[uint64]*node
	bySlot  map[slot]*node
}

func newNodes(root client.Entry, asked time.Time) *nodes {
	n := &node{inode: root.Inode, handle: root.Handle, entry: root, asked: asked}
	return &nodes{root: n, byInode: map[uint64]*node{n.inode: n}, bySlot: map[slot]*node{}}
}

func (t *nodes) get(id uint64) *node {
	if id == fuse.FUSE_ROOT_ID {
		return t.root
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byInode[id]
}

// found counts a lookup, which the kernel may trust for a while.
func (t *nodes) found(at slot, entry client.Entry, asked time.Time, trust time.Duration) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byInode[entry.Inode]
	if n == nil {
		n = &node{inode: entry.Inode, handle: entry.Handle}
		t.byInode[n.inode] = n
	}
	n.lookups++
	n.learn(entry, asked)
	t.place(n, at)
	if trust > 0 {
		// The kernel starts its clock when it has the answer, and counts in ticks.
		const slack = 100 * time.Millisecond
		n.trusted = time.Now().Add(trust + slack)
	}
	return n
}

func (t *nodes) place(n *node, at slot) {
	if t.bySlot[n.slot] == n {
		delete(t.bySlot, n.slot)
	}
	if n.slot = at; at != (slot{}) {
		t.bySlot[at] = n
	}
}

// keep counts a lookup of the mount's own.
func (t *nodes) keep(n *node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.lookups++
}

func (t *nodes) forget(id, lookups uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.byInode[id]; n != nil && n != t.root {
		if n.lookups -= min(lookups, n.lookups); n.lookups == 0 {
			t.place(n, slot{})
			delete(t.byInode, id)
		}
	}
}

// learn passes over an answer that a later one has overtaken.
func (n *node) learn(entry client.Entry, asked time.Time) {
	if !asked.Before(n.asked) {
		n.entry, n.asked = entry, asked
	}
}

func (t *nodes) learn(n *node, entry client.Entry, asked time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.learn(entry, asked)
}

// known returns a node's entry, and for how much longer it is good.
func (t *nodes) known(n *node, life time.Duration) (client.Entry, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.asked.Before(n.changed) {
		return n.entry, 0
	}
	return n.entry, max(0, life-time.Since(n.asked))
}

// expire notes that this mount has changed the nodes, so that what was asked before now is out of date.
func (t *nodes) expire(changed ...*node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range changed {
		if n != nil {
			n.changed = time.Now()
		}
	}
}

// changedTo is expire for a change that returned the entry.
func (t *nodes) changedTo(n *node, entry client.Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.changed = time.Now(); entry.Inode == n.inode {
		n.learn(entry, n.changed)
	}
}

func (t *nodes) changedSince(inode uint64, since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byInode[inode]
	return n != nil && n.changed.After(since)
}

func (t *nodes) at(s slot) *node {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bySlot[s]
}

// move records a node's new name, or with the zero slot that it has lost one.
func (t *nodes) move(n *node, to slot) {
	if n == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.place(n, to)
	n.changed = time.Now()
}

func (t *nodes) name(n *node) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return n.slot.name
}

// route returns the last names on the way to a node that the kernel may have taken on trust: as a path, and as nodes from the last.
func (t *nodes) route(n *node) (path string, trusted []*node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !n.isTrusted() {
		n = t.byInode[n.slot.dir.Inode()]
	}
	for below := ""; n != nil && n.isTrusted() && len(below)+len(n.slot.name) < names.MaxPath; n = t.byInode[n.slot.dir.Inode()] {
		below = "/" + n.slot.name + below
		path, trusted = n.slot.dir.At(below[1:]), append(trusted, n)
	}
	return path, trusted
}

func (n *node) isTrusted() bool { return n.slot != slot{} && time.Now().Before(n.trusted) }

// amend changes a node that has been removed, and so exists only here.
func (t *nodes) amend(n *node, change func(client.Entry) client.Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.entry = change(n.entry)
}

func (t *nodes) distrust(route []*node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range route {
		n.trusted = time.Time{}
	}
}
