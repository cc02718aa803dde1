package repair

import (
	"cmp"
	"context"
	"encoding/hex"
	"log/slog"
	"slices"
	"sync"

	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// chore is what a node is to do about a replica.
type chore int

const (
	glance chore = iota
	read
	fill
)

type errand struct {
	node  uint32
	chore chore
}

// errands gathers fragments by node and chore.
type errands map[errand][]*wire.Fragment

func (e errands) add(what chore, f *wire.Fragment, nodes ...uint32) {
	for _, node := range nodes {
		e[errand{node, what}] = append(e[errand{node, what}], f)
	}
}

type replicaKey struct {
	fragment string
	node     uint32
}

// faults has the replicas that are not known to be good.
type faults map[replicaKey]error

func (all faults) of(f *wire.Fragment, node uint32) error { return all[replicaKey{string(f.Id), node}] }

// send has all the nodes do their errands at once. A rate of 0 is no limit.
func (r *Repairer) send(ctx context.Context, all errands, rate int64) faults {
	found := faults{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for e, fragments := range all {
		asking.Go(func() {
			for page := range slices.Chunk(fragments, pageSize) {
				refusals, err := r.ask(ctx, e, page, rate)
				mu.Lock()
				for i, f := range page {
					if failure := cmp.Or(err, refusals[uint32(i)].Err()); failure != nil {
						found[replicaKey{string(f.Id), e.node}] = failure
					}
				}
				mu.Unlock()
			}
		})
	}
	asking.Wait()
	return found
}

func (r *Repairer) ask(ctx context.Context, e errand, fragments []*wire.Fragment, rate int64) (_ map[uint32]*wire.Fault, err error) {
	page := &wire.Page{Fragments: transfer.Outline(fragments)}
	if e.chore == fill {
		if page, err = r.roster.Page(session.AnyNode, fragments); err != nil {
			return nil, err
		}
	}
	return r.roster.Ask(ctx, e.node, &wire.Errand{Page: page, Deep: e.chore != glance, BytesPerSecond: rate})
}

// audit has good replicas looked at, and returns the marks of those that fail. A node that does not answer proves nothing.
func (r *Repairer) audit(ctx context.Context, all errands, rate int64) (marks []*wire.MarkReplica, unanswered error) {
	for at, err := range r.send(ctx, all, rate) {
		if wire.IsKind(err, wire.Fault_CORRUPT) {
			marks = append(marks, damage(&wire.Fragment{Id: []byte(at.fragment)}, at.node, err))
		} else {
			unanswered = err
		}
	}
	return marks, unanswered
}

func damage(f *wire.Fragment, node uint32, cause error) *wire.MarkReplica {
	slog.Warn("a replica is damaged", "fragment", hexID(f.Id), "cause", cause)
	return &wire.MarkReplica{Fragment: f.Id, Node: node, State: wire.MarkReplica_DAMAGED}
}

func hexID(id []byte) string { return hex.EncodeToString(id) }
