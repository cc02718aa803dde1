package meta

import (
	"context"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// Queues implements wire.MetaServer.
func (s *Server) Queues(ctx context.Context, _ *wire.Empty) (*wire.QueueList, error) {
	list, err := readAs(ctx, s, func(a *state.Access) (*wire.QueueList, error) {
		list := &wire.QueueList{}
		for _, queue := range a.Queues() {
			list.Queues = append(list.Queues, &wire.QueueStatus{Queue: queue, Allowed: a.MayUse(queue)})
		}
		for _, resource := range a.Resources() {
			list.Resources = append(list.Resources, &wire.ResourceStatus{Resource: resource})
		}
		return list, nil
	})
	if err != nil {
		return nil, err
	}
	return list, callerOf(ctx).jobs.CountUse(list)
}

// SetPolicy implements wire.MetaServer. It returns when the change has taken effect.
func (s *Server) SetPolicy(ctx context.Context, policy *wire.Policy) (*wire.Empty, error) {
	c := callerOf(ctx)
	// "Local" would mean something else on each server.
	if zone := policy.GetSetQueue().GetZone(); zone == "Local" || !isZone(zone) {
		return nil, wire.Faultf(wire.Fault_INVALID, "%s is not a time zone such as Europe/Paris or UTC", names.Quote(zone))
	}
	if _, err := s.Group.CommitOnce(c.request, c.user, &wire.Op{Op: &wire.Op_Policy{Policy: policy}}); err != nil {
		return nil, err
	}
	return &wire.Empty{}, c.jobs.Configure()
}

func isZone(name string) bool {
	_, err := time.LoadLocation(name)
	return err == nil
}
