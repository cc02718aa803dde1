package meta

import (
	"context"
	"slices"
	"sync"
	"time"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// promptCollection is how long the removal of a tree waits for it to be freed, so that usage is right at once unless the tree is large.
const promptCollection = 100 * time.Millisecond

// Change implements wire.MetaServer.
func (s *Server) Change(ctx context.Context, request *wire.Changes) (*wire.Refusals, error) {
	c := callerOf(ctx)
	if len(request.Ops) > wire.MaxBatch {
		return nil, errBatchTooLarge
	}
	release := sync.OnceFunc(s.holdNames(c, request.Ops))
	defer release()
	refusals := &wire.Refusals{Faults: map[uint32]*wire.Fault{}}
	var ops []*wire.Op
	var places []uint32
	removesTree := false
	for i, op := range request.Ops {
		if err := s.vet(c, op, len(request.Ops) == 1); err != nil {
			refusals.Faults[uint32(i)] = wire.AsFault(err)
			continue
		}
		ops, places, removesTree = append(ops, op), append(places, uint32(i)), removesTree || isTreeRemoval(op)
	}
	result, err := s.Group.CommitEach(c.request, c.user, ops...)
	if release(); err != nil {
		return nil, err
	}
	c.roster.Free(result.Freed)
	if made := result.Made[0]; made != 0 {
		refusals.Made = s.describe(ctx, func(a *state.Access) (*wire.Entry, error) { return a.Made(made) })
	}
	if request.Describe != nil {
		refusals.Described = s.describe(ctx, func(a *state.Access) (*wire.Entry, error) { return a.Stat(string(request.Describe), false) })
	}
	if earlier := result.Repeats[0]; earlier != nil && len(request.Ops) == 1 {
		// The retried removal of a tree fails its check, since the tree is gone.
		refusals.Faults = earlier.Refusals
		return refusals, nil
	}
	for i, fault := range result.Refusals {
		refusals.Faults[places[i]] = fault
	}
	if removesTree {
		ctx, cancel := context.WithTimeout(c.ctx, promptCollection)
		defer cancel()
		// The collector goes on with whatever is left.
		_ = s.collectAll(ctx, c.term)
	}
	return refusals, nil
}

func (s *Server) describe(ctx context.Context, read func(*state.Access) (*wire.Entry, error)) *wire.Entry {
	entry, err := readAs(ctx, s, read)
	if err != nil {
		return &wire.Entry{Fault: wire.AsFault(err)}
	}
	return entry
}

// holdNames keeps a rename or a link from putting another's files at the path of a tree that has been checked for removal.
func (s *Server) holdNames(c *caller, ops []*wire.Op) (release func()) {
	switch {
	case len(ops) == 1 && isTreeRemoval(ops[0]) && !c.account.Admin:
		s.naming.Lock()
		return s.naming.Unlock
	case slices.ContainsFunc(ops, func(op *wire.Op) bool { return op.GetRename() != nil || op.GetLink() != nil }):
		s.naming.RLock()
		return s.naming.RUnlock
	default:
		return func() {}
	}
}

func isTreeRemoval(op *wire.Op) bool { return op.GetRemove().GetScope() == wire.Remove_TREE }

// vet refuses the ops that are not a client's to send, and checks what is too slow for the state machine.
func (s *Server) vet(c *caller, op *wire.Op, alone bool) error {
	switch op := op.GetOp().(type) {
	case *wire.Op_Remove:
		if op.Remove.Scope != wire.Remove_TREE {
			return nil
		} else if !alone {
			// An op before it could move something into the tree after the check.
			return wire.Faultf(wire.Fault_INVALID, "the removal of a tree must be a call of its own")
		}
		return s.Group.State.View(func(tx *state.Tx) error { return tx.As(c.user).CanRemoveTree(string(op.Remove.Path)) })
	case *wire.Op_Mkdir, *wire.Op_Make, *wire.Op_Rename, *wire.Op_Link, *wire.Op_SetAttributes, *wire.Op_SetXattr,
		*wire.Op_Stage, *wire.Op_Share, *wire.Op_Unpin, *wire.Op_Publish, *wire.Op_EditGroup, *wire.Op_SetQuota, *wire.Op_SetRule, *wire.Op_AddFlowPage:
		return nil
	default:
		return wire.Faultf(wire.Fault_DENIED, "that change is not a client's to make")
	}
}
