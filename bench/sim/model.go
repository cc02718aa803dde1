// Package sim runs a real metadata server against simulated nodes.
//
// The server, its log and store, the client and the TLS links at the top of the tree are real, and run in real time. Each node
// is the real tree.Relay with a stand-in for its tasks and disk. One thread runs all of them by a modelled clock,
// on which each is charged the CPU time that its code really took, as if it had a machine of its own.
package sim

import (
	"container/heap"
	"time"

	"golang.org/x/sys/unix"
)

// Model is all that is assumed, and not measured.
type Model struct {
	Nodes, Sites, Slots int
	// Near and Far are one-way latencies, within a site and between two. The leader is in the first.
	Near, Far time.Duration
	// BytesPerSecond is what each machine can send, and the leader receive.
	BytesPerSecond int64
	// Packet is a node's CPU time to send or receive one through TLS, and Task that to run a trivial task.
	Packet, Task time.Duration
	// Cores, unless it is 0, is how many all the nodes share.
	Cores int
	Seed  uint64
}

// Grid is four sites on 10 Gbit/s, with round trips of 0.5 ms within each and 20 ms between them.
func Grid(nodes int) Model {
	return Model{
		Nodes: nodes, Sites: 4, Slots: 16, Near: 250 * time.Microsecond, Far: 10 * time.Millisecond, BytesPerSecond: 10e9 / 8,
		Packet: 50 * time.Microsecond, Task: 2 * time.Millisecond, Seed: 1,
	}
}

// resource does one thing at a time, by the modelled clock.
type resource struct{ free time.Duration }

// use returns when work that is ready at a time is done.
func (r *resource) use(ready, length time.Duration) time.Duration {
	r.free = max(r.free, ready) + length
	return r.free
}

func (m *Model) transmission(bytes int) time.Duration {
	return time.Duration(int64(bytes) * int64(time.Second) / m.BytesPerSecond)
}

// agenda is the modelled clock, and what is due by it.
type agenda struct {
	now    time.Duration
	events events
	added  int
}

type event struct {
	at    time.Duration
	order int
	do    func()
}

func (a *agenda) add(at time.Duration, do func()) {
	a.added++
	heap.Push(&a.events, &event{at, a.added, do})
}

// run returns when nothing is left to happen.
func (a *agenda) run() {
	for len(a.events) > 0 {
		next := heap.Pop(&a.events).(*event)
		a.now = max(a.now, next.at)
		next.do()
	}
}

type events []*event

func (e *events) Len() int      { return len(*e) }
func (e *events) Swap(a, b int) { (*e)[a], (*e)[b] = (*e)[b], (*e)[a] }
func (e *events) Push(next any) { *e = append(*e, next.(*event)) }

func (e *events) Less(a, b int) bool {
	x, y := (*e)[a], (*e)[b]
	return x.at < y.at || x.at == y.at && x.order < y.order
}

func (e *events) Pop() any {
	end := len(*e) - 1
	last := (*e)[end]
	(*e)[end], *e = nil, (*e)[:end]
	return last
}

func cpuTime(clock int32) time.Duration {
	var t unix.Timespec
	// It fails only for a clock that does not exist.
	_ = unix.ClockGettime(clock, &t)
	return time.Duration(t.Nano())
}

// nodesCPU is the time of the thread that runs the nodes, which alone may call it.
func nodesCPU() time.Duration { return cpuTime(unix.CLOCK_THREAD_CPUTIME_ID) }
