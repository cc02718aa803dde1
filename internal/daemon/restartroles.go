package daemon

import (
	"context"
	"log/slog"
	"sync"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
	"gridfield/meta/consensus"
)

// metaRestarts returns the handler for a leader's requests, and listens for the signal.
func (d *daemon) metaRestarts(ctx context.Context, group *consensus.Group) session.Handler {
	restart := func() {
		group.HandOver()
		if err := d.restarter.leave(func() {}); err != nil {
			slog.Error("cannot restart", "error", err)
		}
	}
	go d.restarter.onSignal(ctx, func() {
		if d.restarter.check() == nil {
			restart()
		}
	})
	return session.OnRestart(func(from session.Identity, request *wire.RestartRequest) error {
		if !d.isFellow(from) {
			return wire.Faultf(wire.Fault_DENIED, "%s is not of this group", from)
		} else if group.Greeting().Member(d.creds.Self.Name).GetProcess().GetIncarnation() != request.Incarnation {
			return session.ErrRestarted
		}
		return d.restarter.check()
	}, restart)
}

// nodeRestart is a node's side of a restart. It leaves only on the leader's order, since the leader knows when no job needs it.
type nodeRestart struct {
	*restarter
	traffic *transfer.Traffic
	news    mailbox.Bell

	mu     sync.Mutex
	state  wire.RestartState
	untold bool
}

func (d *daemon) nodeRestarts(ctx context.Context, traffic *transfer.Traffic, news mailbox.Bell) *nodeRestart {
	r := &nodeRestart{restarter: d.restarter, traffic: traffic, news: news}
	go r.onSignal(ctx, func() {
		slog.Info("taking no new tasks, to restart when these have ended")
		r.change(func() { r.state.Wanted = true })
	})
	return r
}

func (r *nodeRestart) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	r.untold = true
	r.news.Ring()
}

func (r *nodeRestart) report(report *wire.Report, first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.untold || first {
		report.Restart, r.untold = proto.CloneOf(&r.state), false
	}
}

func (r *nodeRestart) obey(order uint64) {
	if order == 0 {
		return
	}
	r.change(func() { r.state.Leaving = true })
	go func() {
		err := r.check()
		if err == nil {
			// Those who wait on the port meanwhile must not lose patience.
			err = r.leave(func() { r.traffic.Divert(session.Patience / 2) })
		}
		if err != nil {
			r.change(func() { r.state = wire.RestartState{Refused: order, Refusal: []byte(err.Error())} })
		}
	}()
}
