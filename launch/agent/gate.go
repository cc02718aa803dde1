package agent

import (
	"context"
	"sync/atomic"

	"gridfield/internal/mailbox"
	"gridfield/launch/proc"
)

// gate holds a rank back until the leader has heard that all the others can start too.
type gate struct {
	waiting  atomic.Bool
	admitted mailbox.Bell
}

func (r *run) passGate(command proc.Command) error {
	if !r.Gated {
		return nil
	}
	if err := command.Check(); err != nil {
		return err
	}
	r.gate.waiting.Store(true)
	defer r.gate.waiting.Store(false)
	r.agent.notice(r.task, true)
	select {
	case <-r.gate.admitted:
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}
