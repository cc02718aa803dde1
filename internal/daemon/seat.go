package daemon

import (
	"context"
	"log/slog"
	"time"

	"gridfield/internal/wire"
	"gridfield/meta/consensus"
)

const seatPause = 200 * time.Millisecond

// takeSeat asks the leader for a vote if this server has enrolled and has none yet, and has a leader note its own new address.
// It returns a refusal. For a server of "gf up", that command sees to both.
func (d *daemon) takeSeat(ctx context.Context, group *consensus.Group) error {
	self := &wire.Member{Name: d.creds.Self.Name, Address: d.spot.String()}
	for first := true; d.config.Listen == "" && ctx.Err() == nil; first = false {
		known := group.Greeting()
		if member := known.Member(self.Name); member != nil && !member.Joining && member.Address == self.Address {
			break
		}
		servers := append(append(known.Addresses(), d.config.Profile.Servers...), self.Address)
		if known.Leader == self.Name {
			servers = servers[len(servers)-1:]
		}
		meta := d.creds.DialMeta(servers, "")
		_, err := meta.Group.TakeSeat(ctx, self)
		meta.Close()
		if refusal := wire.FromStatus(err); err == nil || refusal.GetKind() == wire.Fault_DENIED {
			return refusal.Err()
		} else if first {
			slog.Warn("no seat in the group yet", "cause", meta.Explain(err))
		}
		time.Sleep(seatPause)
	}
	return nil
}
