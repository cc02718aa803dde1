package pmi

import (
	"io"
	"slices"
	"strconv"

	"gridfield/internal/wire"
)

const (
	// maxStore bounds what a job puts. It has room for the addresses of the most ranks that a job can have.
	maxStore = 32 << 20
	// putOverhead is charged for each put, so that tiny ones have a bound too.
	putOverhead = 32
)

// Node is a job's ranks on one node, with their copy of all that the job has put.
type Node struct {
	name    string
	size    uint32
	round   uint32
	mapping string
	ranks   []*Rank
	// changed is called when Report has something new to say.
	changed func()

	// store is nil until a rank speaks.
	store map[string]string
	// stored counts the puts of the barriers passed, and pending those made here since.
	stored, pending int

	passed  uint32
	waiting uint32
	puts    []*wire.KeyValue
	// last is this node's share of the last barrier that the leader released.
	last *wire.Barrier

	departed  uint32
	departure *wire.Departure
	abortCode int32
}

// NewNode returns a node with none of the job's ranks yet.
func NewNode(launch *wire.Launch, changed func()) *Node {
	return &Node{
		name: "gf_" + strconv.FormatUint(launch.Job, 10), size: launch.Size, round: launch.Round, mapping: launch.ProcessMapping, changed: changed,
	}
}

// Admits reports whether a rank of the launch belongs here. A job that is retried starts afresh, and so does a lone rank.
func (n *Node) Admits(launch *wire.Launch) bool { return n.round == launch.Round && n.size > 1 }

// Join adds a rank.
func (n *Node) Join(number uint32) *Rank {
	r := &Rank{node: n, number: number, replies: io.Discard}
	n.ranks = append(n.ranks, r)
	return r
}

func (n *Node) speak() {
	if n.store != nil {
		return
	}
	if n.store = map[string]string{}; n.mapping != "" {
		n.store["PMI_process_mapping"] = n.mapping
	}
	n.changed()
}

func cost(put *wire.KeyValue) int { return len(put.Key) + len(put.Value) + putOverhead }

func (n *Node) put(key, value string) (fits bool) {
	put := &wire.KeyValue{Key: []byte(key), Value: []byte(value)}
	if fits = n.stored+n.pending+cost(put) <= maxStore; fits {
		n.puts, n.pending = append(n.puts, put), n.pending+cost(put)
		n.store[string(put.Key)] = string(put.Value)
	}
	return fits
}

func (n *Node) share() *wire.Barrier {
	return &wire.Barrier{Number: n.passed + 1, Ranks: n.waiting, Puts: slices.Clip(n.puts)}
}

func (n *Node) enter() {
	if n.waiting++; n.waiting == n.size {
		n.pass(n.puts)
	} else if n.isIdle() {
		n.changed()
	}
}

// isIdle reports whether nothing more can happen here without the leader.
func (n *Node) isIdle() bool { return n.waiting > 0 && int(n.waiting+n.departed) >= len(n.ranks) }

// Release lets the ranks out of a barrier. One that they do not wait in is a repeat.
func (n *Node) Release(all *wire.Barrier) {
	if all.GetNumber() == n.passed+1 && n.waiting > 0 {
		n.last = n.share()
		n.pass(all.Puts)
	}
}

func (n *Node) pass(puts []*wire.KeyValue) {
	for _, put := range puts {
		n.store[string(put.Key)] = string(put.Value)
		n.stored += cost(put)
	}
	n.passed++
	n.waiting, n.puts, n.pending = 0, nil, 0
	for _, r := range n.ranks {
		r.reply("cmd=barrier_out")
	}
}

func (n *Node) depart(r *Rank) {
	n.departed++
	earliest := n.departure == nil || r.entered < n.departure.Barriers
	if earliest {
		n.departure = &wire.Departure{Rank: r.number, Barriers: r.entered}
	}
	if earliest || n.isIdle() {
		n.changed()
	}
}

func (n *Node) abort(code int32) {
	if n.abortCode == 0 {
		n.abortCode = code
		n.changed()
	}
}

// Report says where the ranks stand. The first of a session has all that a new leader needs.
func (n *Node) Report(first bool) *wire.World {
	world := &wire.World{Spoken: n.store != nil, Passed: n.passed, Departure: n.departure, AbortCode: n.abortCode, Round: n.round}
	if first && n.last != nil {
		world.Barriers = append(world.Barriers, n.last)
	}
	if n.waiting > 0 {
		world.Barriers = append(world.Barriers, n.share())
	}
	return world
}
