package meta

import (
	"context"
	"time"

	"gridfield/internal/survey"
	"gridfield/internal/wire"
	"gridfield/launch"
)

// maxSurvey ends a survey of a large cluster in which most ports are silent.
const maxSurvey = time.Minute

// Survey implements wire.MetaServer. Callers who come at the same time share one, since it is dear.
func (s *Server) Survey(ctx context.Context, _ *wire.Empty) (*wire.BlockageList, error) {
	t := callerOf(ctx).term
	found, err, _ := s.surveys.Do("", func() (any, error) {
		var ready []*wire.Node
		for _, n := range t.roster.Nodes() {
			if n.Ready {
				ready = append(ready, n.Node)
			}
		}
		ctx, cancel := context.WithTimeout(t.ctx, maxSurvey)
		defer cancel()
		list := &wire.BlockageList{Blockages: survey.Prober{Credentials: s.Credentials, Gossip: s.Gossip}.Survey(ctx, ready)}
		if ctx.Err() != nil {
			return list, wire.Faultf(wire.Fault_LIMIT, "the nodes' ports could not all be tried in %v", maxSurvey)
		}
		list.Blockages = list.Blockages[:min(len(list.Blockages), wire.MaxBlockages)]
		return list, nil
	})
	return found.(*wire.BlockageList), err
}

// Overview is the cluster as its leader sees it.
type Overview struct {
	Nodes          []*wire.NodeStatus
	Short, Missing int64
	Load           launch.Load
}

// Overview returns nil unless this server leads.
func (s *Server) Overview() (_ *Overview, err error) {
	t, _ := s.current()
	if t == nil {
		return nil, nil
	}
	o := &Overview{Nodes: t.roster.Nodes()}
	if o.Short, o.Missing, err = t.repairs.Health(); err != nil {
		return nil, err
	} else if o.Load, err = t.jobs.Load(); err != nil {
		return nil, err
	}
	return o, t.jobs.CountSlots(o.Nodes)
}
