package torture

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"gridfield/client"
	"gridfield/torture/rig"
)

// glance bounds a question to a cluster that may be in no state to answer.
const glance = time.Second

// injectFaults follows the schedule until the run is over, and then undoes the faults that still last.
func (r *run) injectFaults() {
	var lasting sync.WaitGroup
	defer lasting.Wait()
	due := time.Now()
	for f := range schedule(r.Seed) {
		if f.kind == isolateLeader && r.Metas == 1 {
			continue
		}
		if due = due.Add(f.after); !r.pause(time.Until(due)) {
			return
		}
		lasting.Go(func() { r.report.check(rigWorks, r.inflict(f)) })
	}
}

// inflict returns when the fault is over. Only a fault that took effect is counted.
func (r *run) inflict(f fault) error {
	victims, undo, err := r.inject(f)
	if errors.Is(err, errNoVictim) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", f.kind, err)
	}
	if r.report.countFault(f, victims) == r.Faults {
		r.stop()
	}
	if undo == nil {
		return nil
	}
	r.pause(f.lasts)
	defer r.report.note("undone: %s: %v", f.kind, victims)
	return undo()
}

// inject returns no undo for damage, which it is the cluster's to mend.
func (r *run) inject(f fault) (victims any, undo rig.Undo, err error) {
	c := r.cluster
	to := func(d *rig.Daemon, harm func(*rig.Daemon) (rig.Undo, error)) (any, rig.Undo, error) {
		undo, err := harm(d)
		return d.Name, undo, err
	}
	cut := func(links ...rig.Link) (any, rig.Undo, error) {
		undo, err := c.Network.Cut(links...)
		return links, undo, err
	}
	node, daemons := pick(c.Nodes, f.dice[0]), namesOf(c.Daemons())
	one := pick(daemons, f.dice[0])
	other := pick(slices.DeleteFunc(slices.Clone(daemons), func(name string) bool { return name == one }), f.dice[1])
	switch f.kind {
	case killNode:
		return to(node, (*rig.Daemon).Kill)
	case killMeta:
		return to(pick(c.Metas, f.dice[0]), (*rig.Daemon).Kill)
	case killLeader:
		return to(r.findLeader(), (*rig.Daemon).Kill)
	case killAll:
		undo, err := killEach(c.Daemons())
		return daemons, undo, err
	case freezeNode:
		return to(node, (*rig.Daemon).Freeze)
	case freezeLeader:
		return to(r.findLeader(), (*rig.Daemon).Freeze)
	case isolateNode:
		return cut(rig.Both(node.Name, append(daemons, rig.Clients)...)...)
	case isolateLeader:
		return cut(rig.Both(r.findLeader().Name, namesOf(c.Metas)...)...)
	case cutPair:
		return cut(rig.Both(one, other)...)
	case cutOneWay:
		return cut(rig.Link{From: one, To: other})
	case cutClients:
		return cut(rig.Both(one, rig.Clients)...)
	case cutClientsWay:
		return cut(pick(rig.Both(one, rig.Clients), f.dice[1]))
	case fillDisk:
		return to(node, (*rig.Daemon).FillDisk)
	default:
		victim, err := r.damage(f)
		return victim, nil, err
	}
}

func killEach(daemons []*rig.Daemon) (rig.Undo, error) {
	var undos []rig.Undo
	for _, d := range daemons {
		undo, err := d.Kill()
		if err != nil {
			return nil, err
		}
		undos = append(undos, undo)
	}
	return func() (err error) {
		for _, undo := range undos {
			err = errors.Join(err, undo())
		}
		return err
	}, nil
}

// findLeader returns the leader, or the last one known if none answers.
func (r *run) findLeader() *rig.Daemon {
	ctx, cancel := context.WithTimeout(context.Background(), glance)
	defer cancel()
	if status, err := rig.Query[client.Status](ctx, r.cluster, "status"); err == nil && status.Leader != "" {
		r.leader.Store(r.cluster.Daemon(status.Leader))
	}
	return r.leader.Load()
}

func namesOf(daemons []*rig.Daemon) (names []string) {
	for _, d := range daemons {
		names = append(names, d.Name)
	}
	return names
}
