package roster

import "gridfield/internal/wire"

// Drain keeps new replicas and tasks off a node, or lets them on again.
func (r *Roster) Drain(user string, drain *wire.Drain) error {
	return r.manage(user, drain.Node, &wire.Upkeep{Op: &wire.Upkeep_Drain{Drain: drain}}, func(e *entry) {
		e.draining = !drain.Undo
		r.Events.Put(Event{Change: Drained, Node: e.node})
	})
}

// Draining reports whether the named node is being emptied, or has been.
func (r *Roster) Draining(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byName[name] != nil && r.byName[name].draining
}

// Remove takes a node out of the cluster for good.
func (r *Roster) Remove(user, name string) error {
	err := r.manage(user, name, &wire.Upkeep{Op: &wire.Upkeep_RemoveNode{RemoveNode: name}}, func(e *entry) {
		delete(r.byID, e.node.Id)
		r.ordered = nil
		r.retiredHandshakes += e.usage.GetHandshakes()
		r.Events.Put(Event{Change: Lost, Node: e.node})
		e.node, e.usage, e.session, e.draining, e.visit = nil, nil, 0, false, e.visit+1
	})
	if err == nil {
		r.Tree.Evict(name)
	}
	return err
}

func (r *Roster) manage(user, name string, change *wire.Upkeep, apply func(*entry)) error {
	r.mu.Lock()
	e := r.byName[name]
	r.mu.Unlock()
	if e == nil {
		return NoNode(name)
	}
	e.commit.Lock()
	defer e.commit.Unlock()
	if _, err := r.group.Commit(user, change.AsOp()); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	apply(e)
	r.version++
	r.announce(e)
	return nil
}
